package format

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A hyperfineResult has the fields of both versions.
type hyperfineResult struct {
	Command    string // in version 1, the name if there is one
	Parameters map[string]parameter

	Median    *float64
	ExitCodes []*int `json:"exit_codes"` // null for a signal

	Name    string
	Summary map[string]struct {
		Unit   string
		Median *float64
	}
	Measurements []struct {
		ExitCode *int `json:"exit_code"`
	}
}

// A parameter is its value, or an object that holds that.
type parameter struct{ Value string }

func (p *parameter) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, (*struct{ Value string })(p))
	}
	return json.Unmarshal(data, &p.Value)
}

const wallClock = "time_wall_clock"

func parseHyperfine(data []byte) (metrics []Metric, _ error) {
	export, err := decode[struct {
		Primary string `json:"primary_metric"`
		Results []hyperfineResult
	}](data, "hyperfine's JSON export")
	named := map[string]int{}
	for _, r := range export.Results {
		named[r.name()]++
	}
	for _, r := range export.Results {
		m := r.metric(cmp.Or(export.Primary, wallClock))
		if named[r.name()] > 1 && len(r.Parameters) > 0 {
			var values []string
			for _, name := range slices.Sorted(maps.Keys(r.Parameters)) {
				values = append(values, name+"="+r.Parameters[name].Value)
			}
			m.Name += fmt.Sprintf(" (%s)", strings.Join(values, ", "))
		}
		metrics = append(metrics, m)
	}
	return metrics, err
}

func (r hyperfineResult) name() string { return cmp.Or(r.Name, r.Command) }

func (r hyperfineResult) metric(primary string) Metric {
	m := timing(r.name(), r.Median, 1)
	if summary, ok := r.Summary[primary]; ok {
		m = timing(r.name(), summary.Median, 1)
		m.Unit = cmp.Or(map[string]string{"second": seconds, "byte": "B"}[summary.Unit], summary.Unit)
		if primary != wallClock {
			m.Name += " " + primary
		}
	}
	for _, run := range r.Measurements {
		r.ExitCodes = append(r.ExitCodes, run.ExitCode)
	}
	m.Failed = slices.ContainsFunc(r.ExitCodes, func(code *int) bool { return code == nil || *code != 0 })
	return m
}
