package source

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paddock/paddock/internal/dev/containers"
	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
)

func TestMain(m *testing.M) { lab.Main(m) }

// inFolderWith goes to a folder that has NAME.tar for each image.
func inFolderWith(t *testing.T, images ...string) {
	t.Chdir(t.TempDir())
	must.Do(t, containers.Make(".", images...))
}

func options(t *testing.T) Options {
	return Options{Arch: runtime.GOARCH, Cache: Cache(t.TempDir()), MaxSize: bytesize.GiB}
}

// read returns the digest of all the layers together, and the image's ID.
func read(ctx context.Context, source string, opts Options) (string, error) {
	image, err := Open(ctx, source, opts)
	if err != nil {
		return "", err
	}
	defer image.Close()
	lengths, err := image.Fetch(ctx, opts.MaxSize, func(_, _ int64) {})
	if err != nil {
		return "", err
	}
	var layers bytes.Buffer
	err = image.WriteLayers(ctx, &layers, lengths)
	return fmt.Sprint(hashOf(layers.Bytes()), lengths, image.Config.Env, image.Config.User), err
}

func wantError(t *testing.T, source string, opts Options, code errcode.Code, text string) {
	t.Helper()
	if _, err := read(t.Context(), source, opts); err == nil || errcode.Of(err) != code || !strings.Contains(err.Error(), text) {
		t.Errorf("%s: want %s with %q, and got %s: %v", source, code, text, errcode.Of(err), err)
	}
}

func TestEveryFormOfAnArchiveGivesTheSameImage(t *testing.T) {
	inFolderWith(t, "musl", "static")
	lab.Operator.Sh(t, `skopeo copy -q oci-archive:musl.tar docker-archive:docker.tar:app:1
		skopeo copy -q --dest-compress-format=zstd docker-archive:docker.tar oci-archive:zstd.tar
		gzip -k docker.tar; cp musl.tar 'odd: name.tar'; mkfifo pipe
		skopeo copy -q oci-archive:musl.tar oci:both:one; skopeo copy -q oci-archive:static.tar oci:both:two; tar -C both -cf both.tar .`)
	want := must.Get(read(t.Context(), "oci-archive:musl.tar", options(t)))
	feed := exec.CommandContext(t.Context(), "sh", "-c", "cat docker.tar >pipe")
	must.Do(t, feed.Start())
	defer feed.Wait()
	for _, source := range []string{
		"docker-archive:pipe", "docker-archive:docker.tar", "docker-archive:docker.tar:app:1", "docker-archive:docker.tar.gz",
		"oci-archive:zstd.tar", "oci-archive:odd: name.tar", "oci-archive:both.tar:one", "docker-archive:musl.tar",
	} {
		if got, err := read(t.Context(), source, options(t)); got != want {
			t.Errorf("%s: %s, %v", source, got, err)
		}
	}
	if other := must.Get(read(t.Context(), "oci-archive:both.tar:two", options(t))); other == want {
		t.Error("control: another image reads the same")
	}
	wantError(t, "oci-archive:both.tar", options(t), errcode.Invalid, `["one" "two"]`)
	wantError(t, "docker-archive:docker.tar:other", options(t), errcode.Invalid, "app:1")
}

func TestBadArchivesAreRefusedByName(t *testing.T) {
	inFolderWith(t, "musl")
	lab.Operator.Sh(t, `skopeo copy -q oci-archive:musl.tar docker-archive:docker.tar; gzip -c docker.tar | head -c 9000 >cut.gz
		echo words >text.tar; mkdir tree; tar -cf export.tar tree`)
	for _, name := range []string{"musl.tar", "docker.tar"} {
		whole := must.Get(os.ReadFile(name))
		for eighth := range 8 {
			must.Do(t, os.WriteFile("cut.tar", whole[:len(whole)*eighth/8+100], 0o600))
			wantError(t, "oci-archive:cut.tar", options(t), errcode.Invalid, "cut short")
		}
		whole[len(whole)/2]++
		must.Do(t, os.WriteFile("changed.tar", whole, 0o600))
		wantError(t, "oci-archive:changed.tar", options(t), errcode.Invalid, "wrong digest")
		whole[len(whole)/2]--
		must.Do(t, os.WriteFile("changed.tar", bytes.ReplaceAll(whole, []byte("65532:"), []byte("00000:")), 0o600))
		wantError(t, "oci-archive:changed.tar", options(t), errcode.Invalid, "configuration has the wrong digest")
	}
	wantError(t, "docker-archive:cut.gz", options(t), errcode.Invalid, "cut short")
	wantError(t, "docker-archive:text.tar", options(t), errcode.Invalid, "cut short")
	wantError(t, "docker-archive:export.tar", options(t), errcode.Invalid, "neither a manifest.json")
	wantError(t, "docker-archive:absent.tar", options(t), errcode.NotFound, "absent.tar")
	wantError(t, "musl.tar", options(t), errcode.Invalid, "is a file")
	wantError(t, "Not A Name", options(t), errcode.Invalid, "no reference")

	opts := options(t)
	opts.Arch = "riscv64"
	wantError(t, "oci-archive:musl.tar", opts, errcode.NotFound, "no image for linux/riscv64, only for linux/"+runtime.GOARCH)
	opts = options(t)
	opts.MaxSize = bytesize.Size(must.Get(os.Stat("musl.tar")).Size()) // which is compressed
	wantError(t, "oci-archive:musl.tar", opts, errcode.Limit, "layer 1: the image unpacks to more than")
}

func TestARegistry(t *testing.T) {
	inFolderWith(t, "musl", "static")
	dir := t.TempDir()
	r := must.Get(containers.Start(dir, lab.Internet, netip.AddrPortFrom(lab.InternetSpare, 5443), true))
	defer r.Stop()
	ref, want := must.Get(r.Push("musl.tar", "app:1")), must.Get(read(t.Context(), "oci-archive:musl.tar", options(t)))
	wantImage := func(source string, opts Options) {
		t.Helper()
		if got, err := read(t.Context(), source, opts); got != want {
			t.Errorf("%s: %s, %v", source, got, err)
		}
	}

	logins := t.TempDir()
	t.Setenv("DOCKER_CONFIG", logins)
	wantError(t, ref, options(t), errcode.Permission, "refused the login")
	must.Do(t, os.WriteFile(logins+"/config.json", containers.Login(r.Host, "wrong"), 0o600))
	wantError(t, ref, options(t), errcode.Permission, "refused the login")
	t.Setenv("PATH", logins+":"+os.Getenv("PATH"))
	must.Do(t, os.WriteFile(logins+"/config.json", []byte(`{"credsStore": "lab"}`), 0o600), os.WriteFile(logins+"/docker-credential-lab",
		fmt.Appendf(nil, `#!/bin/sh`+"\n"+`echo '{"Username": %q, "Secret": %q}'`, containers.User, containers.Password), 0o700))
	wantImage("docker://"+ref, options(t))
	t.Setenv("DOCKER_CONFIG", r.Logins)
	wantError(t, r.Host+"/app:absent", options(t), errcode.NotFound, "no such image")

	// The image for this architecture comes second in the index.
	lab.Operator.Sh(t, `b() { buildah --root $PWD/s --runroot $PWD/r --storage-driver vfs manifest "$@"; }
		b create list; b add --arch s390x list oci-archive:static.tar; b add list oci-archive:musl.tar; b push -q --all list docker://%s/app:all`, r.Host)
	cached := options(t)
	wantImage(r.Host+"/app:all", cached)
	foreign := options(t)
	foreign.Arch = "riscv64"
	wantError(t, r.Host+"/app:all", foreign, errcode.NotFound, "only for linux/s390x, linux/"+runtime.GOARCH)

	kept := must.Get(filepath.Glob(string(cached.Cache) + "/*"))[0]
	must.Do(t, os.WriteFile(kept, []byte("damaged"), 0o600))
	wantImage(ref, cached)

	// Once the registry's copy is spoilt, only the cache has the layer.
	blob := must.Get(filepath.Glob(dir + "/data/docker/registry/v2/blobs/sha256/*/" + filepath.Base(kept) + "/data"))[0]
	data := must.Get(os.ReadFile(blob))
	data[len(data)/2]++
	must.Do(t, os.WriteFile(blob, data, 0o644))
	wantImage(ref, cached)
	fresh := options(t)
	wantError(t, ref, fresh, errcode.Invalid, "wrong digest")
	if left := must.Get(os.ReadDir(string(fresh.Cache))); len(left) > 0 {
		t.Errorf("the cache keeps %v", left)
	}
}

func TestARateLimitIsNotTriedAgain(t *testing.T) {
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			asked.Add(1)
			w.WriteHeader(http.StatusTooManyRequests)
			io.WriteString(w, `{"errors": [{"code": "TOOMANYREQUESTS", "message": "100 in six hours"}]}`)
		}
	}))
	defer server.Close()
	wantError(t, server.Listener.Addr().String()+"/app", options(t), errcode.Limit, "100 in six hours")
	if asked.Load() != 1 {
		t.Errorf("it was asked %d times", asked.Load())
	}

	// Beyond loopback, nothing goes without TLS.
	listener := must.Get(lab.LAN.Listen(netip.AddrPortFrom(lab.LAN.Addr, 5000).String()))
	defer listener.Close()
	go http.Serve(listener, server.Config.Handler)
	wantError(t, listener.Addr().String()+"/app", options(t), errcode.Failed, "without TLS")
}
