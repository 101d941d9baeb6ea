package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/paddock/paddock/internal/bench/format"
)

// alpha bounds the chance that noise makes any metric of one candidate differ.
const alpha = 0.05

// mustExclude is the slowdown that each metric's interval has to rule out, for the gate to pass.
const mustExclude = 1.5

// Verdict is what the samples show.
type Verdict string

// The verdicts.
const (
	Improvement  Verdict = "improvement"
	Regression   Verdict = "regression"
	Tolerated    Verdict = "within tolerance" // there is a change, too small to matter
	Inconclusive Verdict = "inconclusive"     // none is shown
)

// Judgement compares a candidate's metric with the baseline's.
type Judgement struct {
	// Baseline has the samples that it was compared with: its pairs, or else the frozen ones.
	Baseline Summary  `json:"baseline"`
	Change   *float64 `json:"change"` // as a fraction; null if the baseline is zero
	// Interval has the change with 95% confidence. It is missing if there are too few samples.
	Interval  *Interval `json:"interval,omitempty"`
	P         float64   `json:"p"` // corrected for the number of metrics, and of looks
	Tolerance float64   `json:"tolerance"`
	// Drift is how far the baseline's own files have moved since they were frozen.
	Drift   float64 `json:"drift,omitempty"`
	Verdict Verdict `json:"verdict"`
}

// Interval is a range of changes, as fractions.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// unbounded stands for a change from zero, since JSON has no infinity.
const unbounded = math.MaxFloat64

func change(was, is float64) float64 {
	if was == is {
		return 0
	}
	return max(-unbounded, min(unbounded, (is-was)/math.Abs(was)))
}

// estimate takes the median of the changes, and for the interval leaves out so many at each end.
func (j *Judgement) estimate(changes []float64, leftOut int) {
	slices.Sort(changes)
	if median := format.Median(changes); math.Abs(median) < unbounded/4 {
		j.Change = &median
	}
	if leftOut >= 0 {
		j.Interval = &Interval{changes[leftOut], changes[len(changes)-1-leftOut]}
	}
}

func (j *Judgement) size() float64 {
	if j.Change == nil {
		return unbounded
	}
	return math.Abs(*j.Change)
}

// correct applies Holm's correction to the metrics that vary. One that never does, as
// counts of allocations seldom do, cannot raise a false alarm.
func correct(family []Row, looks int) {
	slices.SortFunc(family, func(a, b Row) int { return cmp.Compare(a.P, b.P) })
	floor := 0.0
	for rank, row := range family {
		floor = max(floor, min(1, row.P*float64(looks*(len(family)-rank))))
		row.P = floor
	}
}

func (r Row) worse() bool {
	rose := r.Median > r.Baseline.Median
	if r.Change != nil {
		rose = *r.Change > 0
	}
	return rose != (r.Better == format.Higher)
}

func (r Row) decide() {
	switch {
	case r.P > alpha:
		r.Verdict = Inconclusive
	case r.size() <= r.Tolerance:
		r.Verdict = Tolerated
	case r.worse():
		r.Verdict = Regression
	case r.Failed:
		r.Verdict = Inconclusive
	default:
		r.Verdict = Improvement
	}
}

// mayBeMuchWorse reports whether nothing is shown of the metric, not even that it is
// short of mustExclude.
func (r Row) mayBeMuchWorse() bool {
	switch {
	case r.Verdict == Regression:
		return false
	case r.Interval == nil:
		return true
	case r.Better == format.Higher:
		return r.Interval.Low < -max(1-1/mustExclude, r.Tolerance)
	case r.Baseline.Min == 0 && r.Max <= r.Baseline.Max: // a count that flickers, on both sides
		return false
	}
	return r.Interval.High > max(mustExclude-1, r.Tolerance)
}

func (e *Entry) lacksPower(format string, args ...any) {
	e.Powerless = fmt.Sprintf(format, args...)
	e.Warnings = append(e.Warnings, e.Powerless)
}

// with returns the rows that have a verdict, the largest change first.
func (e Entry) with(verdicts ...Verdict) []Row {
	rows := e.where(func(r Row) bool { return r.Judgement != nil && slices.Contains(verdicts, r.Verdict) })
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(b.size(), a.size()) })
	return rows
}
