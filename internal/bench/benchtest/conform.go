package benchtest

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock/paddock/internal/bench/compare"
	"github.com/paddock/paddock/internal/bench/evidence"
)

// Target is a runner under test.
type Target struct {
	Flags []string // of `bench profile set`
	// Shell runs a script where it can see Scratch, a folder that trials can write.
	Shell      func(t *testing.T, script string) string
	Scratch    string
	Disposable bool // each trial gets a machine of its own
	Sealed     bool // and Scratch, like every process, goes with that machine
}

// Secret is the value of the variable that the conformance test declares.
const Secret = "hunter2 'quoted' $HOME\nsecond line"

// The spec hands every decision to scripts in the source, so that a case can be
// a candidate of the run that the first one starts.
const conformSpec = `
setup = [["sh", "-c", "printf '<%s>' \"$@\" >built", "sh", "two words", "it's", "$HOME", "a\nb", ""]]
checks = [["sh", "check.sh"]]
run = ["./bin/run"]
repetitions = 5
frozen = ["check.sh"]
inputs = ["private/data"]
env = ["TOKEN"]
artifacts = ["out/*.txt"]
probes = [["cat", "toolchain"]]
`

// prelude starts every version of the benchmark.
const prelude = `#!/bin/sh
scratch='%s'
result() { echo "{\"metrics\": {\"time\": $1, \"seed\": $PADDOCK_SEED}}" >"$PADDOCK_RESULT"; }
await() { until [ -e "$scratch/$1" ]; do sleep 0.2; done; }
echo >>count; n=$(wc -l <count)
`

// spawn leaves processes that are hard to find. Each holds a lock while it lives.
const spawn = `
exec 5>"$scratch/held"; flock 5
sleep 600 &
(setsid sleep 600 &)
(env -i sleep 600 &)
env -i setsid sleep 600 &
trap '' TERM INT HUP
echo spawned
sleep 600
`

type conformance struct {
	*Project
	Target
}

// Conform runs the cases that every runner must pass.
func Conform(t *testing.T, p *Project, target Target) {
	c := conformance{p, target}
	p.Env = append(p.Env, "TOKEN="+Secret, "UNDECLARED=leak")
	p.Bench(t, append([]string{"profile", "set", "it"}, target.Flags...)...).Want(t, 0)
	if !t.Run("baseline", c.baseline) {
		return
	}
	t.Run("another fingerprint", c.fingerprint)
	t.Run("failed check", c.failedCheck)
	t.Run("two at once, then killed and resumed", c.resume)
	t.Run("non-finite metric", c.nonFinite)
	t.Run("endless output", c.endlessOutput)
	t.Run("Ctrl-C", c.interrupt)
	t.Run("processes vanish", c.vanish)
	t.Run("timeout", c.timeout)
}

func (c conformance) script(t *testing.T, body string) {
	c.Write(t, "bin/run", fmt.Sprintf(prelude, c.Scratch)+body)
}

func (c conformance) try(t *testing.T, body string) Outcome {
	c.script(t, body)
	return c.Bench(t, "try", "run", ".")
}

// alone starts a baseline with nothing but one repetition, which spares an
// emulated guest most of the work. A run can be started again until it has a result.
func (c conformance) alone(t *testing.T, run, spec, body string) *Process {
	c.Write(t, "paddock-bench.toml", "run = ['./bin/run']\n"+Once+spec)
	c.script(t, body)
	return c.Start(t, "baseline", run, "--profile", "it", "--ref", ".")
}

func (c conformance) wantTreeGone(t *testing.T) {
	t.Helper()
	if c.Sealed {
		return
	}
	if got := c.Shell(t, fmt.Sprintf("flock -w 5 %s/held echo gone || echo alive", c.Scratch)); strings.TrimSpace(got) != "gone" {
		t.Error("a process of the trial is still alive")
	}
}

func (c conformance) baseline(t *testing.T) {
	c.Write(t, "paddock-bench.toml", conformSpec)
	c.Write(t, "check.sh", "test ! -e broken || { echo warm >$PADDOCK_CACHE/mark; echo 3 tests failed >&2; exit 3; }")
	c.script(t, `result $((100 + n)); [ $n = 1 ] || exit 0
		echo "token $TOKEN, undeclared ${UNDECLARED-unset}"; cat built; echo; ls -A | tr '\n' ' '; cat private/data link
		mkdir out; echo "kept $TOKEN" >"out/a plot.txt"; ln -s /etc/passwd out/link.txt`)
	c.Sh(t, `chmod +x bin/run; echo v1 >toolchain; ln -s toolchain link; printf 'private\nignored\n' >.gitignore
		mkdir private; echo private data >private/data; echo no >ignored`)
	c.Commit(t)

	c.Bench(t, "baseline", "run", "--profile", "it").Want(t, 0, " 103 ", "101 to 105")
	trial, log := c.Last(t, "run")
	WantText(t, log, "token [redacted TOKEN], undeclared unset", "<two words><it's><$HOME><a\nb><>",
		"\n.gitignore bin built check.sh count link paddock-bench.toml private toolchain private data\nv1\n")
	for _, field := range []string{"architecture", "cpu", "cpus", "memory", "kernel", "probe `cat toolchain`"} {
		if value := trial.Fingerprint.Get(field); value == "none" || value == "" || value == "unknown" {
			t.Errorf("the fingerprint's %s is %q", field, value)
		}
	}
	if got := c.Sh(t, `cd "$1"; ls -A out; cat out/*`, trial.Dir.Artifacts()); got != "a plot.txt\nkept [redacted TOKEN]\n" {
		t.Errorf("the artifacts are %q", got)
	}
	if got := c.Sh(t, `git status --porcelain; grep -rl hunter2 .paddock || :; ls "$TMPDIR" | grep -v lock || :`); got != "" {
		t.Errorf("the checkout changed, the secret is in the evidence, or files were left:\n%s", got)
	}
}

func (c conformance) fingerprint(t *testing.T) {
	c.Write(t, "toolchain", "v2")
	defer c.Sh(t, "git checkout toolchain")
	o := c.try(t, "result 1")
	if log := c.WantNoResult(t, o, "run", evidence.Refused, "probe `cat toolchain` was \"v1\" and is now \"v2\""); strings.Contains(log, "setup") {
		t.Errorf("a refused trial ran:\n%s", log)
	}
	WantText(t, o.Stderr, "fresh baseline")
}

func (c conformance) failedCheck(t *testing.T) {
	c.Write(t, "broken", "")
	defer c.Sh(t, "rm broken")
	log := c.WantNoResult(t, c.try(t, "result 1"), "run", evidence.Failed, "check `sh check.sh` failed with exit status 3")
	if WantText(t, log, "3 tests failed"); strings.Contains(log, "repetition") {
		t.Errorf("the benchmark ran after a failed check:\n%s", log)
	}
}

func (c conformance) nonFinite(t *testing.T) {
	c.WantNoResult(t, c.alone(t, "nan", "", "result NaN").Wait(), "nan", evidence.Failed, `repetition 1: metric "time" is not a finite number`)
}

func (c conformance) endlessOutput(t *testing.T) {
	o := c.alone(t, "flood", "max_output = '256K'", "result 1; trap '' PIPE; while :; do yes; done").Wait()
	if log := c.WantNoResult(t, o, "flood", evidence.Failed, "past max_output, 256 KiB"); len(log) != 256<<10 {
		t.Errorf("the log has %d bytes, want the limit", len(log))
	}
}

func (c conformance) interrupt(t *testing.T) {
	try := c.alone(t, "stopped", "artifacts = ['partial']", "result 1; echo so far >partial"+spawn)
	c.AwaitLog(t, "stopped", "spawned")
	if got := c.Shell(t, fmt.Sprintf("flock -n %s/held echo gone || echo alive", c.Scratch)); strings.TrimSpace(got) != "alive" {
		t.Error("the lock does not show that the trial's processes are alive")
	}
	try.Signal(syscall.SIGINT)
	c.WantNoResult(t, try.Wait(), "stopped", evidence.Failed, "interrupted")
	c.wantTreeGone(t)
	if trial, _ := c.Last(t, "stopped"); len(trial.Artifacts) != 1 || trial.Pending != nil {
		t.Errorf("the trial has artifacts %v and is pending at %v", trial.Artifacts, trial.Pending)
	}
}

func (c conformance) vanish(t *testing.T) {
	o := c.alone(t, "gone", "", "result 1; echo last words; sleep 1; kill -9 -$PPID $$").Wait()
	WantText(t, c.WantNoResult(t, o, "gone", evidence.Failed, "vanished in repetition 1"), "last words")
}

func (c conformance) resume(t *testing.T) {
	c.script(t, `echo ran >>"$scratch/ran"; echo "waiting, cache $(cat "$PADDOCK_CACHE/mark")"; await go; result $((200 + n))`)
	try := c.Start(t, "try", "run", ".", "--label", "slow")
	c.AwaitLog(t, "run", "waiting")
	c.Bench(t, "resume", "run").Want(t, 1, "another paddock command")
	if !c.Disposable {
		c.AwaitLog(t, "run", "cache warm") // from the check of an earlier candidate
		c.WantNoResult(t, c.try(t, "result 1"), "run", evidence.Failed, "another trial is running")
	}
	try.Signal(syscall.SIGKILL)
	try.Wait()
	c.Bench(t, "ls").Want(t, 0, "detached")

	c.Shell(t, "touch "+c.Scratch+"/go")
	c.Bench(t, "resume", "run").Want(t, 0, "slow", "201 to 210", "regression")
	c.Bench(t, "resume", "run").Want(t, 0, "no trial to collect")
	if !c.Sealed {
		if got := strings.Count(c.Shell(t, "cat "+c.Scratch+"/ran"), "ran"); got != 10 {
			t.Errorf("10 pairs ran the candidate %d times", got)
		}
	}
	report := c.Compare(t, "run")
	slow := report.Candidates[slices.IndexFunc(report.Candidates, func(e compare.Entry) bool { return e.Label == "slow" })]
	got, want := slow.Metrics[0].Samples, report.Baseline.Metrics[0].Samples
	if !slices.Equal(got[:5], want) || !slices.Equal(got, slow.Metrics[0].Baseline.Samples) || got[0] == got[1] || got[0] == got[5] {
		t.Errorf("the candidate's seeds are %v and the baseline's %v; want the same, one for each repetition", got, want)
	}
	c.Bench(t, "compare", "run", "--fail-on-regression").Want(t, 1, "slow has a regression: time")
}

func (c conformance) timeout(t *testing.T) {
	// On a busy machine the time may run out before there is a tree to end.
	for seconds := 1; seconds < 60; seconds *= 2 {
		o := c.alone(t, "short", fmt.Sprintf("timeout = '%ds'", seconds), "result 1"+spawn).Wait()
		if log := c.WantNoResult(t, o, "short", evidence.Failed, fmt.Sprintf("timeout of %ds", seconds)); strings.Contains(log, "spawned") {
			c.wantTreeGone(t)
			return
		}
	}
	t.Error("the benchmark never got as far as its children")
}
