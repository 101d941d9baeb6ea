//go:build manual

package bench_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/paddock/paddock/internal/bench/compare"
)

var tries = flag.Int("tries", 40, "candidates to measure")

// tryExample measures candidates of the worked example, by the wall clock and with the
// usual tolerance, and returns how many satisfy is.
func tryExample(t *testing.T, edit string, is func(compare.Entry) bool) (count int) {
	p := example(t)
	p.Sh(t, `sed -i 's/process_time/perf_counter/; s/repeat=5/repeat=1/' measure.py; sed -i '/^.metrics/,$d' paddock-bench.toml`)
	p.Bench(t, "baseline", "demo", "--profile", "local", "--ref", ".").Want(t, 0)
	p.Sh(t, edit)
	for range *tries {
		p.Bench(t, "try", "demo", ".").Want(t, 0)
	}
	pairs, powerless := 0, 0
	for _, e := range p.Compare(t, "demo").Candidates {
		if pairs += e.Metrics[0].N; is(e) {
			count++
		}
		if e.Powerless != "" {
			powerless++
		}
	}
	t.Logf("%d of %d, with %d pairs on average; %d lacked power; the load is %s", count, *tries, pairs / *tries, powerless, p.Sh(t, "cat /proc/loadavg"))
	return count
}

// Run this one on a machine that is busy.
func TestFalseAlarmsOnThisMachine(t *testing.T) {
	if tryExample(t, "echo '#' >>words.py", func(e compare.Entry) bool { return slices.ContainsFunc(e.Metrics, compare.Row.Changed) }) > *tries/20 {
		t.Error("a comment counts as a change too often")
	}
}

// And this one on a machine that is quiet.
func TestATenthIsFoundOnThisMachine(t *testing.T) {
	const slower = `cat >>words.py <<'END'
import time
def distinct(words, before=distinct):
    began = time.perf_counter()
    result = before(words)
    end = began + 1.1 * (time.perf_counter() - began)
    while time.perf_counter() < end: pass
    return result
END`
	if tryExample(t, slower, func(e compare.Entry) bool { return e.Metrics[0].Verdict == compare.Regression }) < *tries*9/10 {
		t.Error("it is found too seldom")
	}
}
