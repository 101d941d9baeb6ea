package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock/paddock/internal/dev/lab"
	require "github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/internal/e2b/envd"
	"github.com/paddock/paddock/sandbox"
)

func TestFiles(t *testing.T) {
	ctx, g := t.Context(), scratchGuest(t)
	guest := require.Get(require.Get(sandbox.Open(ctx, sandbox.Options{Home: string(lab.Home())})).Guest(g.Name))
	g.sh(t, "useradd -m user; mkdir /small; mount -t tmpfs -o size=1m none /small; echo old >/small/file")

	t.Run("the library", func(t *testing.T) {
		user := sandbox.FileOptions{User: "user"}
		token := "ghp_" + "R7xk2LmQ9vTb4ZcW8nHs" + "J3dYf6PaE1uGo5Ki"
		text := strings.Repeat("a line\n", 500_000) + token + "\n"
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
		require.Get(guest.WriteFile(ctx, "~/notes/long", strings.NewReader(text), sandbox.WriteOptions{FileOptions: user}))
		require.Get(guest.MoveFile(ctx, "/home/user/notes", "notes", sandbox.FileOptions{}))
		wantText(t, g.sh(t, "sha256sum /work/notes/long; ls -l /work/notes"), digest, "user user")
		file := require.Get(guest.ReadFile(ctx, "notes/long", sandbox.ReadOptions{FileOptions: user, Offset: 3_500_000}))
		wantText(t, string(require.Get(io.ReadAll(file))), token)
		file.Close()
		if _, err := guest.ReadFile(ctx, "/etc/shadow", sandbox.ReadOptions{FileOptions: user}); !errors.Is(err, sandbox.ErrPermission) {
			t.Errorf("a user reads /etc/shadow: %v", err)
		}
		if _, err := guest.WriteFile(ctx, "/small/file", strings.NewReader(text), sandbox.WriteOptions{}); !errors.Is(err, sandbox.ErrLimit) {
			t.Errorf("on a full disk: %v", err)
		}
		wantText(t, g.sh(t, "echo $(ls -A /small; cat /small/file)."), "file old.")
		require.Get(guest.ChangeMode(ctx, "notes/long", 0o750, user))
		require.Do(t, guest.DeclareExposed(ctx, "the vault", []byte("hello")))
		wantText(t, g.sh(t, "ls -l /work/notes"), "-rwxr-x---")
		wantText(t, must(t, "secret", "exposed", g.Name), "sha256:2cf24dba5fb0", "declared", "the vault")
		wantText(t, must(t, "log", g.Name), "chmod notes/long", "write ~/notes/long", "sha256 "+digest, "move /home/user/notes notes", "read notes/long", "read /etc/shadow", "permission denied")
		wantText(t, must(t, "secret", "exposed", g.Name), "GitHub token", "write", "~/notes/long:500001")
	})

	t.Run("envd", func(t *testing.T) { testEnvdFiles(t, guest) })

	t.Run("an open file does not hinder a revert", func(t *testing.T) {
		file := require.Get(guest.ReadFile(ctx, "notes/long", sandbox.ReadOptions{}))
		defer file.Close()
		if said := paddock(t, "revert", g.Name); said.Status != 0 || strings.Contains(said.String(), "busy") {
			t.Error(said)
		}
		if _, err := io.ReadAll(file); !errors.Is(err, sandbox.ErrNoAnswer) {
			t.Errorf("the read ended with %v", err)
		}
	})
}

// verbatim lets a Connect client send and receive JSON as text.
type verbatim struct{}

func (verbatim) Name() string                        { return "json" }
func (verbatim) Marshal(message any) ([]byte, error) { return []byte(*message.(*string)), nil }

func (verbatim) Unmarshal(text []byte, message any) error {
	*message.(*string) = string(text)
	return nil
}

func testEnvdFiles(t *testing.T, guest *sandbox.Guest) {
	mux := http.NewServeMux()
	envd.Files(mux)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mux.ServeHTTP(w, envd.For(r, envd.Sandbox{Guest: guest}))
	}))
	defer server.Close()
	// ask returns the status, the headers and the body as one text.
	ask := func(method, url, body string, headers ...string) string {
		r := require.Get(http.NewRequest(method, server.URL+url, strings.NewReader(body)))
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ": ")
			r.Header.Set(name, value)
		}
		response := require.Get(http.DefaultClient.Do(r))
		defer response.Body.Close()
		return fmt.Sprint(response.Status, response.Header, " unzipped:", response.Uncompressed, " <", string(require.Get(io.ReadAll(response.Body))), ">")
	}
	const service, stream = "/filesystem.Filesystem/", "Content-Type: application/octet-stream"
	call := func(name, body string) string {
		return ask("POST", service+name, body, "Content-Type: application/json")
	}

	wantText(t, call("MakeDir", `{"path":"site"}`), `"FILE_TYPE_DIRECTORY"`, `"permissions":"drwxr-xr-x"`, `"owner":"user"`)
	wantText(t, call("MakeDir", `{"path":"site"}`), "already_exists")
	_, watcher, _ := strings.Cut(strings.TrimSuffix(call("CreateWatcher", `{"path":"site"}`), ">"), "<")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	events := require.Get(connect.NewClient[string, string](http.DefaultClient, server.URL+service+"WatchDir", connect.WithCodec(verbatim{})).
		CallServerStream(ctx, connect.NewRequest(new(`{"path":"site","includeEntry":true}`))))
	awaitEvent := func(part string) {
		for events.Receive() && !strings.Contains(*events.Msg(), part) {
		}
		wantText(t, *events.Msg(), part)
	}
	awaitEvent(`"start"`)

	page := strings.Repeat("<script>alert(1)</script>", 1000)
	var zipped, form bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	require.Get(io.WriteString(zip, page))
	zip.Close()
	wantText(t, ask("POST", "/files?path=site/page.html", zipped.String(), stream, "Content-Encoding: gzip", "X-Metadata-Author: Ann"),
		`[{"name":"page.html","path":"/home/user/site/page.html","type":"file","metadata":{"author":"Ann"}}]`)
	awaitEvent(`"name":"page.html","type":"EVENT_TYPE_WRITE","entry":{`)
	wantText(t, ask("POST", "/files?path=site/page.html", zipped.String()[:zipped.Len()-5], stream, "Content-Encoding: gzip"), "400 ")
	wantText(t, ask("GET", "/files?path=site/page.html", ""), "<"+page+">", "unzipped:true", "[application/octet-stream]", "[attachment;", "[sandbox;", "[nosniff]")
	wantText(t, ask("GET", "/files?path=site/page.html", "", "Accept-Encoding: identity"), "<"+page+">", "Content-Length:[25000]")
	wantText(t, ask("GET", "/files?path=site/page.html", "", "Range: bytes=8-12"), "206 ", "<alert>", "bytes 8-12/25000", "[application/octet-stream]")
	wantText(t, ask("GET", "/files?path=/proc/sys/kernel/ostype", ""), "<Linux\n>")
	for query, status := range map[string]string{"path=absent": "404", "path=site": "400", "": "400", "path=site&username=absent": "401"} {
		wantText(t, ask("GET", "/files?"+query, ""), `{"code":`+status)
	}

	parts := multipart.NewWriter(&form)
	for _, name := range []string{"site/deep/one", "/outside/two"} {
		require.Get(io.WriteString(require.Get(parts.CreateFormFile("file", name)), name))
	}
	parts.Close()
	asForm := "Content-Type: " + parts.FormDataContentType()
	wantText(t, ask("POST", "/files?path=signed", form.String(), asForm), "400 ", "one file")
	wantText(t, call("Stat", `{"path":"/outside/two"}`), "not_found")
	wantText(t, ask("POST", "/files", form.String(), asForm), `"/home/user/site/deep/one"`, `"/outside/two"`)
	wantText(t, call("Move", `{"source":"/outside/two","destination":"site/two"}`), `"size":"12"`, `"owner":"user"`)
	wantText(t, call("ListDir", `{"path":"site","depth":2}`), "site/deep/one", `"metadata":{"author":"Ann"}`)

	wantText(t, call("GetWatcherEvents", watcher), `{"name":"page.html","type":"EVENT_TYPE_WRITE"}`)
	wantText(t, call("RemoveWatcher", watcher), "200 OK")
	wantText(t, call("GetWatcherEvents", watcher), "not_found")
	for range 2 {
		wantText(t, call("Remove", `{"path":"site/deep"}`), "200 OK")
	}
	wantText(t, call("Remove", `{}`), "invalid_argument")
}
