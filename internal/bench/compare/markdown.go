package compare

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/format/printable"
)

// maxComment is below GitHub's 65,536 characters, with room for a line of the poster's.
const maxComment = 60_000

// WriteMarkdown writes the report for a pull request. To fit a comment, it cuts first the
// lists that are folded away, and then the others.
func (r Report) WriteMarkdown(w io.Writer) {
	page := markdown{folded: len(r.Baseline.Metrics), open: len(r.Baseline.Metrics), entries: len(r.Candidates)}
	for page.write(r); page.Len() > maxComment && page.folded+page.open+page.entries > 0; page.write(r) {
		switch {
		case page.folded > 0:
			page.folded = page.folded * 3 / 4
		case page.open > 10 || page.entries <= 1 && page.open > 0:
			page.open = page.open * 3 / 4
		default:
			page.entries = page.entries * 3 / 4
		}
	}
	io.WriteString(w, page.String())
}

type markdown struct {
	strings.Builder
	folded, open, entries int // the most rows in a table of each kind, and the most candidates
}

func (m *markdown) write(r Report) {
	m.Reset()
	verdict := "No regression found"
	if r.Gate() != nil {
		verdict = "Not passed"
	}
	m.add("## %s: run %s on %s", verdict, r.Run, r.Runner)
	m.add("Against the baseline, trial %s, %s.", fmt.Sprint(r.Baseline.Trial), r.Baseline.Source.Revision())
	for _, caveat := range r.Caveats {
		m.add("> **Caution:** %s", caveat)
	}
	latest := r.latest()
	slices.SortStableFunc(latest, func(a, b Entry) int { return b.gravity() - a.gravity() })
	shown := min(len(latest), m.entries)
	for _, e := range latest[:shown] {
		m.candidate(e)
	}
	if left := len(r.Candidates) - shown; left > 0 {
		m.add("`paddock bench compare` also shows %s.", count(left, "other trial"))
	}
	m.fold("The frozen baseline", func() { m.rows(r.Baseline.Metrics, m.folded) })
	m.fold("Fingerprint and method", func() {
		facts := [][]string{{"field", "value"}}
		for _, fact := range r.Fingerprint[:min(len(r.Fingerprint), 20)] {
			facts = append(facts, []string{fmt.Sprintf("%.80s", fact.Field), fmt.Sprintf("%.200s", fact.Value)})
		}
		m.table(facts)
		m.add("%s", Method)
	})
}

func (e Entry) gravity() int {
	if len(e.with(Regression)) > 0 {
		return 2
	}
	return min(1, len(e.objections()))
}

func (m *markdown) candidate(e Entry) {
	m.add("### %s", e.title())
	for _, note := range e.notes() {
		m.add("> %s", note)
	}
	if e.State != evidence.Done {
		return
	}
	regressions, improvements, unchanged := e.with(Regression), e.with(Improvement), e.with(Tolerated, Inconclusive)
	m.add("**%s**, %s.", count(len(regressions), "regression"), count(len(improvements), "improvement"))
	m.rows(append(regressions, improvements...), m.open)
	if len(unchanged) > 0 {
		m.fold(count(len(unchanged), "metric")+" with no change shown", func() { m.rows(unchanged, m.folded) })
	}
}

// add writes a paragraph. Every argument is text.
func (m *markdown) add(format string, texts ...string) {
	args := make([]any, len(texts))
	for i, text := range texts {
		args[i] = literal(fmt.Sprintf("%.600s", text))
	}
	fmt.Fprintf(m, format+"\n\n", args...)
}

func (m *markdown) fold(summary string, body func()) {
	m.add("<details><summary>%s</summary>", summary)
	body()
	m.add("</details>")
}

func (m *markdown) rows(rows []Row, most int) {
	m.table(table(rows[:min(len(rows), most)]))
	if left := len(rows) - most; left > 0 {
		m.add("%s left out, to fit a comment.", count(left, "metric"))
	}
}

func (m *markdown) table(rows [][]string) {
	for i, cells := range rows {
		m.WriteString("| " + join(cells, " | ", literal) + " |\n")
		if i == 0 {
			m.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
		}
	}
	m.WriteString("\n")
}

// literal keeps a runner's text from becoming a link, an image, HTML, a mention or a new cell.
func literal(s string) string {
	var b strings.Builder
	for _, c := range printable.Line(s) {
		switch {
		case c == '<':
			b.WriteString("&lt;")
		case c == '@':
			b.WriteString("@&#8288;") // which has no width
		case strings.ContainsRune("\\`*_[]>|&~$", c):
			b.WriteString(`\` + string(c))
		default:
			b.WriteRune(c)
		}
	}
	return b.String()
}
