package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/paddock/paddock/internal/bench/benchtest"
	"github.com/paddock/paddock/internal/lab"
)

const (
	sdk    = "e2b@2.51.0"
	sdkDir = string(lab.Cache) + "/" + sdk
)

func TestMain(m *testing.M) {
	// The lab has no network. A failure here fails only the test that needs the SDK.
	if _, err := os.Stat(sdkDir); err != nil && !lab.Inside() && os.Getpid() != 1 {
		if err := installSDK(); err != nil {
			fmt.Fprintln(os.Stderr, "install", sdk+":", err)
		}
	}
	lab.Main(m, lab.WithPaddock)
}

func installSDK() error {
	if err := os.MkdirAll(string(lab.Cache), 0o755); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(string(lab.Cache), "npm-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	npm := exec.Command("npm", "install", "--prefix", dir, "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund", sdk)
	if out, err := npm.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return os.Rename(dir, sdkDir)
}

// sharedTarget is a runner on the lab's own kernel, with a scratch folder open to all.
func sharedTarget(t *testing.T, flags ...string) benchtest.Target {
	scratch := filepath.Join("/run", lab.UniqueName("scratch"))
	shell := func(t *testing.T, script string) string { return lab.Operator.Sh(t, "%s", script) }
	shell(t, "mkdir -m 777 "+scratch)
	return benchtest.Target{Flags: flags, Scratch: scratch, Shell: shell}
}

// simple commits a spec whose benchmark is the script run.sh.
func simple(t testing.TB, p *benchtest.Project, spec, script string) *benchtest.Project {
	p.Write(t, "paddock-bench.toml", "run = ['sh', 'run.sh']\n"+spec)
	p.Write(t, "run.sh", script)
	p.Commit(t)
	return p
}

// reports is a benchmark whose one metric is the value of a shell expression.
func reports(value string) string {
	return `echo "{\"metrics\": {\"m\": ` + value + `}}" >"$PADDOCK_RESULT"`
}
