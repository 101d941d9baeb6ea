package compare

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/spec"
)

// noises draw one sample of a benchmark that takes about 100.
var noises = []struct {
	name string
	draw func(*rand.Rand) float64
}{
	{"normal, 2%", func(r *rand.Rand) float64 { return 100 + 2*r.NormFloat64() }},
	{"log-normal, 20%", func(r *rand.Rand) float64 { return 100 * math.Exp(0.2*r.NormFloat64()) }},
	{"1 in 5 stalls", func(r *rand.Rand) float64 { return 100 + r.NormFloat64() + 100*float64(r.IntN(5)/4) }},
	{"coarse clock", func(r *rand.Rand) float64 { return 90 + 10*float64(r.IntN(3)) }},
}

func (e Entry) has(verdicts ...Verdict) bool {
	return slices.ContainsFunc(e.Metrics, func(r Row) bool { return slices.Contains(verdicts, r.Verdict) })
}

// shares returns the percentages of simulated candidates that have a regression,
// and that have a regression or an improvement. The candidate's first metric
// is worse by a factor. Its files count as changed, so only statistics protect it.
func shares(t *testing.T, draw func(*rand.Rand) float64, rule spec.Rule, metrics int, factor float64) (regressed, changed float64) {
	const comparisons, repetitions = 2000, 6
	r := rand.New(rand.NewPCG(1, uint64(metrics)))
	simulate := func(label string, factor float64) *evidence.Trial {
		samples := make([][]float64, metrics)
		for m := range samples {
			for range repetitions {
				samples[m] = append(samples[m], factor*draw(r))
			}
			factor = 1
		}
		return trial(label, samples...)
	}
	for range comparisons {
		e := judged(t, rule, simulate("baseline", 1), simulate("same", factor)).Candidates[0]
		if e.has(Regression) {
			regressed += 100.0 / comparisons
		}
		if e.has(Regression, Improvement) {
			changed += 100.0 / comparisons
		}
	}
	return regressed, changed
}

// With -v it prints the figures in docs/bench.md.
func TestFalseAlarmRate(t *testing.T) {
	noTolerance := spec.Rule{Tolerance: &spec.Percentage{}}
	for _, noise := range noises {
		for _, metrics := range []int{1, 5, 20} {
			regressed, changed := shares(t, noise.draw, noTolerance, metrics, 1)
			t.Logf("%-16s %2d metrics: %.1f%% regression, %.1f%% either way", noise.name, metrics, regressed, changed)
			// One point is two standard errors of the count.
			if changed > 100*alpha+1 {
				t.Errorf("%s: the false-alarm rate is above alpha", noise.name)
			}
		}
	}
}

func TestARealRegressionIsFound(t *testing.T) {
	for _, metrics := range []int{1, 5, 20} {
		found, _ := shares(t, noises[0].draw, spec.Rule{}, metrics, 1.1)
		if t.Logf("10%% slower, %s, %2d metrics: found in %.1f%%", noises[0].name, metrics, found); found < 95 {
			t.Error("too few")
		}
	}
}
