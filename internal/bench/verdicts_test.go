package bench_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/bench/benchtest"
	"github.com/paddock/paddock/internal/bench/compare"
	"github.com/paddock/paddock/internal/bench/evidence"
)

func baseline(t *testing.T, p *benchtest.Project, parts ...string) {
	t.Helper()
	p.Bench(t, "baseline", "r", "--profile", "local").Want(t, 0, parts...)
}

func gate(t *testing.T, p *benchtest.Project, status int, parts ...string) {
	t.Helper()
	p.Bench(t, "compare", "r", "--fail-on-regression").Want(t, status, parts...)
}

func TestOneSlowMetricAmongManyFailsTheGate(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, "format = 'gobench'",
		`awk -v slow=$(cat slow) "BEGIN { srand($$); for (i = 1; i <= 200; i++) print \"BenchmarkB\" i, 1, (i == 7 ? slow : 1) * (1000 + 20 * rand()), \"ns/op\" }"`)
	p.Write(t, "slow", "1")
	p.Commit(t)
	baseline(t, p)
	p.Write(t, "slow", "2")
	p.Bench(t, "try", "r", ".").Want(t, 0)
	gate(t, p, 1, "has a regression: B7 sec/op")

	// With nothing suspected, no more is measured.
	p.Write(t, "slow", "1.0")
	p.Bench(t, "try", "r", ".").Want(t, 0)
	gate(t, p, 0)
	if c := p.Compare(t, "r").Candidates; c[0].Metrics[0].N != 15 || c[1].Metrics[0].N != 6 {
		t.Errorf("the trials took %d and %d pairs", c[0].Metrics[0].N, c[1].Metrics[0].N)
	}
	p.Write(t, "run.sh", "exit 1")
	p.Bench(t, "try", "r", ".").Want(t, 1)
	gate(t, p, 1, "has no result")
}

func TestTheTwoSidesTakeTurnsAndShareNothing(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, "repetitions = 20\nsetup = [['sh', '-c', 'cp side built; cat side >>$PADDOCK_CACHE/sides']]",
		`echo $(cat built) $(sort -u $PADDOCK_CACHE/sides) ${#PWD} ${#PADDOCK_CACHE} $PADDOCK_SEED >>~/order; `+benchtest.Reports("$(cat ~/machine)"))
	p.Sh(t, "echo old >side; echo 100 >~/machine")
	p.Bench(t, "baseline", "r", "--profile", "local", "--ref", ".").Want(t, 0) // of files that no commit has
	p.Sh(t, "echo new >side; echo 300 >~/machine; rm ~/order")
	p.Bench(t, "try", "r", ".").Want(t, 0, "the machine has drifted", "200.0%")
	gate(t, p, 0)

	trial, _ := p.Last(t, "r")
	runs := strings.Split(strings.TrimSpace(p.Sh(t, "cat ~/order")), "\n")[1:] // after the one between the setups
	var order []bool
	for pair := range slices.Chunk(runs, 2) {
		order = append(order, strings.HasPrefix(pair[0], "old"))
		if slices.Sort(pair); !strings.HasPrefix(pair[0], "new new ") || pair[1] != "old old "+pair[0][8:] {
			t.Errorf("a pair has %q", pair)
		}
	}
	if len(order) != 20 || !slices.Equal(order, trial.Pairs.BaselineFirst[:20]) || !slices.Contains(order, true) || !slices.Contains(order, false) {
		t.Errorf("the baseline came first in %v, and the record says %v", order, trial.Pairs.BaselineFirst)
	}
}

func TestASetupThatBothSidesShareDoesNotPass(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, "setup = [['sh', '-c', 'cp cost ~/installed']]", benchtest.Reports("$(cat ~/installed)"))
	p.Write(t, "cost", "100")
	p.Commit(t)
	baseline(t, p)
	p.Write(t, "cost", "200")
	p.Bench(t, "try", "r", ".").Want(t, 0)
	gate(t, p, 1, "both sides may have run the candidate")
}

func TestALongRoundMayPrintAsMuchForEachRepetition(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, "repetitions = 1\nmax_repetitions = 8\nmax_output = '4K'", "yes | head -c 3000; "+benchtest.Reports("$(cat cost)"))
	p.Write(t, "cost", "1")
	p.Commit(t)
	baseline(t, p)
	p.Write(t, "cost", "2")
	p.Bench(t, "try", "r", ".").Want(t, 0, "regression")
}

func TestARunThatKeptNoSourceFallsBackOnItsCommit(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, benchtest.Once, benchtest.Reports("1"))
	baseline(t, p)
	p.Write(t, "dirty", "")
	p.Bench(t, "baseline", "dirty", "--profile", "local", "--ref", ".").Want(t, 0)
	p.Sh(t, "rm .paddock/bench/*/source.tar")
	p.Bench(t, "try", "r", ".").Want(t, 0)
	p.Bench(t, "try", "dirty", "main").Want(t, 0, "not measured in pairs")
	if !p.Compare(t, "r").Candidates[0].Paired || p.Compare(t, "dirty").Candidates[0].Paired {
		t.Error("only the run of a commit can have pairs")
	}
}

func TestHalvingARateIsARegression(t *testing.T) {
	p := benchtest.NewProject(t).Simple(t, "repetitions = 2",
		`n=$(cat n 2>/dev/null || echo 100); echo "{\"metrics\": {\"a\": $n, \"b\": $n}, \"units\": {\"a\": \"ops/s\", \"b\": \"points\"}}" >$PADDOCK_RESULT`)
	baseline(t, p, `lower is assumed to be better for the unit "points"`)
	p.Write(t, "n", "50")
	p.Bench(t, "try", "r", ".").Want(t, 0)
	if rows := p.Compare(t, "r").Candidates[0].Metrics; rows[0].Verdict != compare.Regression || rows[1].Verdict != compare.Improvement {
		t.Errorf("the rate is judged %s, and the points %s", rows[0].Verdict, rows[1].Verdict)
	}
}

func TestABenchmarkThatItsToolSaysHasFailedHasNoResult(t *testing.T) {
	p := benchtest.NewProject(t)
	p.Write(t, "paddock-bench.toml", benchtest.Once+"format = 'hyperfine'\nrun = ['hyperfine', '-i', '--runs=2', '--export-json=$PADDOCK_RESULT', 'test ! -e broken']")
	p.Commit(t)
	baseline(t, p)
	p.Write(t, "broken", "")
	p.WantNoResult(t, p.Bench(t, "try", "r", "."), "r", evidence.Failed, `reports that "test ! -e broken" failed`)
}

func TestARefAndAWorktreeAreTheProjectAsItsOwnerSeesIt(t *testing.T) {
	p := benchtest.NewProject(t)
	p.Sh(t, `git init -q ../lib; echo data >../lib/file; git -C ../lib add .; git -C ../lib commit -qm first
		git -c protocol.file.allow=always submodule -q add ../lib lib
		git lfs install --local; git lfs track '*.bin'; head -c 100000 /dev/zero >data.bin; git lfs pointer --file=.gitmodules >lookalike`)
	p.Simple(t, benchtest.Once, benchtest.Reports("$(cat data.bin lib/file | wc -c)"))
	baseline(t, p, "100,005")
	p.Sh(t, "GIT_LFS_SKIP_SMUDGE=1 git worktree add -q ../agent; test ! -e ../agent/lib/file")
	for _, source := range []string{".", "../agent"} {
		if out := p.Bench(t, "try", "r", source).Want(t, 0, "the same files as the baseline"); strings.Contains(out, "uncommitted") {
			t.Errorf("%s:\n%s", source, out)
		}
	}
	p.Sh(t, "git submodule -q deinit lib")
	p.Bench(t, "try", "r", "main").Want(t, 0, "the same files as the baseline")
	p.Sh(t, "git switch -qc bump; git update-index --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm bump; git switch -q main")
	p.Bench(t, "try", "r", "bump").Want(t, 1, "the submodule lib lacks the commit")
	p.Sh(t, "rm -r .git/lfs/objects")
	p.Bench(t, "try", "r", "main").Want(t, 1, "data.bin is kept in Git LFS", "git lfs fetch")
	gate(t, p, 1, "the latest trial of main has no result")
}

func TestASpecInAFolderOfAMonorepo(t *testing.T) {
	top := benchtest.NewProject(t)
	top.Sh(t, "mkdir -p svc/pkg/deep shared svc/data/a/b; echo 7 >shared/n; echo 1 >svc/data/a/b/set.bin; echo data >.gitignore; touch svc/pkg/a_test.go other_test.go")
	p := *top
	p.Dir = filepath.Join(top.Dir, "svc")
	p.Bench(t, "init", "--here").Want(t, 0)
	p.Simple(t, benchtest.Once+"frozen = ['*_test.go']\ninputs = ['data/**/*.bin']\nartifacts = ['out/**/*.txt']",
		"mkdir -p 'out/x y/z' else/out; touch out/a.txt 'out/x y/z/b.txt' out/c.png else/out/d.txt; "+benchtest.Reports("$(cat ../shared/n)$(cat data/a/b/set.bin)"))
	p.Dir = filepath.Join(top.Dir, "svc/pkg/deep")
	baseline(t, &p, " 71 ")
	if trial, _ := top.Last(t, "r"); len(trial.Artifacts) != 2 || trial.Artifacts[1].Path != "out/x y/z/b.txt" {
		t.Errorf("the artifacts are %v", trial.Artifacts)
	}
	top.Sh(t, "echo 8 >shared/n; echo >other_test.go")
	top.Bench(t, "try", "r", ".").Want(t, 0, " 81 ")
	top.Write(t, "svc/pkg/a_test.go", "easier")
	top.WantNoResult(t, top.Bench(t, "try", "r", "."), "r", evidence.Refused, "changes svc/pkg/a_test.go")
}
