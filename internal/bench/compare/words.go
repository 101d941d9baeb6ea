package compare

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"golang.org/x/perf/benchunit"
)

// Show writes a value of the row's metric for reading, as in "12.30 ms/op". All
// values of a row share one scale, that of its median.
func (r Row) Show(value float64) string {
	number, unit := r.scaled(value)
	return strings.TrimSpace(number + " " + unit)
}

// Tick is Show in two parts, for a round value on an axis, which needs no trailing zeros.
func (r Row) Tick(value float64) (number, unit string) {
	number, unit = r.scaled(cmp.Or(value, 0)) // never -0
	if strings.Contains(number, ".") && !strings.Contains(number, "e") {
		number = strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
	}
	return number, unit
}

// Prefix is the number of bytes in the KiB, MiB and so on that Show writes, or else 1.
func (r Row) Prefix() float64 {
	if base, _, _ := strings.Cut(r.Unit, "/"); base != "B" {
		return 1
	}
	return benchunit.CommonScale([]float64{r.Median}, benchunit.Binary).Factor
}

// Range writes the smallest and the largest sample.
func (r Row) Range() string {
	low, _ := r.scaled(r.Min)
	return low + " to " + r.Show(r.Max)
}

func (r Row) scaled(value float64) (number, unit string) {
	base, per, _ := strings.Cut(r.Unit, "/")
	symbol := map[string]string{"sec": "s", "B": "B"}[base]
	size := math.Abs(value)
	switch {
	case size >= 1e15 || size > 0 && size < 1e-12:
		return strconv.FormatFloat(value, 'g', 4, 64), r.Unit
	case symbol != "" && !(symbol == "s" && r.Median >= 1000):
		text := benchunit.CommonScale([]float64{r.Median}, benchunit.ClassOf(r.Unit)).Format(value)
		number = strings.TrimRightFunc(text, unicode.IsLetter)
		return number, strings.TrimSuffix(text[len(number):]+symbol+"/"+per, "/")
	case size >= 1000:
		return humanize.Commaf(math.Round(value)), r.Unit
	}
	return strconv.FormatFloat(value, 'g', 4, 64), r.Unit
}

// Changed reports whether the metric is shown to be better or worse.
func (r Row) Changed() bool {
	return r.Judgement != nil && (r.Verdict == Regression || r.Verdict == Improvement)
}

// Percent writes the change, as in "-12.3%".
func (j Judgement) Percent() string {
	if j.Change == nil {
		return "from zero"
	}
	return percent(*j.Change)
}

// Bounds writes the interval, as in "-14.0% to -9.8%".
func (j Judgement) Bounds() string {
	if j.Interval == nil {
		return "too few"
	}
	return percent(j.Interval.Low) + " to " + percent(j.Interval.High)
}

func percent(change float64) string {
	switch size := math.Abs(change); {
	case size == 0:
		return "0%"
	case size == unbounded:
		return fmt.Sprintf("%+.0f", math.Inf(int(change/size)))
	case size >= 1e4:
		return fmt.Sprintf("%+.2g times", change)
	}
	return fmt.Sprintf("%+.1f%%", 100*change)
}

// someOf names the first of some rows.
func someOf(rows []Row) string {
	if len(rows) == 1 {
		return rows[0].Name
	}
	return fmt.Sprintf("%s (and %d more)", rows[0].Name, len(rows)-1)
}

// Significance writes the corrected p-value.
func (j Judgement) Significance() string {
	if j.P < 0.001 {
		return "<0.001"
	}
	return fmt.Sprintf("%.3f", j.P)
}

func count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprintf("%d %s", n, thing)
}
