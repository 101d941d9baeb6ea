//go:build slow

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// These tests are run by `make test-install`.

// mainJob takes a guest through its life with the paddock in dir, far from the
// checkout, and leaves it running.
func mainJob(t *testing.T, dir string) guest {
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Chdir("/")
	wantText(t, must(t, "version"), runtime.GOARCH)
	g := scratchGuest(t)
	g.sh(t, "echo kept >/work/file; touch /lost")
	wantContained(t, paddock(t, "check", g.Name, "--json").Stdout)
	must(t, "revert", g.Name)
	wantText(t, g.sh(t, "test ! -e /lost; cat /work/file"), "kept")
	return g
}

// openDir is a folder that the gateway's user can enter too.
func openDir(t *testing.T) string {
	dir := t.TempDir()
	onHost(t, `chmod 755 "$DIR" "$DIR/.."`, "DIR="+dir)
	return dir
}

func TestInstallWithMake(t *testing.T) {
	checkout, _ := filepath.Abs("..")
	prefix, destdir := openDir(t), t.TempDir()
	env := []string{"CHECKOUT=" + checkout, "P=" + prefix, "D=" + destdir}

	wantText(t, onHost(t, `make install PREFIX=/opt/p DESTDIR="$D"; cd "$D/opt/p"; find . -type f; cat lib/systemd/system/*`, env...),
		"./bin/paddock", "./lib/paddock/paddock-", "paddock-image-build.1.gz", "completions/paddock", `"/opt/p/bin/paddock" stop-all`)
	onHost(t, `make install PREFIX="$P"`, env...)

	const hostState = "nft list ruleset; ip -o link; ip rule; ip netns; grep . /proc/sys/net/ipv4/conf/*/forwarding"
	before := onHost(t, hostState)
	g := mainJob(t, prefix+"/bin")
	onHost(t, `cd "$CHECKOUT"; make uninstall PREFIX="$P"; make uninstall PREFIX=/opt/p DESTDIR="$D"`, env...)
	if left := onHost(t, `find "$P" "$D" ! -type d`, env...); left != "" {
		t.Errorf("uninstall left:\n%s", left)
	}
	if after := onHost(t, hostState); after != before {
		t.Errorf("the host before:\n%s\nand after:\n%s", before, after)
	}
	g.up(t)
	wantText(t, g.sh(t, "cat /work/file"), "kept")
}

// The module comes by git from a clone of the checkout's last commit, and its
// dependencies from the module cache. cgo is as a user would have it.
func TestInstallWithGo(t *testing.T) {
	bin := openDir(t)
	module := strings.TrimSpace(onHost(t, "go list -m"))
	onHost(t, `git clone --quiet --bare . "$CLONE"; cd /
		export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$CLONE.insteadOf" GIT_CONFIG_VALUE_0="https://$MODULE"
		export GOPROXY="file://$(go env GOMODCACHE)/cache/download" GONOPROXY="$MODULE" GOSUMDB=off GOFLAGS=
		unset CGO_ENABLED
		go install "$MODULE/cmd/paddock@$(git -C "$CLONE" rev-parse HEAD)"`,
		"CLONE="+t.TempDir(), "MODULE="+module, "GOBIN="+bin)
	mainJob(t, bin)
	wantText(t, must(t, "version"), "paddock v")
}
