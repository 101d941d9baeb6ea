package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/bench/format"
)

// DefaultTolerance applies to a metric for which no rule gives one.
const DefaultTolerance = 0.03

// Rule says how to judge the metrics that a pattern matches.
type Rule struct {
	Better    format.Direction `toml:"better" json:"better,omitempty"`
	Tolerance *Percentage      `toml:"tolerance" json:"tolerance,omitempty"`
}

// A Standard is what a metric is judged by.
type Standard struct {
	Better    format.Direction
	Assumed   bool    // nothing says which way is better
	Tolerance float64 // as a fraction
}

// StandardFor takes each part from the longest matching pattern that sets it.
func (s Spec) StandardFor(m format.Metric) Standard {
	standard := Standard{Tolerance: DefaultTolerance}
	standard.Better, standard.Assumed = m.Direction()
	shortFirst := func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
	for _, pattern := range slices.SortedFunc(maps.Keys(s.Metrics), shortFirst) {
		if rule := s.Metrics[pattern]; matches(pattern, m.Name) {
			if rule.Better != "" {
				standard.Better, standard.Assumed = rule.Better, false
			}
			if rule.Tolerance != nil {
				standard.Tolerance = rule.Tolerance.Percent / 100
			}
		}
	}
	return standard
}

// Unmatched returns a pattern that matches none of the metrics, if there is one.
func (s Spec) Unmatched(metrics []format.Metric) (pattern string, found bool) {
	for _, pattern := range slices.Sorted(maps.Keys(s.Metrics)) {
		if !slices.ContainsFunc(metrics, func(m format.Metric) bool { return matches(pattern, m.Name) }) {
			return pattern, true
		}
	}
	return "", false
}

// matches is not path.Match, because names hold slashes and brackets that mean
// nothing: * stands for any text, and all else for itself.
func matches(pattern, name string) bool {
	parts := strings.Split(pattern, "*")
	rest, ok := strings.CutPrefix(name, parts[0])
	if len(parts) == 1 {
		return ok && rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, rest, ok = strings.Cut(rest, part)
		}
	}
	return ok && strings.HasSuffix(rest, parts[len(parts)-1])
}
