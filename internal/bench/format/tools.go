package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
)

// parseCriterion reads, for each benchmark, its benchmark.json followed by its
// estimates.json. It takes the figure that Criterion prints: the slope, or the
// mean where a slow benchmark was sampled flat and has none.
func parseCriterion(data []byte) ([]Metric, error) {
	type estimate struct {
		Nanoseconds *float64 `json:"point_estimate"`
	}
	var metrics []Metric
	for dec := json.NewDecoder(bytes.NewReader(data)); ; {
		var b struct {
			ID          string `json:"full_id"`
			Slope, Mean estimate
		}
		err := dec.Decode(&b)
		if err == io.EOF {
			return metrics, nil
		} else if err == nil {
			err = dec.Decode(&b)
		}
		if err != nil {
			return nil, malformed("Criterion's benchmark.json and estimates.json", err)
		}
		if b.Slope.Nanoseconds == nil {
			b.Slope = b.Mean
		}
		metrics = append(metrics, timing(b.ID, b.Slope.Nanoseconds, 1e9))
	}
}

func timing(name string, value *float64, perSecond float64) Metric {
	m := Metric{Name: name, Unit: seconds}
	if value != nil {
		m.Samples = []float64{*value / perSecond}
	}
	return m
}

// nonFinite matches what C++ and Python write in fields that are of no interest here.
var nonFinite = regexp.MustCompile(`(":\s*)-?(?i:nan|inf|infinity)(\s*[,}])`)

func decode[T any](data []byte, what string) (value T, _ error) {
	data = nonFinite.ReplaceAll(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("${1}null${2}"))
	if err := json.Unmarshal(data, &value); err != nil {
		return value, malformed(what, err)
	}
	return value, nil
}

// parsePytest goes by the full name, which has the parameters. A test that was skipped is not listed.
func parsePytest(data []byte) (metrics []Metric, _ error) {
	report, err := decode[struct {
		Benchmarks []struct {
			FullName string
			Stats    struct{ Median *float64 }
		}
	}](data, "pytest-benchmark's JSON")
	for _, b := range report.Benchmarks {
		metrics = append(metrics, timing(b.FullName, b.Stats.Median, 1))
	}
	return metrics, err
}

// parseVitest leaves out a benchmark that has no samples, as one that threw or was skipped.
func parseVitest(data []byte) (metrics []Metric, _ error) {
	report, err := decode[struct {
		Files []struct {
			Groups []struct {
				FullName   string
				Benchmarks []struct {
					Name         string
					Median, Mean float64 // older versions have only the mean
				}
			}
		}
	}](data, "the file of Vitest's --outputJson")
	for _, file := range report.Files {
		for _, group := range file.Groups {
			for _, b := range group.Benchmarks {
				if b.Mean > 0 {
					metrics = append(metrics, timing(group.FullName+" > "+b.Name, new(cmp.Or(b.Median, b.Mean)), 1e3))
				}
			}
		}
	}
	return metrics, err
}

// parseGoogle takes each benchmark's real time, which is its own measure if it sets one.
func parseGoogle(data []byte) (metrics []Metric, _ error) {
	type benchmark struct {
		Name     string `json:"run_name"`
		Family   int    `json:"family_index"`
		Instance int    `json:"per_family_instance_index"`
	}
	report, err := decode[struct {
		Benchmarks []struct {
			benchmark
			Aggregate string   `json:"aggregate_name"`
			Time      *float64 `json:"real_time"`
			Unit      string   `json:"time_unit"`
			Failed    bool     `json:"error_occurred"`
			Skipped   bool
		}
	}](data, "Google Benchmark's JSON")
	places := map[benchmark]int{}
	for _, b := range report.Benchmarks {
		i, seen := places[b.benchmark]
		// The median stands in where only aggregates are reported.
		if b.Skipped || b.Aggregate != "" && (b.Aggregate != "median" || seen) {
			continue
		}
		perSecond, known := map[string]float64{"ns": 1e9, "us": 1e6, "ms": 1e3, "s": 1}[b.Unit]
		if !known {
			return nil, fmt.Errorf("metric %.100q has the time unit %.20q", b.Name, b.Unit)
		}
		if !seen {
			i, places[b.benchmark], metrics = len(metrics), len(metrics), append(metrics, Metric{Name: b.Name, Unit: seconds})
		}
		m := &metrics[i]
		m.Samples, m.Failed = append(m.Samples, timing(b.Name, b.Time, perSecond).Samples...), m.Failed || b.Failed
	}
	return metrics, err
}
