package format

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/dev/must"
)

// produce runs a script that leaves the file result, in a new folder.
func produce(t *testing.T, script string) []byte {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = t.TempDir()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return must.Get(os.ReadFile(cmd.Dir + "/result"))
}

// wantNames takes names that end in ! for those that have failed.
func wantNames(t *testing.T, metrics []Metric, want ...string) {
	t.Helper()
	var got []string
	for _, m := range metrics {
		got = append(got, m.Name+map[bool]string{true: "!"}[m.Failed])
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheInstalledHyperfine(t *testing.T) {
	const start = "hyperfine --runs=2 --export-json result "
	wantNames(t, parse(t, Hyperfine, produce(t, start+"-L s 0.01,0.02 'sleep {s}'")), "sleep 0.01", "sleep 0.02")
	wantNames(t, parse(t, Hyperfine, produce(t, start+"-n nap -P n 1 2 'sleep 0.0{n}'")), "nap (n=1)", "nap (n=2)")
	wantNames(t, parse(t, Hyperfine, produce(t, start+"--ignore-failure true false 'kill -9 $$'")), "true", "false!", "kill -9 $$!")
}

// No package has this version yet, so the result is written after its schema.
func TestHyperfine2(t *testing.T) {
	result := func(n, status int) string {
		return fmt.Sprintf(`{"command": "sleep %d", "name": "nap", "parameters": {"n": {"value": "%[1]d"}}, "measurements": [{"exit_code": 0}, {"exit_code": %d}],
			"summary": {"time_wall_clock": {"unit": "second", "mean": 9, "median": %[1]d.5}, "memory_peak_resident": {"unit": "byte", "median": 4096}}}`, n, status)
	}
	export := `{"schema_version": 2, "primary_metric": "time_wall_clock", "results": [` + result(1, 0) + "," + result(2, 3) + "]}"
	metrics := parse(t, Hyperfine, []byte(export))
	if wantNames(t, metrics, "nap (n=1)", "nap (n=2)!"); metrics[0].Samples[0] != 1.5 || metrics[0].Unit != seconds {
		t.Errorf("%+v", metrics)
	}
	m := parse(t, Hyperfine, []byte(strings.Replace(export, "time_wall_clock", "memory_peak_resident", 1)))[0]
	if m.Name != "nap memory_peak_resident (n=1)" || m.Samples[0] != 4096 || m.Unit != "B" {
		t.Errorf("%+v", m)
	}
}

func TestTheInstalledGoogleBenchmark(t *testing.T) {
	build := t.TempDir() + "/bench"
	produce(t, `g++ -o `+build+` -xc++ - -lbenchmark_main -lbenchmark <<-'END'; touch result
		#include <benchmark/benchmark.h>
		void Fixed(benchmark::State& s) { for (auto _ : s) s.SetIterationTime(s.range(0) * 0.001); s.counters["none"] = 0; }
		void Broken(benchmark::State& s) { s.SkipWithError("no"); }
		BENCHMARK(Fixed)->Arg(2)->Arg(4)->UseManualTime()->Iterations(2)->Unit(benchmark::kMicrosecond);
		BENCHMARK(Broken);
		END`)
	for _, flags := range []string{"", "--benchmark_repetitions=3", "--benchmark_repetitions=3 --benchmark_report_aggregates_only"} {
		metrics := parse(t, Google, produce(t, build+" --benchmark_out=result "+flags))
		wantNames(t, metrics[:2], "Fixed/2/iterations:2/manual_time", "Fixed/4/iterations:2/manual_time")
		if got := fmt.Sprintf("%.4f", metrics[1].Samples); got != "[0.0040]" || len(metrics) > 2 && !metrics[2].Failed || flags == "" && len(metrics) != 3 {
			t.Errorf("with %q: %+v", flags, metrics)
		}
	}
	const later = `{"benchmarks": [{"run_name": "A", "skipped": true, "real_time": 0, "time_unit": "ns"}, {"run_name": "B", "real_time": 1, "time_unit": "s"}]}`
	wantNames(t, parse(t, Google, []byte(later)), "B")
}

func TestTheInstalledPytestBenchmark(t *testing.T) {
	metrics := parse(t, Pytest, produce(t, `cat >test_it.py <<'END'
import pytest, time
@pytest.mark.parametrize("s", [0.002, 0.004])
def test_nap(benchmark, s): benchmark.pedantic(time.sleep, (s,), rounds=2)
@pytest.mark.skip
def test_skipped(benchmark): benchmark(int)
END
/usr/bin/python3 -m pytest --benchmark-json=result`))
	if wantNames(t, metrics, "test_it.py::test_nap[0.002]", "test_it.py::test_nap[0.004]"); metrics[1].Samples[0] < 0.004 {
		t.Errorf("%+v", metrics)
	}
}

func TestAGoBenchmarkThatFailsLaterIsMarked(t *testing.T) {
	wantNames(t, parse(t, GoBench, []byte("BenchmarkA-8 1 2 ns/op\nBenchmarkB-8 1 2 ns/op\n--- FAIL: BenchmarkB\n")), "A-8 sec/op", "B-8 sec/op!")
}

func TestDirectionFollowsTheUnit(t *testing.T) {
	for want, units := range map[string][]string{
		"higher":        {"ops/s", "Ops/sec", "MB/s", "tokens per second", "requests_per_second", "req/min", "Hz", "GFLOPS", "fps", "QPS", "Mbps", "MB/s/core", "GB/s per GPU", "bytes/cycle", "GB/day"},
		"lower":         {"", "s", "sec", "ms", "µs", "ns/op", "sec/op", "seconds per token", "B", "MiB", "B/op", "allocs/op", "cycles"},
		"lower assumed": {"score", "%", "errors", "loops", "accuracy"},
	} {
		for _, unit := range units {
			if better, assumed := (Metric{Unit: unit}).Direction(); string(better)+map[bool]string{true: " assumed"}[assumed] != want {
				t.Errorf("%q: %s, assumed %t", unit, better, assumed)
			}
		}
	}
}
