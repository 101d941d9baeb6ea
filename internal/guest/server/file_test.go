package server

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/guest/client"
)

var asRoot, asAnn = client.FileAccess{}, client.FileAccess{User: "ann"}

// serveFiles adds ann, who may look into the work folder and is in the group staff.
func serveFiles(t *testing.T) (*fixture, *client.Conn) {
	f := serveHere(t)
	etc := f.server.launcher.etc
	write(t, etc+"/passwd", readConfig(etc+"/passwd")+"ann:x:4001:4001::"+f.work+"/ann:/bin/sh\n")
	write(t, etc+"/group", "root:x:0:\nann:x:4001:\nstaff:x:4002:ann\n")
	must.Do(t, errors.Join(os.Chmod(filepath.Dir(f.work), 0o755), os.Mkdir(f.work+"/ann", 0o755), os.Chown(f.work+"/ann", 4001, 4001)))
	return f, f.dial(t)
}

func putFile(t *testing.T, conn *client.Conn, as client.FileAccess, path, text string) (client.FileInfo, error) {
	return conn.WriteFile(t.Context(), as, path, nil, func(w io.Writer) error { return failure(io.WriteString(w, text)) })
}

func failure[T any](_ T, err error) error { return err }

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want || err != nil {
		t.Errorf("%s holds %.40q, %v; want %.40q", path, got, err, want)
	}
}

func TestFilesAreWrittenAndRead(t *testing.T) {
	f, conn := serveFiles(t)
	const name = "new/deep/\xff \n"
	text, attributes := strings.Repeat("0123456789", 100_000), map[string]string{"a&b": "\x00=", "empty": ""}
	info := must.Get(conn.WriteFile(t.Context(), asRoot, name, attributes, func(w io.Writer) error { return failure(io.WriteString(w, text)) }))
	if info.Path != f.work+"/"+name || info.Size != 1e6 || info.Mode != 0o644 || info.Owner != "root" || !maps.Equal(info.Attributes, attributes) {
		t.Errorf("got %+v", info)
	}
	for part, want := range map[[2]int64]string{{0, 0}: text, {999_997, 0}: "789", {3, 4}: "3456", {2e6, 0}: ""} {
		if got := must.Get(io.ReadAll(must.Get(conn.ReadFile(t.Context(), asRoot, name, part[0], part[1])))); string(got) != want {
			t.Errorf("%v: got %.20q", part, got)
		}
	}
	if info = must.Get(putFile(t, conn, asRoot, name, "")); info.Size != 0 || info.Attributes != nil {
		t.Errorf("written again: %+v", info)
	}
	if got := must.Get(io.ReadAll(must.Get(conn.ReadFile(t.Context(), asRoot, "/proc/sys/kernel/ostype", 0, 0)))); string(got) != "Linux\n" {
		t.Errorf("a file that claims to be empty: %q", got)
	}
}

func TestAWriteKeepsLinksOwnersAndModes(t *testing.T) {
	f, conn := serveFiles(t)
	in := f.work + "/"
	write(t, in+"script", "old")
	write(t, in+"first", "old and long")
	must.Do(t, errors.Join(os.Chown(in+"script", 4001, 4002), os.Symlink("script", in+"link"), os.Symlink("future", in+"dangling"), os.Link(in+"first", in+"second")))
	for through, file := range map[string]string{"link": "script", "dangling": "future", "second": "first"} {
		must.Get(putFile(t, conn, asRoot, through, "new"))
		wantFile(t, in+file, "new")
	}
	if info := must.Get(conn.StatFile(t.Context(), asRoot, "script")); info.Mode != 0o755 || info.Owner != "ann" || info.Group != "staff" {
		t.Errorf("got %+v", info)
	}
	if info := must.Get(conn.StatFile(t.Context(), asRoot, "link")); info.Mode.Type() != fs.ModeSymlink || info.Target != f.work+"/script" || info.TargetMode != 0o755 {
		t.Errorf("got %+v", info)
	}
}

func TestAModeIsChanged(t *testing.T) {
	f, conn := serveFiles(t)
	write(t, f.work+"/script", "true")
	for _, perm := range []fs.FileMode{0, 0o400, 0o777} {
		if info, err := conn.ChangeMode(t.Context(), asRoot, "script", perm); err != nil || info.Mode != perm {
			t.Errorf("to %v: got %v, %v", perm, info.Mode, err)
		}
	}
	for path, want := range map[string]errcode.Code{"script": errcode.Invalid, "absent": errcode.NotFound} {
		perm := map[string]fs.FileMode{"script": 0o755 | fs.ModeSetuid}[path]
		if _, err := conn.ChangeMode(t.Context(), asRoot, path, perm); errcode.Of(err) != want {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}

func TestAWriteThatIsCutOffLeavesTheOldFile(t *testing.T) {
	f, _ := serveFiles(t)
	write(t, f.work+"/alone", "old")
	write(t, f.work+"/linked", "old")
	must.Do(t, os.Link(f.work+"/linked", f.work+"/ann/linked"))
	drafts := func() []string { return must.Get(filepath.Glob(f.work + "/" + draftPrefix + "*")) }
	for _, name := range []string{"alone", "linked"} {
		for _, cut := range []func(*client.Conn) error{(*client.Conn).Close, func(*client.Conn) error { return io.ErrUnexpectedEOF }} {
			conn := f.dial(t)
			_, err := conn.WriteFile(t.Context(), asRoot, name, nil, func(w io.Writer) error {
				must.Get(w.Write(make([]byte, 4<<20)))
				if len(drafts()) != 1 || len(must.Get(conn.ListFiles(t.Context(), asRoot, ".", 1))) != 3 {
					t.Error("want one draft, which no listing shows")
				}
				return cut(conn)
			})
			if err == nil {
				t.Error("the write succeeded")
			}
			waitFor(t, "the draft to go", func() bool { return len(drafts()) == 0 })
			wantFile(t, f.work+"/"+name, "old")
		}
	}
}

func TestFilesHaveTheUsersPermissions(t *testing.T) {
	f, conn := serveFiles(t)
	ctx := t.Context()
	must.Do(t, errors.Join(os.WriteFile(f.work+"/private", []byte("old"), 0o600), os.Mkdir(f.work+"/closed", 0o700)))
	write(t, f.work+"/ann/roots", "old")
	write(t, f.work+"/shared", "old")
	must.Do(t, errors.Join(os.Chown(f.work+"/shared", 0, 4002), os.Chmod(f.work+"/shared", 0o660)))
	must.Get(putFile(t, conn, asAnn, "shared", "new"))
	wantFile(t, f.work+"/shared", "new")

	for _, c := range []struct {
		what string
		try  func(client.FileAccess) error
	}{
		{"read", func(as client.FileAccess) error { return failure(conn.ReadFile(ctx, as, "private", 0, 0)) }},
		{"replace in her own folder", func(as client.FileAccess) error { return failure(putFile(t, conn, as, "~/roots", "new")) }},
		{"create", func(as client.FileAccess) error { return failure(putFile(t, conn, as, "made/file", "new")) }},
		{"list", func(as client.FileAccess) error { return failure(conn.ListFiles(ctx, as, "closed", 1)) }},
		{"watch", func(as client.FileAccess) error { return failure(conn.WatchFiles(ctx, as, "closed", false)) }},
		{"chmod", func(as client.FileAccess) error { return failure(conn.ChangeMode(ctx, as, "private", 0o640)) }},
		{"move", func(as client.FileAccess) error { return failure(conn.MoveFile(ctx, as, "private", "moved")) }},
		{"remove", func(as client.FileAccess) error { return conn.RemoveFile(ctx, as, "moved") }},
	} {
		if err := c.try(asAnn); errcode.Of(err) != errcode.Permission {
			t.Errorf("%s: got %v", c.what, err)
		}
		must.Do(t, c.try(client.FileAccess{User: "ann", Privileged: true}))
	}

	var calls sync.WaitGroup
	for i := range 40 {
		calls.Go(func() {
			user, name := []string{"ann", "root"}[i%2], "ann/"+strings.Repeat("x", i+1)
			if info, err := putFile(t, conn, client.FileAccess{User: user}, name, ""); info.Owner != user || info.Group != user {
				t.Errorf("as %s: got %+v, %v", user, info, err)
			}
		})
	}
	calls.Wait()
	for _, name := range []string{"made", "made/file"} {
		if info := must.Get(conn.StatFile(ctx, asRoot, name)); info.Owner != "ann" {
			t.Errorf("got %+v", info)
		}
	}
}

func TestFileErrorsHaveCodes(t *testing.T) {
	f, conn := serveFiles(t)
	ctx := t.Context()
	write(t, f.work+"/file", "")
	must.Do(t, errors.Join(unix.Mkfifo(f.work+"/pipe", 0o600), os.Symlink("loop", f.work+"/loop")))
	for code, errs := range map[errcode.Code][]error{
		errcode.NotFound: {
			failure(conn.StatFile(ctx, asRoot, "absent")), failure(conn.StatFile(ctx, asRoot, "file/below")),
			failure(conn.ReadFile(ctx, asRoot, "absent", 0, 0)), failure(conn.ListFiles(ctx, asRoot, "absent", 1)),
			failure(conn.MoveFile(ctx, asRoot, "absent", "other")), conn.RemoveFile(ctx, asRoot, "absent"),
			failure(conn.WatchFiles(ctx, asRoot, "absent", false)),
		},
		errcode.Exists: {failure(conn.MakeFolder(ctx, asRoot, "ann"))},
		errcode.Invalid: {
			failure(conn.ReadFile(ctx, asRoot, "ann", 0, 0)), failure(conn.ReadFile(ctx, asRoot, "pipe", 0, 0)), failure(conn.ReadFile(ctx, asRoot, "file", -1, 0)),
			failure(putFile(t, conn, asRoot, "ann", "")), failure(putFile(t, conn, asRoot, "pipe", "")), failure(putFile(t, conn, asRoot, "loop", "")),
			failure(putFile(t, conn, asRoot, "file/below", "")), failure(conn.MakeFolder(ctx, asRoot, "file")),
			failure(conn.ListFiles(ctx, asRoot, "file", 1)), failure(conn.WatchFiles(ctx, asRoot, "file", false)),
			conn.RemoveFile(ctx, asRoot, ""), failure(conn.StatFile(ctx, asRoot, "a\x00b")),
			failure(conn.StatFile(ctx, client.FileAccess{User: "nobody here"}, "file")),
		},
	} {
		for i, err := range errs {
			if errcode.Of(err) != code {
				t.Errorf("%s, case %d: got %v", code, i, err)
			}
		}
	}
}

func TestFoldersAreListedMovedAndRemoved(t *testing.T) {
	f, conn := serveFiles(t)
	ctx := t.Context()
	elsewhere := must.Get(os.MkdirTemp("/dev/shm", "")) // another filesystem
	defer os.RemoveAll(elsewhere)
	must.Get(conn.MakeFolder(ctx, asAnn, "~/tree/b/c"))
	must.Get(putFile(t, conn, asAnn, "~/tree/a", "text"))
	must.Do(t, os.Symlink("b", f.work+"/ann/tree/link"))
	must.Get(conn.MoveFile(ctx, asRoot, "ann/tree", elsewhere+"/new/tree"))
	for depth, want := range map[int]string{1: "a:ann b:ann link:root", 9: "a:ann b:ann b/c:ann link:root"} {
		var got []string
		for _, info := range must.Get(conn.ListFiles(ctx, asRoot, elsewhere+"/new/tree", depth)) {
			got = append(got, strings.TrimPrefix(info.Path, elsewhere+"/new/tree/")+":"+info.Owner)
		}
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("depth %d: got %q", depth, got)
		}
	}
	wantFile(t, elsewhere+"/new/tree/a", "text")
	must.Do(t, conn.RemoveFile(ctx, asRoot, elsewhere+"/new"))
	if left := append(must.Get(os.ReadDir(elsewhere)), must.Get(os.ReadDir(f.work+"/ann"))...); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

func TestAWatchFollowsNewAndMovedFolders(t *testing.T) {
	f, conn := serveFiles(t)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	next := must.Get(conn.WatchFiles(ctx, asAnn, "~", true))
	await := func(want string) {
		t.Helper()
		for got := ""; got != want; {
			change, err := next()
			if got = change.Kind + " " + change.Name; err != nil || strings.Contains(got, draftPrefix) {
				t.Fatalf("waiting for %q: got %q, %v", want, got, err)
			}
		}
	}
	must.Get(conn.MakeFolder(ctx, asAnn, "~/a/b/c"))
	await("create a/b/c")
	must.Get(putFile(t, conn, asAnn, "~/a/b/file", "text"))
	await("write a/b/file")
	must.Get(conn.MoveFile(ctx, asAnn, "~/a", "~/z"))
	await("rename a")
	await("create z/b/file")
	must.Do(t, os.Chmod(f.work+"/ann/z/b/file", 0o600))
	await("chmod z/b/file")
	must.Do(t, os.RemoveAll(f.work+"/ann"))
	await("remove z/b/file")
	await("remove .")
	if _, err := next(); errcode.Of(err) != errcode.NotFound {
		t.Errorf("once the folder has gone: %v", err)
	}
}

func TestWatchesAreLimitedAndEndWithTheirCaller(t *testing.T) {
	f, conn := serveFiles(t)
	for range maxWatches {
		must.Get(conn.WatchFiles(t.Context(), asRoot, ".", false))
	}
	if _, err := conn.WatchFiles(t.Context(), asRoot, ".", false); errcode.Of(err) != errcode.Limit {
		t.Errorf("got %v", err)
	}
	conn.Close()
	waitFor(t, "the watches to end", func() bool { return f.server.files.watches.Load() == 0 })
}
