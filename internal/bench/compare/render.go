package compare

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/format/printable"
)

// Method says how verdicts are reached.
const Method = "The change is the median over pairs that ran in turn, with its 95% interval. p is from a two-sided sign test, " +
	"Holm-corrected over a candidate's metrics and for each look at them; above 0.05 is inconclusive. Without pairs it is from a Mann-Whitney U test."

func (e Entry) title() string {
	title := fmt.Sprintf("%s: trial %d, %s", e.Label, e.Trial, e.Source.Revision())
	if e.Repeat {
		title += ", the same files as the baseline"
	}
	return title
}

// table returns a header and the rows, or nothing if there are none.
func table(metrics []Row) (rows [][]string) {
	for _, row := range metrics {
		cells := []string{row.Name, row.Show(row.Median), row.Range(), strconv.Itoa(row.N)}
		header := []string{"metric", "median", "range", "n"}
		if row.Judgement != nil {
			cells = append(cells, row.Was().Show(row.Baseline.Median), row.Percent(), row.Bounds(), row.Significance(), string(row.Verdict))
			header = append(header, "baseline", "change", "95% interval", "p", "verdict")
		}
		if rows == nil {
			rows = append(rows, header)
		}
		rows = append(rows, cells)
	}
	return rows
}

// Was returns the baseline's side of a candidate's row.
func (r Row) Was() Row { return Row{Name: r.Name, Unit: r.Unit, Better: r.Better, Summary: r.Baseline} }

func (e Entry) notes() []string {
	if e.State == evidence.Done {
		return e.Warnings
	}
	return []string{strings.TrimSuffix(fmt.Sprintf("no result, %s: %s", e.State, e.Cause), ": ")}
}

func (r Report) entries() []Entry { return append([]Entry{r.Baseline}, r.Candidates...) }

// WriteText writes the report for a terminal, with a tab between cells.
func (r Report) WriteText(w io.Writer) {
	fmt.Fprintf(w, "Run %s on %s (%s × %s)\n", r.Run, printable.Line(r.Runner),
		printable.Line(r.Fingerprint.Get("cpus")), printable.Line(r.Fingerprint.Get("cpu")))
	for _, caveat := range r.Caveats {
		fmt.Fprintf(w, "Caution: %s\n", printable.Line(caveat))
	}
	for _, e := range r.entries() {
		fmt.Fprintf(w, "\n%s\n", printable.Line(e.title()))
		for _, cells := range table(e.Metrics) {
			fmt.Fprintf(w, "  %s\n", join(cells, "\t", printable.Line))
		}
		for _, note := range e.notes() {
			fmt.Fprintf(w, "  %s\n", printable.Line(note))
		}
	}
}

func join(cells []string, separator string, escape func(string) string) string {
	escaped := make([]string, len(cells))
	for i, cell := range cells {
		escaped[i] = escape(cell)
	}
	return strings.Join(escaped, separator)
}
