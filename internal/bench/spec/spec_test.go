package spec

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/bench/format"
)

func load(t *testing.T, text string) (Spec, error) {
	path := filepath.Join(t.TempDir(), "spec.toml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestTheTemplateStatesTheDefaultsAndEveryKey(t *testing.T) {
	written, err := load(t, template)
	if bare, _ := load(t, `run = ["./bench.sh"]`); err != nil || !reflect.DeepEqual(written, bare) {
		t.Errorf("the template gives %+v, %v; the defaults are %+v", written, err, bare)
	}
	full, err := load(t, regexp.MustCompile(`(?m)^# (\w+ = |\[)`).ReplaceAllString(template, "$1"))
	if err != nil {
		t.Fatal(err)
	}
	for field, value := range reflect.ValueOf(full).Fields() {
		if value.IsZero() {
			t.Errorf("the template leaves out %s", field.Name)
		}
	}
}

func TestMistakesNameTheirLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		`repetition = 3`:                 ":2: repetition: unknown key",
		`repetitions = 0`:                ":2: repetitions: must be from 1",
		`repetitions = "six"`:            ":2: repetitions:",
		"timeout = 20\nenv = []":         ":2: timeout: ",
		`timeout = "20"`:                 `:2: timeout: "20" is not a duration`,
		`timeout = "-1s"`:                ":2: timeout: must be more than 0s",
		`format = "csv"`:                 `:2: format: "csv" is not one of`,
		`max_output = "1G"`:              ":2: max_output: must be from",
		`setup = ["make", "all"]`:        `:2: setup: found a TOML string, expected a list of lists, as in setup = [["make", "all"]]`,
		"[env]\nTOKEN = 'hunter2'":       `:2: env: found a TOML table, expected a list in square brackets, as in env = ["HF_TOKEN"]`,
		`inputs = ["~/data"]`:            "must name something inside",
		`checks = [[]]`:                  ":2: checks: needs a program",
		`inputs = ["/etc"]`:              ":2: inputs: \"/etc\" must name something inside",
		`inputs = ["../key"]`:            ":2: inputs: \"../key\" must name something inside",
		`max_repetitions = 5`:            "must be from repetitions, which is 6",
		`frozen = ['benches\a.rs']`:      "use / between folders",
		`env = ["TOKEN=hunter2"]`:        ":2: env: entry 1 is not the name of a variable",
		`env = ["PADDOCK_SEED"]`:         "Paddock sets itself",
		"[metrics.a]\nbetter = 'faster'": `:3: metrics.a.better: "faster" is neither`,
		"[metrics.a]\ntolerance = '0.5'": `:3: metrics.a.tolerance: "0.5" is not a percentage`,
		"[metrics.a]\ntolerance = 0.5":   ":3: metrics.a.tolerance: ",
		"[metrics.a]\ntolerance = 3":     ":3: metrics.a.tolerance: ",
	} {
		_, err := load(t, "run = ['x']\n"+text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v\nwant %q", text, err, want)
		}
	}
	if _, err := load(t, "format = 'csv'\nrepetitions = 0"); err == nil || strings.Count(err.Error(), "\n") != 2 {
		t.Errorf("want three mistakes at once, got: %v", err)
	}
}

func TestTheLongestPatternJudges(t *testing.T) {
	s, err := load(t, `run = ["x"]
		metrics."*".tolerance = "10%"
		metrics."parse/*".better = "higher"
		metrics."parse/*[1]".tolerance = "0 %"
		metrics."io".better = "lower"`)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		metric    format.Metric
		better    format.Direction
		tolerance float64
	}{
		{format.Metric{Name: "other"}, format.Lower, 0.1},
		{format.Metric{Name: "parse/a/b"}, format.Higher, 0.1},
		{format.Metric{Name: "parse/a[1]"}, format.Higher, 0},
		{format.Metric{Name: "io", Better: format.Higher}, format.Lower, 0.1},
		{format.Metric{Name: "ios", Better: format.Higher}, format.Higher, 0.1},
	} {
		if got := s.StandardFor(c.metric); got.Better != c.better || got.Tolerance != c.tolerance {
			t.Errorf("%s: %s and %v, want %s and %v", c.metric.Name, got.Better, got.Tolerance, c.better, c.tolerance)
		}
	}
}

func TestValuesAsPeopleWriteThem(t *testing.T) {
	got, err := load(t, "run = ['x']\ntimeout = '1 day'\nformat = 'JSON'\nmetrics.a.better = 'Higher'")
	want, _ := load(t, "run = ['x']\ntimeout = '24h'\nmetrics.a.better = 'higher'")
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}
