package compare

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/spec"
)

type noise struct {
	name string
	// draw returns the nth sample of a benchmark that takes about 100.
	draw func(r *rand.Rand, n int) float64
}

var noises = []noise{
	{"normal, 2%", func(r *rand.Rand, _ int) float64 { return 100 + 2*r.NormFloat64() }},
	{"log-normal, 20%", func(r *rand.Rand, _ int) float64 { return 100 * math.Exp(0.2*r.NormFloat64()) }},
	{"1 in 5 stalls", func(r *rand.Rand, _ int) float64 { return 100 + r.NormFloat64() + 100*float64(r.IntN(5)/4) }},
	{"coarse clock", func(r *rand.Rand, _ int) float64 { return 90 + 10*float64(r.IntN(3)) }},
	{"ever slower", func(r *rand.Rand, n int) float64 { return 100 + 10*float64(n) + r.NormFloat64() }},
}

// simulate measures a candidate as a trial does. Its first metric is worse by a factor.
func simulate(t *testing.T, r *rand.Rand, n noise, s spec.Spec, metrics int, factor float64) Report {
	candidate, beside := trial("new", make([][]float64, metrics)...), trial("", make([][]float64, metrics)...)
	candidate.Pairs = &evidence.Pairs{Looks: Looks(s, metrics), Metrics: beside.Metrics}
	run := &evidence.Run{Spec: s, Trials: []*evidence.Trial{trial("baseline", slices.Repeat([][]float64{{100}}, metrics)...), candidate}}
	pair := 0
	for _, look := range candidate.Pairs.Looks {
		for ; pair < look; pair++ {
			order := r.IntN(2)
			for m := range metrics {
				beside.Metrics[m].Samples = append(beside.Metrics[m].Samples, n.draw(r, 2*pair+order))
				candidate.Metrics[m].Samples = append(candidate.Metrics[m].Samples, n.draw(r, 2*pair+1-order))
			}
			candidate.Metrics[0].Samples[pair] *= factor
		}
		if Undecided(run, candidate) == 0 {
			break
		}
	}
	report, err := Of(run)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// share returns the percentage of simulated comparisons that satisfy is.
func share(t *testing.T, n noise, s spec.Spec, metrics int, factor float64, is func(Report) bool) (percent float64) {
	comparisons := min(1000, 8000/metrics)
	r := rand.New(rand.NewPCG(1, uint64(metrics)))
	for range comparisons {
		if is(simulate(t, r, n, s, metrics, factor)) {
			percent++
		}
	}
	return 100 * percent / float64(comparisons)
}

var usual = spec.Spec{Repetitions: 6}

// With -v these print the figures in docs/performance.md.
func TestFalseAlarmRate(t *testing.T) {
	noTolerance := spec.Spec{Repetitions: 6, Metrics: map[string]spec.Rule{"*": {Tolerance: &spec.Percentage{}}}}
	for _, n := range noises {
		for _, metrics := range []int{1, 20} {
			changed := share(t, n, noTolerance, metrics, 1, func(r Report) bool { return slices.ContainsFunc(r.Candidates[0].Metrics, Row.Changed) })
			if t.Logf("%-16s %2d metrics: %.1f%% claim a change", n.name, metrics, changed); changed > 100*alpha {
				t.Error("that is above alpha")
			}
		}
	}
}

func TestARealRegressionIsFound(t *testing.T) {
	for _, metrics := range []int{1, 20, 200} {
		found := share(t, noises[0], usual, metrics, 1.1, func(r Report) bool { return r.Candidates[0].Metrics[0].Verdict == Regression })
		if t.Logf("10%% slower, %s, %3d metrics: found in %.1f%%", noises[0].name, metrics, found); found < 95 {
			t.Error("too few")
		}
	}
}

func TestOneOf200ThatIsTwiceAsSlowNeverPasses(t *testing.T) {
	passes := func(r Report) bool { return r.Gate() == nil }
	for _, n := range noises {
		enough := usual
		if strings.Contains(n.name, "stalls") { // 30 pairs leave one of so many metrics in doubt
			enough.MaxRepetitions = 60
		}
		slow, same := share(t, n, usual, 200, 2, passes), share(t, n, enough, 200, 1, passes)
		if t.Logf("%-16s passes in %.0f%%, and with no change in %.0f%%", n.name, slow, same); slow > 0 || same < 80 {
			t.Error("the gate does not tell them apart")
		}
	}
}

func TestACountThatFlickersAtZeroPasses(t *testing.T) {
	flicker := noise{"0 or 1", func(r *rand.Rand, _ int) float64 { return float64(r.IntN(2)) }}
	if passed := share(t, flicker, usual, 20, 1, func(r Report) bool { return r.Gate() == nil }); passed < 90 {
		t.Errorf("unchanged code passes in %.0f%%", passed)
	}
}
