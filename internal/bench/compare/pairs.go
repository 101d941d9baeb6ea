package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/aclements/go-moremath/stats"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/format"
	"github.com/paddock/paddock/internal/bench/spec"
)

// Pairs are judged by the sign test. The order within each is random, so if the code is
// the same, each side wins half of them, however the machine's speed comes and goes.
// That assumes nothing of the noise, and a stall counts no more than any other pair.

const mostLooks = 3

// Looks returns the numbers of pairs after which a trial is judged: the spec's
// repetitions, then enough for a clear change to show, and then the most.
func Looks(s spec.Spec, metrics int) []int {
	most := s.MostPairs()
	if most < pairsFor(1) {
		return []int{s.Repetitions} // more would show nothing either
	}
	return slices.Compact([]int{s.Repetitions, min(most, max(2*s.Repetitions, pairsFor(mostLooks*metrics))), most})
}

// pairsFor returns the least number that is significant, among so many tests, if one side wins them all.
func pairsFor(tests int) int { return int(math.Ceil(math.Log2(2 * float64(max(tests, 1)) / alpha))) }

// Undecided counts the metrics that further pairs of a trial could settle.
func Undecided(run *evidence.Run, t *evidence.Trial) int {
	soFar := *t
	soFar.State = evidence.Done
	return len(entry(run, run.Baseline(), &soFar).undecided())
}

func (e Entry) undecided() []Row {
	return e.where(func(r Row) bool { return r.P > alpha && r.size() > r.Tolerance || r.mayBeMuchWorse() })
}

func (e *Entry) judgePairs(looks []int, frozen []format.Metric) {
	var family []Row
	for m, row := range e.Metrics {
		var changes []float64
		var up, down int
		for i, sample := range row.Samples {
			changes = append(changes, change(row.Baseline.Samples[i], sample))
			if changes[i] > 0 {
				up++
			} else if changes[i] < 0 {
				down++
			}
		}
		leftOut := -1
		for atMost(leftOut+1, row.N) <= alpha/2 {
			leftOut++
		}
		row.estimate(changes, leftOut)
		if row.P = min(1, 2*atMost(min(up, down), up+down)); up+down > 0 {
			family = append(family, row)
		}
		row.Drift = drift(summarize(frozen[m].Samples), row.Baseline)
	}
	correct(family, len(looks))
	for _, row := range e.Metrics {
		row.decide()
	}
	if e.Repeat { // the two differ only in their folders and caches
		e.warnOf(Row.Changed, "differed between two copies of the same files, so the cause is not the code")
		for _, row := range e.where(Row.Changed) {
			row.Verdict = Inconclusive
		}
	}
	if drifted := e.where(func(r Row) bool { return r.Drift > r.Tolerance }); len(drifted) > 0 {
		most := slices.MaxFunc(drifted, func(a, b Row) int { return cmp.Compare(a.Drift, b.Drift) })
		e.Warnings = append(e.Warnings, fmt.Sprintf("the machine has drifted: the baseline's own %s is up to %s from its frozen record; the pairs are not affected",
			someOf(drifted), strings.TrimPrefix(percent(most.Drift), "+")))
	}
	e.checkPower(looks, len(family))
}

// checkPower says why the pairs could have missed a regression, if they could. So many metrics vary.
func (e *Entry) checkPower(looks []int, varying int) {
	// These would count as regressions for a test that had looked once, and only for the worse.
	suspect := e.where(func(r Row) bool {
		return r.Verdict == Inconclusive && !e.Repeat && r.worse() && r.size() > r.Tolerance && r.P <= alpha*2*float64(len(looks))
	})
	const remedy = "use a quieter machine, or make a baseline with a higher max_repetitions"
	n, most := e.Metrics[0].N, slices.Max(looks)
	switch blind, needed := e.where(Row.mayBeMuchWorse), pairsFor(len(looks)*varying); {
	case most < needed:
		e.lacksPower("no difference can show in %s: comparing %s needs max_repetitions = %d or more, in a fresh baseline",
			count(most, "pair"), count(max(1, varying), "metric"), pairsFor(mostLooks*max(1, varying)))
	case n < most && len(e.undecided()) > 0:
		e.lacksPower("it ended after %s, with %s undecided: try it again", count(n, "pair"), someOf(e.undecided()))
	case len(blind) > 0:
		e.lacksPower("after %s, noise could hide that %s is %.0f%% worse: %s", count(n, "pair"), someOf(blind), 100*(mustExclude-1), remedy)
	case len(suspect) > 0:
		e.lacksPower("after %s, %s looks worse, but is not shown to be: %s", count(n, "pair"), someOf(suspect), remedy)
	}
}

// checkSeparate looks for a setup that installs outside its own folder, after which both
// sides run the candidate. The sign is a baseline that matched its record until that setup.
func (e *Entry) checkSeparate(before []format.Metric) {
	const margin = 1.25
	was := format.Index(before)
	spoilt := e.where(func(r Row) bool {
		switch samples := was[r.Name].Samples; {
		case len(samples) == 0 || r.Drift <= r.Tolerance || r.Verdict == Regression:
			return false
		case r.Better == format.Higher:
			return r.Baseline.Max*margin < samples[0]
		default:
			return r.Baseline.Min > samples[0]*margin
		}
	})
	if len(spoilt) > 0 {
		e.lacksPower("the baseline's own %s became worse with the candidate's setup, so both sides may have run the candidate: "+
			"setup must install only into its own folder or $PADDOCK_CACHE", someOf(spoilt))
	}
}

// atMost is the chance that one side wins no more than k of n pairs.
func atMost(k, n int) float64 { return stats.BinomialDist{N: n, P: 0.5}.CDF(float64(k)) }

// drift compares the repetitions that both have, whose seeds are the same. It is zero
// while their ranges overlap.
func drift(frozen, now Summary) float64 {
	now = summarize(now.Samples[:min(now.N, frozen.N)])
	if now.Min <= frozen.Max && frozen.Min <= now.Max {
		return 0
	}
	return math.Abs(change(frozen.Median, now.Median))
}
