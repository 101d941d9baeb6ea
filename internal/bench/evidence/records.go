// Package evidence keeps the record of runs and trials in a checkout's
// .paddock folder. Reports read nothing else.
package evidence

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/bench/format"
	"github.com/paddock/paddock/internal/bench/profile"
	"github.com/paddock/paddock/internal/bench/source"
	"github.com/paddock/paddock/internal/bench/spec"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/paths"
)

// version is the format of runs and trials. The first knew no pairs, and no folder.
const version = 2

// Run is what a baseline froze, and the trials that were made with it.
type Run struct {
	Version int             `json:"version"`
	Name    string          `json:"name"`
	Created time.Time       `json:"created"`
	Profile profile.Profile `json:"profile"`
	Spec    spec.Spec       `json:"spec"`
	Folder  string          `json:"folder,omitempty"` // of the spec, from the top of the repository
	Seeds   []uint32        `json:"seeds"`
	Inputs  source.Manifest `json:"inputs,omitempty"`

	Dir    paths.BenchRun `json:"-"`
	Trials []*Trial       `json:"-"`
}

// Seed returns that of a repetition, counted from 0. It is the same in every trial.
func (r *Run) Seed(repetition int) uint32 {
	if repetition < len(r.Seeds) {
		return r.Seeds[repetition]
	}
	return rand.New(rand.NewPCG(uint64(r.Seeds[0]), uint64(repetition))).Uint32() >> 1
}

// Baseline returns the trial that candidates are compared with, or nil.
func (r *Run) Baseline() *Trial {
	for _, t := range r.Trials {
		if t.Baseline && t.State == Done {
			return t
		}
	}
	return nil
}

// NeedBaseline is like Baseline, but fails if there is none.
func (r *Run) NeedBaseline() (*Trial, error) {
	if t := r.Baseline(); t != nil {
		return t, nil
	}
	return nil, advice.Wrap(fmt.Errorf("run %q has no finished baseline", r.Name),
		"`paddock bench ls` says why. Run `paddock bench baseline %s` again, or `paddock bench resume %[1]s`.", r.Name)
}

// State is how far a trial got. Only one that is Done has metrics.
type State string

// The states of a trial.
const (
	Running  State = "running"
	Detached State = "detached" // it was running, and the command that followed it is gone
	Done     State = "done"
	Failed   State = "failed"
	Refused  State = "refused" // it would not have been comparable, so it did not run
)

// Trial is one measurement of one source.
type Trial struct {
	Version     int             `json:"version"`
	Number      int             `json:"number"`
	Label       string          `json:"label"`
	Baseline    bool            `json:"baseline,omitempty"`
	State       State           `json:"state"`
	Cause       string          `json:"cause,omitempty"`
	Started     time.Time       `json:"started"`
	Ended       time.Time       `json:"ended,omitzero"`
	Source      Source          `json:"source"`
	Fingerprint Fingerprint     `json:"fingerprint,omitempty"`
	Caveats     []string        `json:"caveats,omitempty"` // to be shown beside any number
	Metrics     []format.Metric `json:"metrics,omitempty"`
	Pairs       *Pairs          `json:"pairs,omitempty"` // unless it was measured alone
	Artifacts   []Artifact      `json:"artifacts,omitempty"`
	Network     *Network        `json:"network,omitempty"` // where the runner can tell
	Pending     *Pending        `json:"pending,omitempty"`

	Dir paths.BenchTrial `json:"-"`
}

// Pairs is the baseline as it was measured beside a candidate. The samples of the two go together.
type Pairs struct {
	// Looks are the numbers of pairs after which the trial may end, or go on.
	Looks []int `json:"looks"`
	// BaselineFirst has the order within each pair, also for those that are not measured.
	BaselineFirst []bool          `json:"baseline_first"`
	Metrics       []format.Metric `json:"metrics,omitempty"`
	// Before is one repetition from before the candidate's setup, if the spec has a setup.
	Before []format.Metric `json:"before,omitempty"`
}

// Unsettled reports whether the trial's state may yet change.
func (t *Trial) Unsettled() bool {
	return t.State == Running || t.State == Detached || t.Pending != nil
}

// Source identifies the files that a trial ran.
type Source struct {
	source.Tree
	Dirty  bool   `json:"dirty,omitempty"`
	Digest string `json:"digest"`
}

// Revision is the commit, shortened, and whether the files differed from it.
func (s Source) Revision() string {
	revision := fmt.Sprintf("%.10s", cmp.Or(s.Commit, "no commit"))
	if s.Dirty {
		revision += " + uncommitted changes"
	}
	return revision
}

// Artifact is a file that the spec asked to keep.
type Artifact struct {
	Path   string        `json:"path"`
	Size   bytesize.Size `json:"size"`
	SHA256 string        `json:"sha256"`
}

// Network is what the runner's host saw leave it during a trial.
type Network struct {
	Connections []Connections `json:"connections"`
	Incomplete  bool          `json:"incomplete,omitempty"`
}

// Connections counts those to one destination.
type Connections struct {
	Verdict string     `json:"verdict"`
	Proto   string     `json:"proto"`
	Dst     netip.Addr `json:"dst"`
	Port    uint16     `json:"port"`
	Host    string     `json:"host,omitempty"`
	Count   int        `json:"count"`
}

// Pending finds a trial that may still be on its runner. It holds no secret.
type Pending struct {
	Job     string `json:"job"`
	Machine string `json:"machine,omitempty"`
}
