package paths

import (
	"fmt"
	"path/filepath"
)

// Benchmarks keep nothing under Home, because they need no root:
//
//	CONFIG/paddock/profiles/NAME.toml
//	CHECKOUT/paddock-bench.toml
//	CHECKOUT/.paddock/bench/RUN/
//	  run.json         what the baseline froze
//	  inputs/          the frozen copies of the declared inputs
//	  source.tar       the baseline's source
//	  trials/NNN/      trial.json, source.json, output.log, results/, artifacts/
const (
	// BenchSpec is the file, at the top of a repository or in a folder of it, that describes its benchmark.
	BenchSpec = "paddock-bench.toml"
	// BenchEvidence is the folder, at the top of the main checkout, that holds the runs.
	BenchEvidence = ".paddock"
)

// BenchProfiles is the folder of profiles under a user's configuration folder.
func BenchProfiles(config string) string { return filepath.Join(config, "paddock", "profiles") }

// BenchScratch is the local runner's folder under a user's cache folder.
func BenchScratch(cache string) string { return filepath.Join(cache, "paddock", "bench") }

// BenchRuns holds a BenchRun for each run of a checkout.
func BenchRuns(checkout string) string { return filepath.Join(checkout, BenchEvidence, "bench") }

// BenchRun is the folder of one run.
type BenchRun string

// Record is the file whose presence makes the run exist.
func (r BenchRun) Record() string { return filepath.Join(string(r), "run.json") }

// Inputs holds the frozen copies of the declared inputs.
func (r BenchRun) Inputs() string { return filepath.Join(string(r), "inputs") }

// Source holds the baseline's source, without the inputs.
func (r BenchRun) Source() string { return filepath.Join(string(r), "source.tar") }

// Trials holds a BenchTrial for each trial.
func (r BenchRun) Trials() string { return filepath.Join(string(r), "trials") }

// Trial returns the folder of the trial with the given number.
func (r BenchRun) Trial(number int) BenchTrial {
	return BenchTrial(filepath.Join(r.Trials(), fmt.Sprintf("%03d", number)))
}

// BenchTrial is the folder of one trial. The folder in which a runner gathers
// its evidence has the same layout.
type BenchTrial string

// Record is the file whose presence makes the trial exist.
func (t BenchTrial) Record() string { return filepath.Join(string(t), "trial.json") }

// Source lists the files that were sent, with their digests.
func (t BenchTrial) Source() string { return filepath.Join(string(t), "source.json") }

// Log is what the trial's commands printed.
func (t BenchTrial) Log() string { return filepath.Join(string(t), "output.log") }

// Result is the benchmark tool's own output for a repetition, counted from 1.
func (t BenchTrial) Result(repetition int, side BenchSide) string {
	return filepath.Join(string(t), "results", fmt.Sprint(repetition, side))
}

// BenchSide tells a trial's own results from those of the baseline beside it.
type BenchSide string

// The sides, as the names of results end.
const (
	BenchOwn      BenchSide = ""
	BenchBaseline BenchSide = "-baseline"
)

// Artifacts holds the files that the spec asked to keep.
func (t BenchTrial) Artifacts() string { return filepath.Join(string(t), "artifacts") }
