package compare

import (
	"fmt"
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
)

// judgeApart is for a trial that was measured without the baseline beside it. It
// applies the Mann-Whitney U test to the frozen samples.
func (e *Entry) judgeApart() {
	e.Warnings = append(e.Warnings, "it was not measured in pairs with the baseline, so a change in the machine looks like one in the code")
	var family []Row
	for _, row := range e.Metrics {
		was := row.Baseline
		var changes []float64
		for _, before := range was.Samples {
			for _, after := range row.Samples {
				changes = append(changes, change(before, after))
			}
		}
		// By the normal approximation to U.
		all := float64(len(changes))
		row.estimate(changes, int(math.Floor(all/2-1.96*math.Sqrt(all*float64(was.N+row.N+1)/12))))
		if row.Change = nil; math.Abs(change(was.Median, row.Median)) < unbounded {
			row.Change = new(change(was.Median, row.Median))
		}
		if row.P = 1; min(was.Min, row.Min) != max(was.Max, row.Max) {
			row.P = benchmath.AssumeNothing.Compare(sample(was), sample(row.Summary)).P
			family = append(family, row)
		}
	}
	correct(family, 1)
	for _, row := range e.Metrics {
		row.decide()
	}
	tested := max(1, len(family))
	if n := e.Metrics[0].Baseline.N; n < repetitionsFor(tested) {
		e.lacksPower("no difference can show with n=%d: comparing %s needs repetitions = %d or more", n, count(tested, "metric"), repetitionsFor(tested))
	} else if blind := e.where(Row.mayBeMuchWorse); len(blind) > 0 {
		e.lacksPower("noise could hide that %s is %.0f%% worse: make a fresh baseline", someOf(blind), 100*(mustExclude-1))
	}
}

// allowForDrift concerns the trials that have no pairs. No test on their samples can
// tell a change in the code from one in the machine. A repeat of the baseline can:
// whatever it shows is drift, and no smaller change of that metric is believed.
func (r *Report) allowForDrift() {
	drift := make([]float64, len(r.Baseline.Metrics))
	for _, e := range r.Candidates {
		for m, row := range e.Metrics {
			if e.Repeat && !e.Paired {
				drift[m] = max(drift[m], row.size())
			}
		}
	}
	for i := range r.Candidates {
		e, drifted := &r.Candidates[i], 0
		if e.Paired {
			continue
		}
		for m, row := range e.Metrics {
			if row.Drift = drift[m]; row.Changed() && row.size() <= row.Drift {
				row.Verdict = Inconclusive
				drifted++
			}
		}
		if drifted > 0 {
			e.Warnings = append(e.Warnings, fmt.Sprintf("%d of %d metrics moved, but no further than the baseline's own files did "+
				"when they were measured again: the machine drifts", drifted, len(e.Metrics)))
		}
		if blind := e.where(Row.mayBeMuchWorse); len(blind) > 0 && !e.Repeat && e.Powerless == "" {
			e.lacksPower("that drift could hide that %s is %.0f%% worse: make a fresh baseline", someOf(blind), 100*(mustExclude-1))
		}
	}
}

// sample copies, because benchmath sorts what it is given.
func sample(s Summary) *benchmath.Sample {
	return benchmath.NewSample(slices.Clone(s.Samples), &benchmath.DefaultThresholds)
}

// repetitionsFor returns the least n at which samples that do not overlap at
// all are significant. Of the (2n choose n) orders, two look like that.
func repetitionsFor(metrics int) int {
	n := 1
	for orders := 2.0; 2/orders*float64(metrics) > alpha; n++ {
		orders *= float64(2*(2*n+1)) / float64(n+1)
	}
	return n
}
