package compare

import (
	"errors"
	"fmt"
	"slices"

	"github.com/paddock/paddock/internal/bench/evidence"
)

// latest returns the last trial under each label, newest first.
func (r Report) latest() (entries []Entry) {
	for _, e := range slices.Backward(r.Candidates) {
		if !slices.ContainsFunc(entries, func(later Entry) bool { return later.Label == e.Label }) {
			entries = append(entries, e)
		}
	}
	return entries
}

// Gate fails unless the latest trial under each label has a result, no regression, and
// the power to have shown one. So a candidate passes once it is mended.
func (r Report) Gate() error {
	var failures []error
	if !slices.ContainsFunc(r.Candidates, func(e Entry) bool { return e.State == evidence.Done }) {
		failures = append(failures, fmt.Errorf("no candidate of run %q has a result", r.Run))
	}
	for _, e := range r.latest() {
		failures = append(failures, e.objections()...)
	}
	return errors.Join(failures...)
}

func (e Entry) objections() (all []error) {
	if e.State != evidence.Done {
		return []error{fmt.Errorf("the latest trial of %s has no result: it is %s", e.Label, e.State)}
	}
	const mostNamed = 10
	regressions := e.with(Regression)
	for _, row := range regressions[:min(len(regressions), mostNamed)] {
		all = append(all, fmt.Errorf("%s has a regression: %s, %s", e.Label, row.Name, row.Percent()))
	}
	if more := len(regressions) - mostNamed; more > 0 {
		all = append(all, fmt.Errorf("%s has %d more", e.Label, more))
	}
	if e.Powerless != "" {
		all = append(all, fmt.Errorf("%s could have a regression that did not show: %s", e.Label, e.Powerless))
	}
	return all
}
