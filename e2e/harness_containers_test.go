package e2e

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/paddock/paddock/internal/dev/containers"
	"github.com/paddock/paddock/internal/dev/lab"
	require "github.com/paddock/paddock/internal/dev/must"
)

// lastingDir returns a folder that the lab's users can read, and that lasts as long as the lab.
func lastingDir(name string) string {
	dir := filepath.Join(filepath.Dir(string(lab.Home())), lab.UniqueName(name))
	os.Mkdir(dir, 0o755)
	return dir
}

var archives = sync.OnceValue(func() string {
	dir := lastingDir("archives")
	return require.Get(dir, containers.Make(dir, "static", "musl", "glibc", "systemd"))
})

func archiveOf(image string) string { return filepath.Join(archives(), image+".tar") }

// startRegistry runs one on the lab's Internet, or on its LAN.
func startRegistry(t *testing.T, on *lab.Host, port uint16, private bool) *containers.Registry {
	addr := on.Addr
	if on == lab.Internet {
		addr = lab.InternetSpare
	}
	r := require.Get(containers.Start(lastingDir("registry"), on, netip.AddrPortFrom(addr, port), private))
	t.Cleanup(r.Stop)
	return r
}

// imageInfo holds the fields of an image's JSON that scripts rely on.
type imageInfo struct {
	Size          int64
	Names         []string
	Digest, Owner string
	UpToDate      bool `json:"up_to_date"`
	Builder       string
	NotApplied    []string `json:"not_applied"`
	Origin        struct {
		Source, Manifest, ID, Init string
		Entrypoint                 []string
	}
}

// makeImage runs `image` with the arguments, and removes the result when the test ends.
func (in invocation) makeImage(t *testing.T, args ...string) imageInfo {
	t.Helper()
	made := decode[imageInfo](t, in.must(t, append(append([]string{"image"}, args...), "--json")...))
	t.Cleanup(func() { paddock(t, "image", "rm", made.Digest) })
	return made
}

// wantNoThrowaway fails if anything is left of a guest that made an image.
func wantNoThrowaway(t *testing.T) {
	t.Helper()
	if left := throwaways(t); left != "" {
		t.Errorf("these are left:\n%s", left)
	}
}

func throwaways(t *testing.T) string {
	return strings.TrimSpace(lab.Operator.Sh(t, `{ find %s /run/paddock /run/netns -maxdepth 2 -name '*paddock-import-*'; ls %[1]s/throwaways 2>/dev/null
		virsh list --name | grep 'paddock-import-\|paddock-build-'; } || :`, lab.Home()))
}
