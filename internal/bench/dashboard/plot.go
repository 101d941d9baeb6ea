package dashboard

import (
	"math"

	"github.com/paddock/paddock/internal/bench/compare"
)

// axis places values along a plot that several trials share.
type axis struct{ low, high float64 }

func (a *axis) include(low, high float64) { a.low, a.high = min(a.low, low), max(a.high, high) }

// at returns a percentage of the width, leaving a margin for dots and labels.
func (a axis) at(value float64) float64 {
	share := (value/2 - a.low/2) / (a.high/2 - a.low/2)
	if math.IsNaN(share) {
		return 50
	}
	return 6 + 88*min(1, max(0, share))
}

// ticks returns up to five values that are round when counted in a unit.
func (a axis) ticks(unit float64) []float64 {
	rough := a.high/5 - a.low/5
	if rough <= math.Abs(a.high)*1e-9 {
		return []float64{a.low}
	}
	step := unit * math.Pow(10, math.Floor(math.Log10(rough/unit)))
	for _, factor := range []float64{2, 2.5, 2} { // 1, 2, 5, 10
		if step < rough {
			step *= factor
		}
	}
	var ticks []float64
	for n := math.Ceil(a.low / step); n*step <= a.high && len(ticks) < 5; n++ {
		ticks = append(ticks, n*step)
	}
	return ticks
}

// metric draws every trial's samples of one metric on one axis.
func (p *page) metric(report compare.Report, m int) {
	base := report.Baseline.Metrics[m]
	entries := []compare.Entry{report.Baseline}
	scale, band := axis{base.Min, base.Max}, 0.0
	for _, e := range report.Candidates {
		if e.Metrics != nil {
			row := e.Metrics[m]
			entries, band = append(entries, e), math.Abs(base.Median)*row.Tolerance
			scale.include(min(row.Min, row.Baseline.Min), max(row.Max, row.Baseline.Max))
		}
	}
	scale.include(max(base.Median-band, -math.MaxFloat64), min(base.Median+band, math.MaxFloat64))
	ticks := scale.ticks(base.Prefix())

	p.add(`<section class="card metric"><h3>%s <small>%s is %s</small></h3><table>`, base.Name, base.Better,
		map[bool]string{false: "better", true: "assumed to be better"}[base.Assumed])
	for _, e := range entries {
		row := e.Metrics[m]
		centre := base.Median
		if e.Paired {
			centre = row.Baseline.Median
		}
		bandFrom, bandTo := scale.at(centre-band), scale.at(centre+band)
		p.add(`<tr class="%s"><th scope="row">%s <small>#%d</small></th><td class="plot">`, tone(row), e.Label, e.Trial)
		p.add(`<svg role="img" aria-label="%d samples, from %s">`, row.N, row.Range())
		for _, tick := range ticks {
			p.add(`<line class="grid" x1="%.2f%%" x2="%.2[1]f%%" y2="100%%"/>`, scale.at(tick))
		}
		p.add(`<rect class="band" x="%.2f%%" width="%.2f%%" height="100%%"/>`, bandFrom, bandTo-bandFrom)
		p.add(`<line class="range" x1="%.2f%%" x2="%.2f%%" y1="50%%" y2="50%%"/>`, scale.at(row.Min), scale.at(row.Max))
		for i, sample := range row.Samples {
			// From top to bottom in the order of measuring, so that equal samples all show.
			y, radius := 16+68*(float64(i)+0.5)/float64(row.N), min(3.5, 1.5+12/float64(row.N))
			if e.Paired {
				was := row.Baseline.Samples[i]
				p.add(`<line class="pair" x1="%.2f%%" x2="%.2f%%" y1="%.1f%%" y2="%.1[3]f%%"/>`, scale.at(was), scale.at(sample), y)
				p.add(`<ellipse cx="%.2f%%" cy="%.1f%%" rx="%.1f"><title>its baseline: %s</title></ellipse>`, scale.at(was), y, radius, row.Show(was))
			}
			p.add(`<circle cx="%.2f%%" cy="%.1f%%" r="%.1f"><title>repetition %d: %s</title></circle>`, scale.at(sample), y, radius, i+1, row.Show(sample))
		}
		p.add(`<line class="median" x1="%.2f%%" x2="%.2[1]f%%" y1="16%%" y2="84%%"/></svg></td>`, scale.at(row.Median))
		p.add(`<td class="figure"><b>%s</b><small>%s, n=%d</small></td>`, row.Show(row.Median), row.Range(), row.N)
		if row.Judgement == nil {
			p.add(`<td class="change"></td><td class="verdict"></td></tr>`)
			continue
		}
		p.add(`<td class="change"><b>%s</b><small>%s</small></td><td class="verdict">`, row.Percent(), row.Bounds())
		p.badge(string(row.Verdict), string(row.Verdict))
		p.add(`<small>p %s</small></td></tr>`, row.Significance())
	}
	p.add(`<tr class="axis"><td></td><td class="plot"><svg aria-hidden="true">`)
	for _, tick := range ticks {
		number, _ := base.Tick(tick)
		p.add(`<text x="%.2f%%" y="16">%s</text>`, scale.at(tick), number)
	}
	_, unit := base.Tick(base.Median)
	p.add(`</svg></td><td class="unit" colspan="3"><small>%s</small></td></tr></table></section>`, unit)
}

func tone(row compare.Row) string {
	switch {
	case row.Judgement == nil:
		return "baseline"
	case row.Verdict == compare.Improvement || row.Verdict == compare.Regression:
		return string(row.Verdict)
	}
	return "level"
}
