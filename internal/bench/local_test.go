package bench_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/bench/benchtest"
	"github.com/paddock/paddock/internal/bench/compare"
	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/dev/lab"
)

func TestLocalRunnerConforms(t *testing.T) {
	t.Parallel()
	p := benchtest.NewProject(t)
	benchtest.Conform(t, p, sharedTarget(t, "--runner", "local"))
	p.Bench(t, "compare", "run").Want(t, 0, "no sandbox")
	if left := p.Sh(t, `find ~/.cache/paddock/bench/jobs ~/.cache/paddock/bench/evidence -mindepth 1`); left != "" {
		t.Errorf("trials left files on the runner:\n%s", left)
	}
}

func TestBaselineFreezesProfileSpecAndInputs(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, benchtest.Once+"inputs = ['data']", benchtest.Reports("$(cat data)"))
	p.Sh(t, "echo data >.git/info/exclude; echo 7 >data")
	p.Bench(t, "profile", "set", "here", "--runner", "local").Want(t, 0)
	p.Bench(t, "baseline", "old", "--profile", "here").Want(t, 0)

	p.Sh(t, "echo 8 >data; sed -i 's/repetitions = 1/repetitions = 2/' paddock-bench.toml")
	p.Bench(t, "profile", "rm", "here").Want(t, 0)
	p.Bench(t, "try", "old", ".").Want(t, 0, "uncommitted changes", "needs max_repetitions = 7")
	p.Bench(t, "baseline", "new", "--profile", "local").Want(t, 0)
	old, fresh := p.Compare(t, "old").Candidates[0].Metrics[0], p.Compare(t, "new").Baseline.Metrics[0]
	if old.Median != 7 || old.N != 1 || fresh.Median != 8 || fresh.N != 2 {
		t.Errorf("the old run measured %+v and the new one %+v; want 7 once and 8 twice", old.Summary, fresh.Summary)
	}

	p.Bench(t, "baseline", "old", "--profile", "local").Want(t, 1, "already has a baseline")
	p.Sh(t, "echo 9 >.paddock/bench/old/inputs/data")
	p.Bench(t, "try", "old", ".").Want(t, 1, "frozen inputs", "changes data")
}

func TestWorktreesShareTheMainCheckoutsEvidence(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, benchtest.Once+"frozen = ['run.sh', 'cases/']\ninputs = ['data']", benchtest.Reports("1"))
	p.Sh(t, "echo data >.git/info/exclude; echo 7 >data; git worktree add -q ../agent")
	agent := *p
	agent.Dir = filepath.Join(p.Home, "agent")
	agent.Bench(t, "baseline", "r", "--profile", "local").Want(t, 0)
	agent.Write(t, "new.txt", "")
	p.Bench(t, "try", "r", "../agent").Want(t, 0, "agent: trial 2")
	agent.Write(t, "cases/easy", "")
	p.WantNoResult(t, agent.Bench(t, "try", "r", "."), "r", evidence.Refused, "frozen files: adds cases/easy")
	if _, err := os.Stat(filepath.Join(agent.Dir, ".paddock")); err == nil {
		t.Error("the linked worktree has evidence of its own")
	}
}

func TestTrialsWithoutAResult(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, "repetitions = 2\n[metrics.m]\nbetter = 'higher'", `echo '{"metrics": {"n": 1}}' >"$PADDOCK_RESULT"`)
	p.WantNoResult(t, p.Bench(t, "baseline", "r", "--profile", "local"), "r", evidence.Failed, `none matches the spec's [metrics."m"]`)
	p.Bench(t, "try", "r", ".").Want(t, 1, "no finished baseline")
	p.Write(t, "run.sh", benchtest.Reports("1"))
	p.Bench(t, "baseline", "r", "--profile", "local", "--ref", ".").Want(t, 0)

	for script, cause := range map[string]string{
		"true": "repetition 1 of 2 `sh run.sh` wrote no result",
		"test -e once && exit; touch once; " + benchtest.Reports("1"): "repetition 2 of 2 `sh run.sh` wrote no result",
		`mkfifo "$PADDOCK_RESULT"`:                                    "wrote no result",
		`echo '{"metrics": {"n": 1}}' >"$PADDOCK_RESULT"`:             `metric "m" is missing`,
		`truncate -s 100G "$PADDOCK_RESULT"`:                          "larger than 8 MiB",
		benchtest.Reports("1") + "; exit 75":                          "failed with exit status 75",
		benchtest.Reports("1") + "; kill -9 0":                        "failed with exit status 137",
	} {
		p.Write(t, "run.sh", script)
		p.WantNoResult(t, p.Bench(t, "try", "r", "."), "r", evidence.Failed, cause)
	}
	p.Bench(t, "compare", "r", "--fail-on-regression").Want(t, 1, "no candidate")
}

func TestMistakesBeforeATrial(t *testing.T) {
	p := benchtest.NewProject(t)
	p.Bench(t, "baseline", "r", "--profile", "local").Want(t, 1, "paddock bench init")
	p.Bench(t, "init").Want(t, 0)
	p.Bench(t, "init").Want(t, 1, "exists")
	p.Commit(t)
	p.Bench(t, "baseline", "../r", "--profile", "local").Want(t, 2, "run name")
	p.Bench(t, "baseline", "r", "--profile", "nope").Want(t, 1, `no profile "nope"`)
	p.Bench(t, "baseline", "r", "--profile", "local", "--ref", "--all").Want(t, 1, "neither a commit")
	p.Bench(t, "try", "r", ".").Want(t, 1, `no run "r"`)
	p.Bench(t, "profile", "set", "p", "--runner", "ssh", "--guest", "g").Want(t, 2, "--host", "--root", "--guest")
	p.Sh(t, "test ! -e .paddock")
	p.Bench(t, "baseline", "r", "--profile", "local").Want(t, 1, "exit status 127", "./bench.sh: not found")

	p.Simple(t, "env = ['UNSET']", benchtest.Reports("1"))
	p.Bench(t, "baseline", "r", "--profile", "local").Want(t, 1, "UNSET, which is not set")
	p.Simple(t, "probes = [['sh', '-c', 'echo no compiler; exit 4']]", benchtest.Reports("1"))
	p.Bench(t, "baseline", "r", "--profile", "local").Want(t, 1, "probe", "exit status 4", "no compiler")
}

func TestInputsListsWhatWouldLeave(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, "inputs = ['data/*.bin']\nenv = ['TOKEN']", "touch ran")
	p.Sh(t, "echo data >.git/info/exclude; mkdir data; touch data/a.bin data/other untracked")
	now, committed := p.Bench(t, "inputs").Want(t, 0, "untracked", "data/a.bin  (declared", "TOKEN"), p.Bench(t, "inputs", "main").Want(t, 0, "data/a.bin")
	if strings.Contains(now, "data/other") || strings.Contains(committed, "untracked") {
		t.Errorf("too much is listed:\n%s%s", now, committed)
	}
	p.Sh(t, "test ! -e ran; test ! -e .paddock; test ! -e ~/.cache")
}

func TestArtifactsAreCapped(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, benchtest.Once+"artifacts = ['big', 'out', 'out/1', 'absent/*']",
		benchtest.Reports("1")+"; truncate -s 65M big; mkdir -p out/deep; touch out/1 out/deep/2")
	p.Bench(t, "baseline", "r", "--profile", "local").Want(t, 0)
	trial, log := p.Last(t, "r")
	benchtest.WantText(t, log, "left out, over the limit: big")
	if len(trial.Artifacts) != 2 || trial.Artifacts[1].Path != "out/deep/2" {
		t.Errorf("the artifacts are %v", trial.Artifacts)
	}
}

// The stand-in answers one query, in the form that `nvidia-smi --help-query-gpu` documents.
func TestGPUJoinsTheFingerprint(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, benchtest.Once, benchtest.Reports("1"))
	p.Env = append(p.Env, "PATH="+p.Home+"/bin:"+os.Getenv("PATH"))
	p.Write(t, "../bin/nvidia-smi", "#!/bin/sh\n"+`[ "$*" = "--query-gpu=name,driver_version,power.limit --format=csv,noheader" ] && cat ~/gpus`)
	p.Sh(t, "chmod +x ~/bin/nvidia-smi; echo 'NVIDIA L40S, 570.124.06, 325.00 W' >~/gpus")
	p.Bench(t, "baseline", "r", "--profile", "local").Want(t, 0)
	p.Bench(t, "try", "r", ".").Want(t, 0)
	p.Sh(t, "sed -i s/325/250/ ~/gpus")
	p.WantNoResult(t, p.Bench(t, "try", "r", "."), "r", evidence.Refused, `baseline's: gpu power limit was "325.00 W" and is now "250.00 W"`)
	p.Sh(t, "rm ~/bin/nvidia-smi")
	p.WantNoResult(t, p.Bench(t, "try", "r", "."), "r", evidence.Refused, `gpu driver was "570.124.06" and is now "none"`)
}

func TestFormatsEndToEnd(t *testing.T) {
	p := benchtest.NewProject(t)
	copyIn(t, p, "format/testdata")
	for format, c := range map[string]struct{ run, want string }{
		"hyperfine": {`["hyperfine", "-N", "--runs=2", "--export-json", "$PADDOCK_RESULT", "-n", "nothing", "true"]`, "nothing "},
		"gobench":   {`["sh", "-c", "echo BenchmarkStderr 1 NaN ns/op >&2; cat testdata/gobench.txt"]`, "380.4 ns/op"},
		"criterion": {`["sh", "-c", "test ! -e \"$CRITERION_HOME\" && cp -r testdata/criterion \"$CRITERION_HOME\""]`, "63.92 µs"},
	} {
		p.Write(t, "paddock-bench.toml", "repetitions = 2\nformat = '"+format+"'\nrun = "+c.run)
		p.Bench(t, "baseline", format, "--profile", "local", "--ref", ".").Want(t, 0, c.want)
	}
}

// example is the repository of the worked example in docs/bench.md.
func example(t *testing.T) *benchtest.Project {
	p := benchtest.NewProject(t)
	copyIn(t, p, "../../examples/bench")
	p.Dir = strings.TrimSpace(p.Sh(t, "bench/create"))
	return p
}

func TestWorkedExample(t *testing.T) {
	p := example(t)
	p.Bench(t, "baseline", "demo", "--profile", "local").Want(t, 0)
	p.Bench(t, "try", "demo", "faster").Want(t, 0)
	// It is 200 times as fast, which no busy machine hides.
	if row := p.Compare(t, "demo").Candidates[0].Metrics[0]; row.Name != "distinct" || row.Verdict != compare.Improvement {
		t.Errorf("%s is judged %+v", row.Name, row.Judgement)
	}
	p.Bench(t, "try", "demo", "wrong").Want(t, 1, "must keep the order")
	p.Bench(t, "try", "demo", "cheat").Want(t, 1, "changes measure.py")
	p.Bench(t, "compare", "demo", "--markdown").Want(t, 0, "| distinct |", "no result, refused", "95% interval")
	p.Bench(t, "dashboard", "--out", "page.html").Want(t, 0)
	benchtest.WantText(t, p.Sh(t, "cat page.html"), "faster", "must keep the order")
}

// copyIn copies a folder of the checkout, which Alice may be unable to reach, into her repository.
func copyIn(t testing.TB, p *benchtest.Project, dir string) {
	lab.Operator.Sh(t, "cp -r %q %q && chown -R alice: %[2]q", dir, p.Dir)
}
