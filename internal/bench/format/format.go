// Package format reads what benchmark tools write. All of it comes from a
// runner, so none of it is trusted.
package format

import (
	"fmt"
	"math"
	"slices"

	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/printable"
)

// Name identifies a tool's output.
type Name string

// The formats that a spec can name.
const (
	JSON      Name = "json"
	GoBench   Name = "gobench"
	Hyperfine Name = "hyperfine"
	Criterion Name = "criterion"
	Pytest    Name = "pytest-benchmark"
	Google    Name = "google-benchmark"
	Vitest    Name = "vitest"
)

// Names lists them for a message.
const Names = "json, gobench, hyperfine, criterion, pytest-benchmark, google-benchmark and vitest"

// Direction is the way in which a metric improves.
type Direction string

// The directions, as a spec spells them.
const (
	Lower  Direction = "lower"
	Higher Direction = "higher"
)

// Limits on one repetition's result.
const (
	MaxSize    = 8 * bytesize.MiB
	maxMetrics = 2000
	maxName    = 500
)

// Metric is one measured quantity.
type Metric struct {
	Name    string    `json:"name"`
	Unit    string    `json:"unit,omitempty"`
	Better  Direction `json:"better,omitempty"` // if the tool says
	Samples []float64 `json:"samples"`
	// Failed is set if the tool says that any run of it failed.
	Failed bool `json:"failed,omitempty"`
}

func (n Name) parser() func([]byte) ([]Metric, error) {
	return map[Name]func([]byte) ([]Metric, error){
		JSON: parseJSON, GoBench: parseGoBench, Hyperfine: parseHyperfine, Criterion: parseCriterion,
		Pytest: parsePytest, Google: parseGoogle, Vitest: parseVitest,
	}[n]
}

// Known reports whether Parse can read the format.
func (n Name) Known() bool { return n.parser() != nil }

// Parse reads the result of one repetition. Every metric has exactly one sample:
// the timings within one process are correlated, so counting them apart would
// claim more certainty than there is.
func (n Name) Parse(data []byte) ([]Metric, error) {
	if !n.Known() {
		return nil, fmt.Errorf("unknown format %q", n)
	}
	if len(data) > int(MaxSize) {
		return nil, fmt.Errorf("the result is larger than %s", MaxSize)
	}
	metrics, err := n.parser()(data)
	switch {
	case err != nil:
		return nil, err
	case len(metrics) == 0:
		return nil, fmt.Errorf("the result holds no metrics in the %s format", n)
	case len(metrics) > maxMetrics:
		return nil, fmt.Errorf("the result holds more than %d metrics", maxMetrics)
	}
	seen := map[string]bool{}
	for i := range metrics {
		m := &metrics[i]
		if m.Name == "" || len(m.Name)+len(m.Unit) > maxName {
			return nil, fmt.Errorf("metric %.40q must have a name of 1 to %d bytes", m.Name, maxName)
		}
		m.Name, m.Unit = printable.Line(m.Name), printable.Line(m.Unit)
		if seen[m.Name] {
			return nil, fmt.Errorf("two metrics are named %q", m.Name)
		}
		seen[m.Name] = true
		if len(m.Samples) == 0 {
			return nil, fmt.Errorf("metric %q has no value", m.Name)
		}
		if slices.ContainsFunc(m.Samples, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }) {
			return nil, notFinite(m.Name)
		}
		m.Samples = []float64{Median(m.Samples)}
	}
	return metrics, nil
}

func notFinite(name string) error { return fmt.Errorf("metric %.100q is not a finite number", name) }

// Median returns the middle of one or more values.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	// Halving first cannot overflow.
	return sorted[(len(sorted)-1)/2]/2 + sorted[len(sorted)/2]/2
}

// Extend appends one more repetition's samples to those of earlier ones. Every
// repetition must measure the same things.
func Extend(earlier, next []Metric) ([]Metric, error) {
	if earlier == nil {
		return next, nil
	}
	if err := Covers(next, earlier); err != nil {
		return nil, err
	}
	if err := Covers(earlier, next); err != nil {
		return nil, fmt.Errorf("%w from the repetitions before", err)
	}
	added := Index(next)
	for i, m := range earlier {
		earlier[i].Samples = append(m.Samples, added[m.Name].Samples...)
		earlier[i].Failed = m.Failed || added[m.Name].Failed
	}
	return earlier, nil
}

// Covers fails unless have holds every metric of want, in the same unit.
func Covers(have, want []Metric) error {
	index := Index(have)
	for _, m := range want {
		if found, ok := index[m.Name]; !ok {
			return fmt.Errorf("metric %q is missing", m.Name)
		} else if found.Unit != m.Unit {
			return fmt.Errorf("metric %q changed its unit from %q to %q", m.Name, m.Unit, found.Unit)
		}
	}
	return nil
}

// StillWork fails if a metric has failed that did not before.
func StillWork(now, before []Metric) error {
	index := Index(before)
	for _, m := range now {
		if was, ok := index[m.Name]; m.Failed && ok && !was.Failed {
			return fmt.Errorf("the tool reports that %q failed, which it does not in the baseline", m.Name)
		}
	}
	return nil
}

// Index returns the metrics by name.
func Index(metrics []Metric) map[string]Metric {
	index := make(map[string]Metric, len(metrics))
	for _, m := range metrics {
		index[m.Name] = m
	}
	return index
}
