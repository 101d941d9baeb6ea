package harness

import (
	"cmp"
	_ "embed"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/paddock/paddock/internal/bench/format"
	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/paths"
)

// Limits on a trial's artifacts.
const (
	MaxArtifacts     = 200
	MaxArtifactBytes = 64 * bytesize.MiB
)

var (
	//go:embed claim.sh
	claimScript string
	//go:embed harness.sh
	harnessScript string
)

// script is the harness with this job's plan ahead of it.
func (j Job) script() string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	s, quote := j.Spec, runner.Quote

	line("id=%s job=%s out=%s folder=%s", quote(j.ID), quote(j.dir()), quote(j.out()), quote(cmp.Or(j.Folder, ".")))
	cache := path.Join(j.Machine.Cache, j.Project)
	line("source_cache=%s former_cache=%s", quote(cache+map[bool]string{false: "-c", true: "-b"}[j.Baseline]), quote(cache+"-b"))
	line("format=%s seconds=%.3f max_output=%d", quote(string(s.Format)), max(s.Timeout.Seconds(), 0.001), s.MaxOutput)
	line("max_result=%d artifact_bytes=%d artifact_files=%d", format.MaxSize, MaxArtifactBytes, MaxArtifacts)
	line("export PADDOCK_SEED=%d", j.Seed(0))

	line("probes() { :")
	for _, args := range s.Probes {
		line("probe %s", command("probe", args))
	}
	line("}")
	done := 0
	for round, end := range j.Rounds() {
		line("round%d() {", round)
		line("max_output=%d", j.allowance(round))
		if round == 0 {
			// If a setup installs outside its folder, the candidate's must have the last word.
			for _, side := range j.sides(len(s.Setup) > 0) {
				line("turn_to %s", side.dir)
				for _, args := range s.Setup {
					line("step %s '' %s", title(side.whose+"setup", args), words(args))
				}
				for _, args := range s.Checks {
					line("step %s '' %s", title(side.whose+"check", args), words(args))
				}
				if side.results == paths.BenchBaseline && len(s.Setup) > 0 {
					line("measure 0%s %s; excused=$(wc -c <\"$log\")", side.results, command("the baseline, before the candidate's setup", s.Run))
				}
			}
		}
		for ; done < end; done++ {
			for _, side := range j.sides(j.Pairs != nil && j.Pairs.BaselineFirst[done]) {
				line("turn_to %s; PADDOCK_SEED=%d; measure %d%s %s", side.dir, j.Seed(done), done+1, side.results,
					command(fmt.Sprintf("%srepetition %d of %d", side.whose, done+1, end), s.Run))
			}
		}
		line("}")
	}
	line("artifacts() { :")
	for _, pattern := range s.Artifacts {
		line("expand . %s", quote(path.Clean(pattern)))
	}
	line("}")
	return b.String() + claimScript + harnessScript
}

type side struct {
	dir, whose string
	results    paths.BenchSide
}

func (j Job) sides(baselineFirst bool) []side {
	own, baseline := side{SourceDir(""), "", paths.BenchOwn}, side{BaselineDir(""), "the baseline's ", paths.BenchBaseline}
	switch {
	case j.Pairs == nil:
		return []side{own}
	case baselineFirst:
		return []side{baseline, own}
	}
	return []side{own, baseline}
}

func command(kind string, args []string) string { return title(kind, args) + " " + words(args) }

// title names a step in logs and errors.
func title(kind string, args []string) string {
	text := []rune(printable.Line(strings.Join(strings.Fields(strings.Join(args, " ")), " ")))
	if len(text) > 60 {
		text = append(text[:57], '.', '.', '.')
	}
	return runner.Quote(fmt.Sprintf("%s `%s`", kind, string(text)))
}

// variable matches an argument that stands for a variable of Paddock's, which spares
// `hyperfine --export-json $PADDOCK_RESULT` a shell.
var variable = regexp.MustCompile(`^(--?[\w-]+=)?\$PADDOCK_(RESULT|SEED|CACHE)$`)

// words quotes arguments.
func words(args []string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		if quoted[i] = runner.Quote(arg); variable.MatchString(arg) {
			quoted[i] = `"` + arg + `"`
		}
	}
	return strings.Join(quoted, " ")
}
