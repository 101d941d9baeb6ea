// Package compare judges a run's candidates against its baseline.
package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
	Paired   bool            `json:"paired,omitempty"` // it was measured in turns with the baseline
	Metrics  []Row           `json:"metrics,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	// Powerless says why the trial could have missed a regression, if it could.
	Powerless string `json:"powerless,omitempty"`
}

// Row is one metric of one trial. The baseline's rows have no Judgement.
type Row struct {
	Name    string           `json:"name"`
	Unit    string           `json:"unit,omitempty"`
	Better  format.Direction `json:"better"`
	Assumed bool             `json:"assumed,omitempty"` // nothing says which way is better
	Failed  bool             `json:"failed,omitempty"`  // as its tool reports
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
	if units := r.Baseline.assumedUnits(); len(units) > 0 {
		r.Caveats = append(r.Caveats, fmt.Sprintf("lower is assumed to be better for the unit %.200s; `better` in the spec says otherwise", strings.Join(units, ", ")))
	}
	for _, t := range run.Trials {
		if !t.Baseline {
			r.Candidates = append(r.Candidates, entry(run, baseline, t))
		}
	}
	r.allowForDrift()
	return r, nil
}

func (e Entry) assumedUnits() (units []string) {
	for _, row := range e.Metrics {
		if quoted := fmt.Sprintf("%q", row.Unit); row.Assumed && !slices.Contains(units, quoted) {
			units = append(units, quoted)
		}
	}
	return units
}

// entry lists a trial's metrics in the baseline's order, and judges a candidate's.
func entry(run *evidence.Run, baseline, t *evidence.Trial) Entry {
	e := Entry{Trial: t.Number, Label: t.Label, State: t.State, Cause: t.Cause, Source: t.Source, Paired: t.Pairs != nil}
	e.Repeat = t != baseline && t.Source.Digest == baseline.Source.Digest
	if t.State != evidence.Done {
		return e
	}
	beside := baseline.Metrics
	if e.Paired {
		beside = t.Pairs.Metrics
	}
	if err := cmp.Or(format.Covers(t.Metrics, baseline.Metrics), format.Covers(beside, baseline.Metrics)); err != nil {
		e.State, e.Cause = evidence.Failed, err.Error()
		return e
	}
	for _, caveat := range t.Caveats {
		if !slices.Contains(baseline.Caveats, caveat) { // those head the report
			e.Warnings = append(e.Warnings, caveat)
		}
	}
	own, other := format.Index(t.Metrics), format.Index(beside)
	for _, m := range baseline.Metrics {
		standard := run.Spec.StandardFor(m)
		row := Row{Name: m.Name, Unit: m.Unit, Better: standard.Better, Assumed: standard.Assumed, Failed: own[m.Name].Failed, Summary: summarize(own[m.Name].Samples)}
		if t != baseline {
			row.Judgement = &Judgement{Baseline: summarize(other[m.Name].Samples), Tolerance: standard.Tolerance}
		}
		e.Metrics = append(e.Metrics, row)
	}
	e.warnOf(func(r Row) bool { return r.Failed }, "failed, as the tool reports, and cannot improve")
	switch {
	case e.Paired:
		e.judgePairs(t.Pairs.Looks, baseline.Metrics)
		e.checkSeparate(t.Pairs.Before)
	case t != baseline:
		e.judgeApart()
	}
	return e
}

// where returns the rows that satisfy is.
func (e Entry) where(is func(Row) bool) []Row {
	return slices.DeleteFunc(slices.Clone(e.Metrics), func(r Row) bool { return !is(r) })
}

func (e *Entry) warnOf(is func(Row) bool, what string) {
	if rows := e.where(is); len(rows) > 0 {
		e.Warnings = append(e.Warnings, someOf(rows)+" "+what)
	}
}

// Only returns the report with just the given trials among its candidates.
func (r Report) Only(trials []*evidence.Trial) Report {
	r.Candidates = slices.DeleteFunc(slices.Clone(r.Candidates), func(e Entry) bool {
		return !slices.ContainsFunc(trials, func(t *evidence.Trial) bool { return t.Number == e.Trial })
	})
	return r
}
