package dashboard

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/format"
	"github.com/paddock/paddock/internal/bench/profile"
	"github.com/paddock/paddock/internal/bench/spec"
)

// markup would break out of an attribute, a title or a log, wherever it was not escaped.
const markup = `"'></title></pre></svg><img src=x onerror=alert(1)><script>alert(1)</script>&lt;`

// timings are the samples of the first metric of the newest run, in microseconds.
var timings = [][]float64{
	{412, 405, 431, 409, 418, 402},
	{301, 296, 322, 299, 305, 310},
	{415, 399, 426, 421, 404, 440},
	{470, 465, 498, 481, 462, 476},
}

func scaled(samples []float64, by func(float64) float64) (all []float64) {
	for _, s := range samples {
		all = append(all, by(s))
	}
	return all
}

// fixture holds an ordinary run called parser, and an older one called hostile
// in which all that a runner can write is markup.
func fixture(t *testing.T) evidence.Store {
	store := evidence.Store(filepath.Join(t.TempDir(), "tokenizer"))
	facts := evidence.Fingerprint{{Field: "architecture", Value: "x86_64"}, {Field: "cpus", Value: "8"}, {Field: "image", Value: strings.Repeat("5e", 32)}}

	var trials []*evidence.Trial
	for i, label := range []string{"baseline", "simd-scanner", "tidy-errors", "arena-allocator"} {
		trials = append(trials, &evidence.Trial{Label: label, State: evidence.Done, Fingerprint: facts, Metrics: []format.Metric{
			{Name: "Parse/large-8 sec/op", Unit: "sec/op", Samples: scaled(timings[i], func(v float64) float64 { return v / 1e6 })},
			{Name: "Parse/large-8 B/s", Unit: "B/s", Better: format.Higher, Samples: scaled(timings[i], func(v float64) float64 { return 1e11 / v })},
			{Name: "Parse/large-8 allocs/op", Unit: "allocs/op", Samples: scaled(timings[i], func(float64) float64 { return float64(200 - i/3*4) })},
		}})
	}
	// The last candidate was measured in pairs, and the others by an earlier release.
	last := trials[3]
	last.Pairs = &evidence.Pairs{Looks: []int{8}, BaselineFirst: make([]bool, 8), Metrics: slices.Clone(trials[0].Metrics)}
	for m := range last.Metrics {
		for _, side := range []*format.Metric{&last.Metrics[m], &last.Pairs.Metrics[m]} {
			side.Samples = slices.Concat(side.Samples, side.Samples[:2])
		}
	}
	trials[0].Caveats = []string{"measured in an emulated guest"}
	trials[1].Network = &evidence.Network{Connections: []evidence.Connections{
		{Verdict: "allow", Proto: "tcp", Dst: netip.MustParseAddr("198.51.100.10"), Port: 443, Host: "www.example.com", Count: 12},
		{Verdict: "deny", Proto: "icmp", Dst: netip.MustParseAddr("192.168.1.20"), Count: 1},
	}}
	save(t, store, "parser", 1, "PASS\n", append(trials,
		&evidence.Trial{Label: "skip-utf8", State: evidence.Failed, Cause: "check `go test ./...` failed with exit status 1"},
		&evidence.Trial{Label: "smaller-input", State: evidence.Refused, Cause: "it touches frozen files: changes testdata/large.json"}))

	hostile := func(state evidence.State, sample float64) *evidence.Trial {
		return &evidence.Trial{
			Label: markup, State: state, Cause: markup, Caveats: []string{markup}, Fingerprint: evidence.Fingerprint{{Field: markup, Value: markup}},
			Metrics: []format.Metric{{Name: markup + strings.Repeat("w", 300), Unit: markup, Samples: []float64{sample, 0}}},
			Network: &evidence.Network{Connections: []evidence.Connections{{Host: markup}}},
		}
	}
	save(t, store, "hostile", 0, markup, []*evidence.Trial{hostile(evidence.Done, -1e308), hostile(evidence.Done, 1e308), hostile(evidence.Failed, 0)})
	return store
}

// manyMetrics holds a run of 200, in which the candidate has changed two.
func manyMetrics(t *testing.T) evidence.Store {
	store, r := evidence.Store(filepath.Join(t.TempDir(), "tokenizer")), rand.New(rand.NewPCG(1, 2))
	measure := func(n int, factors map[int]float64) (metrics []format.Metric) {
		for m := range 200 {
			draw := func(float64) float64 { return cmp.Or(factors[m], 1) * float64(1+m) * (1 + 0.04*r.NormFloat64()) / 1e6 }
			metrics = append(metrics, format.Metric{Name: fmt.Sprintf("Case%d-8 sec/op", m), Unit: "sec/op", Samples: scaled(make([]float64, n), draw)})
		}
		return metrics
	}
	save(t, store, "wide", 0, "PASS\n", []*evidence.Trial{
		{Label: "baseline", State: evidence.Done, Metrics: measure(6, nil)},
		{Label: "new-lexer", State: evidence.Done, Metrics: measure(30, map[int]float64{20: 0.8, 150: 2}),
			Pairs: &evidence.Pairs{Looks: []int{6, 15, 30}, BaselineFirst: make([]bool, 30), Metrics: measure(30, nil)}},
	})
	return store
}

// save stores a run, whose trials each print and keep a text.
func save(t *testing.T, store evidence.Store, name string, day int, text string, trials []*evidence.Trial) {
	run, release, err := store.Reserve(name)
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	run.Created, run.Seeds = time.Date(2026, 3, 1+day, 9, 0, 0, 0, time.UTC), []uint32{1, 2, 3, 4, 5, 6}
	run.Profile = profile.Profile{Name: "vm", Runner: profile.Guest, Guest: "dev"}
	run.Spec = spec.Spec{Run: []string{"go", "test", "-bench=."}, Format: format.GoBench, Repetitions: 6, Timeout: spec.Duration{Duration: time.Minute}}
	var plot bytes.Buffer
	err = errors.Join(run.Save(), png.Encode(&plot, image.NewGray(image.Rect(0, 0, 48, 16))))
	for i, trial := range trials {
		state := trial.State
		release, errAdd := run.Add(trial, nil)
		if errAdd != nil {
			t.Fatal(errAdd)
		}
		trial.State, trial.Baseline, trial.Source.Name, trial.Source.Digest = state, i == 0, trial.Label, fmt.Sprintf("%064d", i)
		trial.Source.Commit = strings.Repeat("c0ffee"[i:]+"42", 14)[:40]
		err = errors.Join(err, trial.KeepLog("output of "+trial.Label+": "+text),
			trial.KeepArtifact("plot.png", plot.String()), trial.KeepArtifact(text+".svg", "<svg>"+text), trial.Save())
		release()
	}
	if err != nil {
		t.Fatal(err)
	}
}
