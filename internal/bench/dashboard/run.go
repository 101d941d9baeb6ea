package dashboard

import (
	"fmt"
	"strings"

	"github.com/paddock/paddock/internal/bench/compare"
	"github.com/paddock/paddock/internal/bench/evidence"
)

const timeLayout = "2 Jan 2006, 15:04 MST"

func (p *page) nav(project string, runs []*evidence.Run, current *evidence.Run) {
	p.within("nav", "", func() {
		p.add(`<p class="project">%s<small>Paddock benchmarks</small></p>`, project)
		for _, run := range runs {
			p.add(`<a href="#run_%s" aria-current="%s">%s<small>%s · %s</small></a>`, run.Name, run == current, run.Name,
				run.Profile.Runner, run.Created.Format("2 Jan 2006"))
		}
	})
}

func (p *page) run(run *evidence.Run) {
	p.add(`<h1>%s</h1><p class="lead">On %s. Frozen %s.</p>`, run.Name, run.Profile.Where(), run.Created.Format(timeLayout))
	report, err := compare.Of(run)
	if err != nil {
		p.add(`<p class="notice failed">There is nothing to compare: %s.</p>`, err)
	} else {
		for _, caveat := range report.Caveats {
			p.add(`<p class="notice"><b>Caution:</b> %s.</p>`, caveat)
		}
		p.candidates(report)
		p.metrics(report)
		p.add(`<p class="hint">%s</p>`, compare.Method)
	}
	p.within("div", "columns", func() {
		p.within("section", "", func() {
			p.add(`<h2>Fingerprint</h2>`)
			p.within("div", "card padded", func() { p.fingerprint(report.Fingerprint) })
		})
		p.within("section", "", func() {
			p.add(`<h2>Frozen settings</h2>`)
			p.within("div", "card padded", func() { p.settings(run) })
		})
	})
	p.add(`<h2>Trials</h2>`)
	for _, trial := range run.Trials {
		p.trial(run, trial)
	}
}

// mostUnfolded is the number of metrics up to which all are shown at once.
const mostUnfolded = 12

// metrics puts regressions first. In a long list it folds away the metrics that no candidate has changed.
func (p *page) metrics(report compare.Report) {
	p.add(`<h2>Metrics</h2><p class="hint">A dot is a sample, the line their range, the bar their median. ` +
		`A thread joins it to the ring of its pair: the baseline, measured in turn with it. The band is the tolerance around the baseline.</p>`)
	groups := map[compare.Verdict][]int{}
	for m := range report.Baseline.Metrics {
		worst := compare.Inconclusive
		for _, e := range report.Candidates {
			if e.Metrics != nil && e.Metrics[m].Changed() && worst != compare.Regression {
				worst = e.Metrics[m].Verdict
			}
		}
		groups[worst] = append(groups[worst], m)
	}
	for _, m := range append(groups[compare.Regression], groups[compare.Improvement]...) {
		p.metric(report, m)
	}
	if rest := groups[compare.Inconclusive]; len(report.Baseline.Metrics) > mostUnfolded && len(rest) > 0 {
		p.add(`<details class="rest"><summary><span>%d with no change shown</span></summary>`, len(rest))
		defer p.add(`</details>`)
	}
	for _, m := range groups[compare.Inconclusive] {
		p.metric(report, m)
	}
}

func (p *page) candidates(report compare.Report) {
	p.add(`<h2>Candidates</h2>`)
	if len(report.Candidates) == 0 {
		p.add(`<p class="hint">None yet. Add one with <code>paddock bench try %s REF</code>.</p>`, report.Run)
		return
	}
	p.add(`<div class="card"><table class="candidates"><tr><th>Candidate</th><th>Source</th><th>Against the baseline, %s</th></tr>`,
		report.Baseline.Source.Revision())
	for _, e := range report.Candidates {
		p.add(`<tr><td><a href="#trial_%s_%d">%s</a> <small>#%d</small></td><td><code>%s</code></td><td>`,
			report.Run, e.Trial, e.Label, e.Trial, e.Source.Revision())
		if e.State != evidence.Done {
			p.badge(string(e.State), string(e.State))
			p.add(`<small class="why">%s</small>`, e.Cause)
		}
		counts := map[compare.Verdict]int{}
		for _, row := range e.Metrics {
			counts[row.Verdict]++
		}
		for _, verdict := range []compare.Verdict{compare.Regression, compare.Improvement, compare.Tolerated, compare.Inconclusive} {
			text := fmt.Sprintf("%d %s", counts[verdict], verdict)
			if counts[verdict] > 1 && (verdict == compare.Regression || verdict == compare.Improvement) {
				text += "s"
			}
			if counts[verdict] > 0 {
				p.badge(string(verdict), text)
			}
		}
		if e.Repeat {
			p.add(`<small>the same files as the baseline</small>`)
		}
		for _, warning := range e.Warnings {
			p.add(`<small class="why">%s</small>`, warning)
		}
		p.add(`</td></tr>`)
	}
	p.add(`</table></div>`)
}

func (p *page) fingerprint(f evidence.Fingerprint) {
	if len(f) == 0 {
		p.add(`<p class="hint">None was taken.</p>`)
	}
	var pairs []string
	for _, fact := range f {
		pairs = append(pairs, fact.Field, fact.Value)
	}
	p.facts(pairs...)
}

func (p *page) settings(run *evidence.Run) {
	commands := func(list ...[]string) string {
		var lines []string
		for _, args := range list {
			lines = append(lines, strings.Join(args, " "))
		}
		return strings.Join(lines, "\n")
	}
	s := run.Spec
	p.facts("profile", run.Profile.Name, "setup", commands(s.Setup...), "checks", commands(s.Checks...), "run", commands(s.Run),
		"format", string(s.Format), "folder", run.Folder, "repetitions", fmt.Sprintf("%d, and up to %d pairs", s.Repetitions, s.MostPairs()), "timeout", s.Timeout.String(),
		"frozen", strings.Join(s.Frozen, "\n"), "inputs", strings.Join(s.Inputs, "\n"), "env", strings.Join(s.Env, ", "),
		"seeds", strings.Trim(fmt.Sprint(run.Seeds), "[]"))
}
