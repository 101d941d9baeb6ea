package format

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func read(t testing.TB, paths ...string) (all []byte) {
	for _, path := range paths {
		data, err := os.ReadFile(filepath.Join("testdata", path))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, data...)
	}
	return all
}

// criterion joins the files as the harness does.
func criterion(t testing.TB) (all []byte) {
	for _, dir := range []string{"parse/numbers/10", "parse/numbers/1000", "slow/new"} {
		all = append(all, read(t, "criterion/"+dir+"/new/benchmark.json", "criterion/"+dir+"/new/estimates.json")...)
	}
	return all
}

func parse(t *testing.T, format Name, data []byte) []Metric {
	t.Helper()
	metrics, err := format.Parse(data)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, data)
	}
	return metrics
}

func TestRecordedOutputOfTheRealTools(t *testing.T) {
	for _, c := range []struct {
		format Name
		data   []byte
		want   []string
	}{
		{GoBench, read(t, "gobench.txt"), []string{
			"Parse/small-2 sec/op: 3.804e-07 sec/op lower",
			"Parse/small-2 B/s: 5.257e+07 B/s higher",
			"Parse/large-2 sec/op: 4.3167e-05 sec/op lower",
			"Parse/large-2 B/s: 4.633e+07 B/s higher",
			"example.com/sample/a.Shared-2 sec/op: 1.261e-07 sec/op lower",
			"Shared-2 rows/s: 1250 rows/s",
			"example.com/sample/b.Shared-2 sec/op: 1.215e-07 sec/op lower",
		}},
		{Hyperfine, read(t, "hyperfine.json"), []string{"nap: 0.018445 sec", "sort /etc/passwd: 0.0053127 sec"}},
		{Vitest, read(t, "vitest.json"), []string{"sort.bench.js > sort > of 10: 1.614e-06 sec", "sort.bench.js > sort > of 1000: 9.9537e-05 sec"}},
		// These are the figures that Criterion printed.
		{Criterion, criterion(t), []string{"parse/numbers/10: 7.3432e-07 sec", "parse/numbers/1000: 6.3923e-05 sec", "slow/new: 0.0050977 sec"}},
		{JSON, []byte("\ufeff" + `{"metrics": {"b": -2e3, "a\u001b": 1}, "units": {"b": "K"}, "more": []}` + "\r\n"), []string{`a\x1b: 1`, "b: -2000 K"}},
	} {
		var got []string
		for _, m := range parse(t, c.format, c.data) {
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s: %.5g %s %s", m.Name, m.Samples[0], m.Unit, m.Better)))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s gives\n%q, want\n%q", c.format, got, c.want)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	data := read(b, "gobench.txt")
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		GoBench.Parse(data)
	}
	b.ReportMetric(7, "metrics/op")
}

func TestTheInstalledGo(t *testing.T) {
	out, err := exec.Command(os.Args[0], "-test.run=^$", "-test.v", "-test.bench=Parse", "-test.benchtime=3x", "-test.benchmem", "-test.count=2", "-test.cpu=1").Output()
	if err != nil {
		t.Fatal(err)
	}
	metrics := Index(parse(t, GoBench, out))
	if len(metrics) != 5 || metrics["Parse B/s"].Better != Higher || !slices.Equal(metrics["Parse metrics/op"].Samples, []float64{7}) {
		t.Errorf("got %v from:\n%s", metrics, out)
	}
}

func TestBadResultsNameTheirFault(t *testing.T) {
	for _, c := range []struct {
		format     Name
		data, want string
	}{
		{JSON, ``, `is not {"metrics"`},
		{JSON, `{"time": 1}`, "no metrics"},
		{JSON, `{"metrics": [1]}`, "unexpected array"},
		{JSON, `{"metrics": {"a": 1}} {"metrics": {"a": 2}}`, "after top-level value"},
		{JSON, `{"metrics": {"a": 1, "b": NaN}}`, `"b" is not a finite number`},
		{JSON, `{"metrics": {"a": -Infinity}}`, `"a" is not a finite number`},
		{JSON, `{"metrics": {"a": 1e999}}`, `"a" is not a finite number`},
		{JSON, `{"metrics": {"a": null}}`, "it is null"},
		{JSON, `{"metrics": {"a": "1"}}`, `it is "1"`},
		{JSON, `{"metrics": {"": 1}}`, "must have a name"},
		{JSON, `{"metrics": {"a\n": 1, "a\\n": 2}}`, "two metrics"},
		{JSON, `{"metrics": {"a": 900, "a": 1}}`, `two metrics are named "a"`},
		{JSON, `{"metrics": {"a": 900}, "Metrics": {"a": 1}}`, `two metrics are named "a"`},
		{GoBench, "PASS\nok\n", "no metrics"},
		{GoBench, "BenchmarkA 1 NaN ns/op\n", "not a finite number"},
		{GoBench, "BenchmarkA 1 +Inf ns/op\n", "not a finite number"},
		{GoBench, "BenchmarkA 1 2 ns/op\nBenchmarkB \thello\n 1 2 ns/op\n", "line 2 of the output"},
		{Hyperfine, `{"results": [{"command": "a"}]}`, `"a" has no value`},
		{Hyperfine, `{"results": [{"command": "a", "median": 1}, {"command": "a", "median": 2}]}`, "two metrics"},
		{Hyperfine, "command,mean\n", "not hyperfine's JSON export"},
		{Criterion, `{"full_id": "a"}`, "not Criterion's"},
		{Criterion, `{"full_id": "a"}{"slope": null}`, `"a" has no value`},
	} {
		if metrics, err := c.format.Parse([]byte(c.data)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %q gives %v, %v; want %q", c.format, c.data, metrics, err, c.want)
		}
	}
}

func TestRepetitionsMustAgree(t *testing.T) {
	first := `{"metrics": {"a": 1, "b": 2}}`
	for next, want := range map[string]string{
		`{"metrics": {"a": 1}}`:                              `"b" is missing`,
		`{"metrics": {"a": 1, "b": 2, "c": 3}}`:              `"c" is missing from the repetitions before`,
		`{"metrics": {"a": 1, "b": 2}, "units": {"a": "B"}}`: "changed its unit",
	} {
		if _, err := Extend(parse(t, JSON, []byte(first)), parse(t, JSON, []byte(next))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", next, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(read(f, "gobench.txt"))
	f.Add(read(f, "hyperfine.json"))
	f.Add(criterion(f))
	f.Add([]byte(`{"metrics": {"a": 1, "b": NaN}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, format := range []Name{JSON, GoBench, Hyperfine, Criterion, Pytest, Google, Vitest} {
			metrics, _ := format.Parse(data)
			for _, m := range metrics {
				if len(m.Samples) != 1 || math.IsNaN(m.Samples[0]-m.Samples[0]) || strings.ContainsAny(m.Name+m.Unit, "\x1b\r\n") {
					t.Errorf("%s lets %+v through", format, m)
				}
			}
		}
	})
}
