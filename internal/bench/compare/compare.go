// Package compare judges a run's candidates against its baseline.
package compare

import (
	"errors"
	"fmt"
	"slices"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/format"
)

// Report is a run's baseline and every candidate.
type Report struct {
	Run         string               `json:"run"`
	Runner      string               `json:"runner"`
	Alpha       float64              `json:"alpha"`
	Caveats     []string             `json:"caveats"`
	Fingerprint evidence.Fingerprint `json:"fingerprint"`
	Baseline    Entry                `json:"baseline"`
	Candidates  []Entry              `json:"candidates"`
}

// Entry is one trial. It has rows only if it has a result.
type Entry struct {
	Trial    int             `json:"trial"`
	Label    string          `json:"label"`
	State    evidence.State  `json:"state"`
	Cause    string          `json:"cause,omitempty"`
	Source   evidence.Source `json:"source"`
	Repeat   bool            `json:"repeat,omitempty"` // its files are the baseline's
	Metrics  []Row           `json:"metrics,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
}

// Row is one metric of one trial. The baseline's rows have no Judgement.
type Row struct {
	Name   string           `json:"name"`
	Unit   string           `json:"unit,omitempty"`
	Better format.Direction `json:"better"`
	Summary
	*Judgement
}

// Summary describes a metric's samples.
type Summary struct {
	Median  float64   `json:"median"`
	Min     float64   `json:"min"`
	Max     float64   `json:"max"`
	N       int       `json:"n"`
	Samples []float64 `json:"samples"`
}

func summarize(samples []float64) Summary {
	return Summary{format.Median(samples), slices.Min(samples), slices.Max(samples), len(samples), samples}
}

// Of compares all the trials of a run.
func Of(run *evidence.Run) (Report, error) {
	baseline, err := run.NeedBaseline()
	if err != nil {
		return Report{}, err
	}
	r := Report{
		Run: run.Name, Runner: run.Profile.Where(), Alpha: alpha, Caveats: append([]string{}, baseline.Caveats...),
		Fingerprint: baseline.Fingerprint, Baseline: entry(run, baseline, baseline), Candidates: []Entry{},
	}
	for _, t := range run.Trials {
		if !t.Baseline {
			r.Candidates = append(r.Candidates, entry(run, baseline, t))
		}
	}
	margins := make([]float64, len(baseline.Metrics))
	for i, m := range baseline.Metrics {
		_, margins[i] = run.Spec.Judge(m)
	}
	r.judge(margins)
	return r, nil
}

// entry lists a trial's metrics in the baseline's order.
func entry(run *evidence.Run, baseline, t *evidence.Trial) Entry {
	e := Entry{Trial: t.Number, Label: t.Label, State: t.State, Cause: t.Cause, Source: t.Source}
	e.Repeat = t != baseline && t.Source.Digest == baseline.Source.Digest
	if t.State != evidence.Done {
		return e
	}
	if err := format.Covers(t.Metrics, baseline.Metrics); err != nil {
		e.State, e.Cause = evidence.Failed, err.Error()
		return e
	}
	for _, caveat := range t.Caveats {
		if !slices.Contains(baseline.Caveats, caveat) { // those head the report
			e.Warnings = append(e.Warnings, caveat)
		}
	}
	measured := format.Index(t.Metrics)
	for _, m := range baseline.Metrics {
		better, _ := run.Spec.Judge(m)
		e.Metrics = append(e.Metrics, Row{Name: m.Name, Unit: m.Unit, Better: better, Summary: summarize(measured[m.Name].Samples)})
	}
	return e
}

// Only returns the report with just the given trials among its candidates.
func (r Report) Only(trials []*evidence.Trial) Report {
	r.Candidates = slices.DeleteFunc(slices.Clone(r.Candidates), func(e Entry) bool {
		return !slices.ContainsFunc(trials, func(t *evidence.Trial) bool { return t.Number == e.Trial })
	})
	return r
}

// Gate fails if the latest result under any label has a regression, so that a
// candidate passes once it is mended. It also fails if nothing was compared.
func (r Report) Gate() error {
	var failures []error
	seen := map[string]bool{}
	for _, e := range slices.Backward(r.Candidates) {
		if e.State != evidence.Done || seen[e.Label] {
			continue
		}
		seen[e.Label] = true
		for _, row := range e.Metrics {
			if row.Verdict == Regression {
				failures = append(failures, fmt.Errorf("%s has a regression: %s, %s", e.Label, row.Name, row.Percent()))
			}
		}
	}
	if len(seen) == 0 {
		return fmt.Errorf("no candidate of run %q has a result", r.Run)
	}
	return errors.Join(failures...)
}
