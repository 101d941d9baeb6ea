//go:build slow

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/lab"
)

// The tests with the tag "slow" need images and packages that their make
// targets prepare outside the lab.

// onHost runs a script in the checkout, and returns its output.
func onHost(t *testing.T, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = "..", append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// wantContained reads the output of `check --json`.
func wantContained(t *testing.T, report string) {
	t.Helper()
	counts := decode[struct{ Passed, Failed, Skipped int }](t, report)
	if t.Logf("check: %+v", counts); counts.Passed < 12 || counts.Failed > 0 {
		t.Error(report)
	}
}

// TestARM64 is run by `make test-arm64`.
func TestARM64(t *testing.T) {
	program, err := exec.LookPath("paddock")
	if err != nil {
		t.Fatal(err)
	}
	onHost(t, `CGO_ENABLED=0 GOARCH=arm64 go build -o "$BIN/paddock-arm64" ./cmd/paddock`, "BIN="+filepath.Dir(program))

	g := scratchGuest(t, "--image", "default-arm64")
	wantText(t, g.sh(t, "uname -m; echo kept >/work/file; touch /lost"), "aarch64")
	wantContained(t, paddock(t, "check", g.Name, "--json").Stdout)
	wantText(t, must(t, "revert", g.Name, "--json"), "restored")
	wantText(t, g.sh(t, "test ! -e /lost; cat /work/file"), "kept")
}

// TestDev is run by `make test-dev`. The lab has no registry, so the container
// is made from the guest's own files.
func TestDev(t *testing.T) {
	g := scratchGuest(t, "--image", "dev", "--memory", "1G")
	wantText(t, g.sh(t, `cd /tmp
		echo 'int main() { return 0; }' | cc -x c - && ./a.out
		python3 -m venv --without-pip env && env/bin/python -c 'print("from python")'
		node -e 'console.log("from node")'`), "from python", "from node")

	g.sh(t, `tar -ch /usr/bin/curl $(ldd /usr/bin/curl | grep -o '/[^ ]*') | docker import - curl`)
	log := lab.WatchKernelLog(t)
	const curl = "su agent -c 'docker run --rm curl /usr/bin/curl -sS --max-time 60 http://%s'"
	wantText(t, g.sh(t, curl, lab.WebName), strings.TrimSpace(lab.Greeting))
	g.try(t, curl, lab.LAN.Addr.String()+":7").wantFailure(t, 7, "connect")
	for verdict, to := range map[string]*lab.Host{"allow": lab.Internet, "deny": lab.LAN} {
		lab.WaitFor(t, "a line in the kernel log", func() bool {
			return len(log.Lines("paddock "+g.Name+" "+verdict+" ", "DST="+to.Addr.String()+" ")) > 0
		})
	}
}
