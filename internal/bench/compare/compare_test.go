package compare

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/format"
	"github.com/paddock/paddock/internal/bench/spec"
)

// trial has a metric for each list of samples. Trials with one label have the same files.
func trial(label string, samples ...[]float64) *evidence.Trial {
	t := &evidence.Trial{Label: label, Baseline: label == "baseline", State: evidence.Done, Source: evidence.Source{Digest: label}}
	for i, s := range samples {
		t.Metrics = append(t.Metrics, format.Metric{Name: fmt.Sprint("m", i), Samples: s})
	}
	return t
}

// repeat is the baseline's files, measured as a candidate.
func repeat(samples ...[]float64) *evidence.Trial {
	t := trial("baseline", samples...)
	t.Label, t.Baseline = "again", false
	return t
}

func judged(t testing.TB, rule spec.Rule, trials ...*evidence.Trial) Report {
	report, err := Of(&evidence.Run{Name: "r", Spec: spec.Spec{Metrics: map[string]spec.Rule{"*": rule}}, Trials: trials})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// from returns six samples that lie just above a value.
func from(v float64) []float64 { return []float64{v, v + .1, v + .2, v + .3, v + .4, v + .5} }

func always(v float64) []float64 { return []float64{v, v, v, v, v, v} }

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		rule    spec.Rule
		was, is []float64
		want    Verdict
	}{
		"slower":             {spec.Rule{}, from(100), from(110), Regression},
		"faster":             {spec.Rule{}, from(100), from(90), Improvement},
		"higher is better":   {spec.Rule{Better: format.Higher}, from(100), from(90), Regression},
		"negative":           {spec.Rule{}, from(-100), from(-90), Regression},
		"small":              {spec.Rule{}, from(100), from(102), Tolerated},
		"small, but matters": {spec.Rule{Tolerance: &spec.Percentage{}}, from(100), from(102), Regression},
		"overlapping":        {spec.Rule{}, []float64{1, 3, 5, 7, 9, 11}, []float64{2, 4, 6, 8, 10, 12}, Inconclusive},
		"one outlier":        {spec.Rule{}, from(100), append(from(100)[:5], 1e6), Inconclusive},
		"too few":            {spec.Rule{}, from(100)[:3], from(900)[:3], Inconclusive},
		"a count stays":      {spec.Rule{}, always(3), always(3), Inconclusive},
		"a count grows":      {spec.Rule{}, always(3), always(4), Regression},
		"from zero":          {spec.Rule{}, always(0), always(1), Regression},
		"enormous":           {spec.Rule{}, always(-math.MaxFloat64), always(math.MaxFloat64), Regression},
	} {
		report := judged(t, c.rule, trial("baseline", c.was), trial("new", c.is))
		if got := report.Candidates[0].Metrics[0].Verdict; got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
		if _, err := json.Marshal(report); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPIsCorrectedForTheMetricsThatVary(t *testing.T) {
	// Two of the 924 orders of twelve samples keep the sixes wholly apart.
	for varying, want := range map[int]float64{1: 2.0 / 924, 10: 20.0 / 924, 30: 60.0 / 924} {
		was, is := [][]float64{from(100), always(7)}, [][]float64{from(200), always(7)}
		for range varying - 1 {
			was, is = append(was, from(5)), append(is, from(5))
		}
		e := judged(t, spec.Rule{}, trial("baseline", was...), trial("new", is...)).Candidates[0]
		if got := e.Metrics[0].P; math.Abs(got-want) > 1e-9 {
			t.Errorf("%d metrics: p is %v, want %v", varying, got, want)
		}
		if warned := strings.Contains(fmt.Sprint(e.Warnings), "needs repetitions = 7"); warned != (want > alpha) {
			t.Errorf("%d metrics: the warnings are %q", varying, e.Warnings)
		}
	}
}

func TestARepeatOfTheBaselineMeasuresDrift(t *testing.T) {
	report := judged(t, spec.Rule{}, trial("baseline", from(100)), trial("a", from(110)), trial("b", from(150)), repeat(from(120)))
	for i, want := range []Verdict{Inconclusive, Regression, Inconclusive} {
		if e := report.Candidates[i]; e.Metrics[0].Verdict != want || strings.Contains(fmt.Sprint(e.Warnings), "drifts") != (want == Inconclusive) {
			t.Errorf("%s: %s with %q, want %s", e.Label, e.Metrics[0].Verdict, e.Warnings, want)
		}
	}
}

func TestEachCaveatIsShownOnce(t *testing.T) {
	base, candidate := trial("baseline", from(1)), trial("new", from(1))
	base.Caveats, candidate.Caveats = []string{"emulated"}, []string{"emulated", "busy"}
	var text strings.Builder
	judged(t, spec.Rule{}, base, candidate).WriteText(&text)
	if strings.Count(text.String(), "emulated") != 1 || strings.Count(text.String(), "busy") != 1 {
		t.Error(&text)
	}
}

func TestTheGateGoesByEachLabelsLatestResult(t *testing.T) {
	base, slow, mended := trial("baseline", from(100)), trial("a", from(200)), trial("a", from(100))
	failed := &evidence.Trial{Label: "a", State: evidence.Failed}
	for name, c := range map[string]struct {
		trials []*evidence.Trial
		passes bool
	}{
		"nothing":             {nil, false},
		"mended":              {[]*evidence.Trial{slow, mended}, true},
		"broken again":        {[]*evidence.Trial{mended, slow}, false},
		"hidden by a fail":    {[]*evidence.Trial{slow, failed}, false},
		"passed, then failed": {[]*evidence.Trial{mended, failed}, false},
		"failed, then mended": {[]*evidence.Trial{failed, mended}, true},
		"another label":       {[]*evidence.Trial{slow, trial("b", from(100))}, false},
	} {
		if err := judged(t, spec.Rule{}, append([]*evidence.Trial{base}, c.trials...)...).Gate(); (err == nil) != c.passes {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestARunnersTextStaysText(t *testing.T) {
	const text = "<img src=x> | ![a](b)\x1b[2J\t\n# `c`"
	base, failed := trial("baseline", from(1)), &evidence.Trial{Label: text, State: evidence.Failed, Cause: text}
	base.Metrics[0].Name, base.Metrics[0].Unit, base.Fingerprint = text, text, evidence.Fingerprint{{Field: "cpu", Value: text}}
	report := judged(t, spec.Rule{}, base, failed)
	var terminal, markdown strings.Builder
	report.WriteText(&terminal)
	report.WriteMarkdown(&markdown)
	for _, live := range []string{"\x1b", "\t\n", "\n# "} {
		if strings.Contains(terminal.String(), live) {
			t.Errorf("%q is in:\n%s", live, &terminal)
		}
	}
	for _, live := range []string{"\x1b", "<img", "> | !", "![a]", "\n# ", " `c"} {
		if strings.Contains(markdown.String(), live) {
			t.Errorf("%q is in:\n%s", live, &markdown)
		}
	}
}

func TestValuesAreShownInOneScale(t *testing.T) {
	for _, c := range []struct {
		unit    string
		samples []float64
		want    string
	}{
		{"sec/op", []float64{9e-7, 1.25e-6, 2e-6}, "0.900 to 2.000 µs/op"},
		{"sec", []float64{3600, 7200}, "3,600 to 7,200 sec"},
		{"B/op", []float64{2048, 4096}, "2.000 to 4.000 KiB/op"},
		{"B/op", []float64{0, 0}, "0.000 to 0.000 B/op"},
		{"", []float64{0.91234, 0.95}, "0.9123 to 0.95"},
		{"tokens/s", []float64{12345.6, 1e300}, "12,346 to 1e+300 tokens/s"},
	} {
		if got := (Row{Unit: c.unit, Summary: summarize(c.samples)}).Range(); got != c.want {
			t.Errorf("%v %s is %q, want %q", c.samples, c.unit, got, c.want)
		}
	}
}

// paired is a candidate with the baseline's samples beside its own.
func paired(looks []int, was, is []float64) *evidence.Trial {
	t := trial("new", is)
	t.Pairs = &evidence.Pairs{Looks: looks, Metrics: trial("", was).Metrics}
	return t
}

func TestPairsAreJudgedByTheirSigns(t *testing.T) {
	// The machine has become three times slower, and is uneven too.
	was := []float64{300, 600, 300, 900, 300, 300, 450, 300, 300, 300, 600, 300}
	var is []float64
	for i, sample := range was {
		is = append(is, sample*(1.1+float64(i)/100))
	}
	e := judged(t, spec.Rule{}, trial("baseline", from(100)), paired([]int{6, 12, 30}, was, is)).Candidates[0]
	row := e.Metrics[0]
	// Two of 4,096 ways have all the signs alike, and there are three looks.
	if row.Verdict != Regression || math.Abs(row.P-3*2.0/4096) > 1e-9 || row.Percent() != "+15.5%" || row.Bounds() != "+12.0% to +19.0%" ||
		math.Round(row.Drift) != 2 || !strings.Contains(fmt.Sprint(e.Warnings), "the machine has drifted") {
		t.Errorf("%+v, %s, %q", row.Judgement, row.Bounds(), e.Warnings)
	}
	if report := judged(t, spec.Rule{}, trial("baseline", from(100)), paired([]int{6, 12, 30}, was, was)); report.Gate() != nil {
		t.Errorf("drift alone: %v", report.Gate())
	}
	failed := paired([]int{12}, is, was)
	failed.Metrics[0].Failed = true
	if got := judged(t, spec.Rule{}, trial("baseline", from(100)), failed).Candidates[0].Metrics[0].Verdict; got != Inconclusive {
		t.Errorf("a benchmark that failed sooner is judged: %s", got)
	}
}

func TestAGateThatCouldNotHaveFailedSaysSo(t *testing.T) {
	wild := []float64{50, 400, 50, 400, 50, 400, 50, 400}
	for want, candidate := range map[string]*evidence.Trial{
		"needs max_repetitions = 7": paired([]int{3}, from(100)[:3], from(101)[:3]),
		"it ended after 6 pairs":    paired([]int{6, 12}, from(100), from(120)),
		"noise could hide":          paired([]int{8}, append(always(100), 100, 100), wild),
	} {
		if err := judged(t, spec.Rule{}, trial("baseline", from(100)), candidate).Gate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q: %v", want, err)
		}
	}
	was := slices.Repeat([][]float64{from(100)}, 24)
	if err := judged(t, spec.Rule{}, trial("baseline", was...), trial("new", append([][]float64{from(2100)}, was[1:]...)...)).Gate(); err == nil {
		t.Error("a stored run of 24 metrics passes with one of them 21 times as slow")
	}
}

func TestMarkdownFitsAComment(t *testing.T) {
	for _, size := range []struct{ metrics, nameLength, candidates int }{{3, 10, 1}, {200, 40, 1}, {2000, 490, 3}, {20, 490, 80}} {
		var trials []*evidence.Trial
		for i := range size.candidates + 1 {
			samples := slices.Repeat([][]float64{always(100)}, size.metrics)
			if i > 0 {
				samples[0], samples[size.metrics-1] = always(50), always(200)
			}
			trials = append(trials, trial(map[bool]string{true: "baseline", false: fmt.Sprint("@try", i)}[i == 0], samples...))
			for m := range samples {
				trials[i].Metrics[m].Name += strings.Repeat("*", size.nameLength)
			}
		}
		var page strings.Builder
		judged(t, spec.Rule{}, trials...).WriteMarkdown(&page)
		open, _, _ := strings.Cut(page.String(), "<details>")
		if page.Len() > 65_536 || !regexp.MustCompile(`(?s)^## Not passed.*\| regression \|.*\| improvement \|`).MatchString(open) ||
			strings.Contains(open, "inconclusive") || strings.Contains(page.String(), "@try") || !strings.Contains(page.String(), "Fingerprint") {
			t.Errorf("%+v gives %d bytes:\n%.2000s", size, page.Len(), &page)
		}
	}
}
