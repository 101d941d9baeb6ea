//go:build manual

package bench_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/paddock/paddock/internal/bench/compare"
	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/spec"
)

// TestFalseAlarmsOnThisMachine measures the worked example's baseline many
// times, and compares every trial with every other. Only a comment differs.
func TestFalseAlarmsOnThisMachine(t *testing.T) {
	for _, clock := range []string{"process_time", "perf_counter"} {
		t.Run(clock, func(t *testing.T) { measureFalseAlarms(t, clock) })
	}
}

func measureFalseAlarms(t *testing.T, clock string) {
	const trials = 40
	p := example(t)
	p.Sh(t, `sed -i "s/process_time/$1/" measure.py`, clock)
	p.Bench(t, "baseline", "demo", "--profile", "local", "--ref", ".").Want(t, 0)
	for range trials - 1 {
		p.Sh(t, "echo '#' >>words.py")
		p.Bench(t, "try", "demo", ".").Want(t, 0)
	}
	run, err := evidence.Store(p.Dir).Run("demo")
	if err != nil {
		t.Fatal(err)
	}
	for _, tolerance := range []float64{3, 10} {
		s := spec.Spec{Metrics: map[string]spec.Rule{"*": {Tolerance: &spec.Percentage{Percent: tolerance}}}}
		alarm := func(baseline *evidence.Trial, candidates ...*evidence.Trial) bool {
			report, err := compare.Of(&evidence.Run{Spec: s, Trials: append([]*evidence.Trial{as("baseline", baseline)}, candidates...)})
			if err != nil {
				t.Fatal(err)
			}
			return report.Gate() != nil
		}
		share := func(alarm func(baseline, candidate, next *evidence.Trial) bool) (percent float64) {
			for b, baseline := range run.Trials {
				others := slices.Delete(slices.Clone(run.Trials), b, b+1)
				for c := range len(others) - 1 {
					if alarm(baseline, others[c], others[c+1]) {
						percent += 100.0 / (trials * (trials - 2))
					}
				}
			}
			return percent
		}
		t.Logf("tolerance %.0f%%: same files %.1f%%, one try %.1f%%, with a repeat of the baseline %.1f%%, both of two tries %.1f%%", tolerance,
			share(func(b, c, _ *evidence.Trial) bool { return alarm(b, as("repeat", c)) }),
			share(func(b, c, _ *evidence.Trial) bool { return alarm(b, as("new", c)) }),
			share(func(b, c, next *evidence.Trial) bool { return alarm(b, as("new", c), as("repeat", next)) }),
			share(func(b, c, next *evidence.Trial) bool { return alarm(b, as("new", c)) && alarm(b, as("new", next)) }))
	}
}

// as gives a trial's samples a role. A baseline and its repeat have the same files.
func as(role string, t *evidence.Trial) *evidence.Trial {
	files := evidence.Source{Digest: strconv.FormatBool(role == "new")}
	return &evidence.Trial{Label: role, Baseline: role == "baseline", State: t.State, Source: files, Metrics: t.Metrics}
}
