package format

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/perf/benchfmt"
)

var failure = regexp.MustCompile(`--- FAIL: Benchmark(\S+)`)

// parseGoBench names a metric by its benchmark and unit, as in
// "Parse/small-8 sec/op", with the package in front where two would clash.
func parseGoBench(data []byte) ([]Metric, error) {
	type key struct{ pkg, name, unit string }
	var order []key
	samples, packages := map[key][]float64{}, map[string]int{}
	lines := bytes.Split(data, []byte("\n"))

	reader := benchfmt.NewReader(bytes.NewReader(data), "output")
	for reader.Scan() {
		switch record := reader.Result().(type) {
		case *benchfmt.SyntaxError:
			// Prose is harmless, but a result that other output broke in two is lost.
			if line := lines[record.Line-1]; startsResult(line) {
				return nil, fmt.Errorf("line %d of the output, %.80q, is a broken result: %s", record.Line, line, record.Msg)
			}
		case *benchfmt.Result:
			for _, v := range record.Values {
				k := key{record.GetConfig("pkg"), record.Name.String() + " " + v.Unit, v.Unit}
				if samples[k] == nil {
					order = append(order, k)
					packages[k.name]++
				}
				samples[k] = append(samples[k], v.Value)
			}
		}
	}
	if err := reader.Err(); err != nil {
		return nil, err
	}

	failed := map[string]bool{}
	for _, match := range failure.FindAllSubmatch(data, -1) {
		failed[string(match[1])] = true
	}
	var metrics []Metric
	for _, k := range order {
		m := Metric{Name: k.name, Unit: k.unit, Samples: samples[k]}
		if packages[k.name] > 1 {
			m.Name = k.pkg + "." + k.name
		}
		if better := reader.Units().GetBetter(k.unit); better > 0 {
			m.Better = Higher
		} else if better < 0 {
			m.Better = Lower
		}
		// With -count, some runs can fail after others have printed a result.
		name, _, _ := strings.Cut(k.name, " ")
		m.Failed = failed[name] || failed[strings.TrimRight(strings.TrimRight(name, "0123456789"), "-")]
		metrics = append(metrics, m)
	}
	return metrics, nil
}

// startsResult applies Go's rule for benchmark names, which "Benchmarking" breaks.
func startsResult(line []byte) bool {
	rest, ok := bytes.CutPrefix(line, []byte("Benchmark"))
	return ok && len(rest) > 0 && rest[0] != ' ' && (rest[0] < 'a' || rest[0] > 'z')
}
