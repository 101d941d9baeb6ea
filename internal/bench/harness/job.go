// Package harness runs a trial's commands on a runner: one trial at a time,
// detached, and within limits. The same shell script does it on every runner.
package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/bench/spec"
	"github.com/paddock/paddock/internal/format/bytesize"
)

const (
	scriptName = "harness.sh"
	statusBusy = 75

	// replyTimeout bounds a call beyond the time that it is meant to take.
	replyTimeout    = 90 * time.Second
	transferTimeout = 2 * time.Hour
)

// Job is one trial on one machine.
type Job struct {
	ID      string
	Project string // names the cache, which trials of one repository share
	Spec    spec.Spec
	Folder  string // of the spec, in which commands start
	Seed    func(repetition int) uint32
	// Baseline is set if the trial is the baseline's own. With Pairs, the baseline runs beside it.
	Baseline bool
	Pairs    *evidence.Pairs
	Env      []string // NAME=VALUE
	Runner   runner.Runner
	Machine  runner.Machine
}

// SourceDir is where Send expects the source, inside the folder that it is given.
func SourceDir(stage string) string { return filepath.Join(stage, "source") }

// BaselineDir is the same for the baseline that runs beside it. The two names have one
// length, because the length of a path can move a benchmark.
func BaselineDir(stage string) string { return filepath.Join(stage, "former") }

// Rounds has the number of repetitions at the end of each round.
func (j Job) Rounds() []int {
	if j.Pairs != nil {
		return j.Pairs.Looks
	}
	return []int{j.Spec.Repetitions}
}

// allowance is what each side may print in a round: max_output for every so many repetitions as the spec has.
func (j Job) allowance(round int) bytesize.Size {
	ends := append([]int{0}, j.Rounds()...)
	return j.Spec.MaxOutput * bytesize.Size(1+(ends[round+1]-ends[round]-1)/max(1, j.Spec.Repetitions))
}

// MaxLog is what the rounds can print together.
func (j Job) MaxLog() bytesize.Size {
	all := j.Spec.MaxOutput
	if j.Pairs != nil {
		for round := range j.Rounds() {
			all += 2 * j.allowance(round)
		}
	}
	return all
}

func (j Job) dir() string { return path.Join(j.Machine.In, j.ID) }
func (j Job) out() string { return path.Join(j.Machine.Out, j.ID) }

// Vacant fails with runner.ErrBusy while another trial runs, which even
// sending files would disturb.
func (j Job) Vacant(ctx context.Context) error {
	_, err := j.call(ctx, 0, runner.Script(claimScript+"claim"))
	return err
}

// Send puts the harness beside the source in stage, and sends both.
func (j Job) Send(ctx context.Context, stage string) error {
	if err := os.WriteFile(filepath.Join(stage, scriptName), []byte(j.script()), 0o644); err != nil {
		return err
	}
	return within(ctx, transferTimeout, func(ctx context.Context) error { return j.Runner.Send(ctx, stage, j.ID) })
}

// Survey takes the machine's fingerprint. Only the probes run.
func (j Job) Survey(ctx context.Context) (Survey, error) {
	out, err := j.call(ctx, time.Duration(len(j.Spec.Probes))*j.Spec.Timeout.Duration, j.verb(j.Env, "survey"))
	if err != nil {
		return Survey{}, err
	}
	s, probes := parseSurvey(out)
	if probes < len(j.Spec.Probes) {
		report, err := j.Report(ctx, 0)
		if err == nil {
			err = j.Outcome(report)
		}
		return Survey{}, errors.Join(err, errors.New("the fingerprint is incomplete"))
	}
	return Survey{slices.Concat(s.Facts, j.Machine.Facts), slices.Concat(j.Machine.Caveats, s.Caveats)}, nil
}

// Start begins a round's steps, unless they have begun before, and returns at once.
func (j Job) Start(ctx context.Context, round int) error {
	_, err := j.call(ctx, 0, j.verb(j.Env, "start", fmt.Sprint(round)))
	return err
}

// Report waits for the job to end, for at most the given time.
func (j Job) Report(ctx context.Context, wait time.Duration) (Report, error) {
	out, err := j.call(ctx, wait, j.verb(nil, "report", fmt.Sprint(wait.Seconds())))
	if _, ok := errors.AsType[runner.ExitError](err); ok {
		return Report{}, fmt.Errorf("the runner no longer has the trial: %w", err)
	} else if err != nil {
		return Report{}, err
	}
	return parseReport(out)
}

// Limit is the longest that the steps can take, however the runner answers.
func (j Job) Limit() time.Duration {
	steps := len(j.Spec.Setup) + len(j.Spec.Checks) + slices.Max(j.Rounds())
	if j.Pairs != nil {
		steps *= 2
	}
	return time.Duration(steps) * (j.Spec.Timeout.Duration + replyTimeout)
}

// Cancel ends the job's processes, if it has any.
func (j Job) Cancel(ctx context.Context) error {
	_, err := j.call(ctx, 0, j.verb(nil, "cancel"))
	return err
}

// Fetch brings the evidence into a local folder.
func (j Job) Fetch(ctx context.Context, dir string) error {
	return within(ctx, transferTimeout, func(ctx context.Context) error { return j.Runner.Fetch(ctx, j.ID, dir) })
}

// Clean removes all of the job but the cache. Go makes its modules' folders read-only.
func (j Job) Clean(ctx context.Context) error {
	_, err := j.call(ctx, replyTimeout, runner.Script(`rm -rf "$@" 2>/dev/null || { chmod -R u+rwX "$@"; rm -rf "$@"; }`, j.dir(), j.out()))
	return err
}

func (j Job) verb(env []string, args ...string) runner.Command {
	return runner.Command{Args: append([]string{"sh", path.Join(j.dir(), scriptName)}, args...), Env: env}
}

func (j Job) call(ctx context.Context, takes time.Duration, cmd runner.Command) (out string, err error) {
	err = within(ctx, takes+replyTimeout, func(ctx context.Context) (err error) {
		out, err = runner.Output(ctx, j.Runner, cmd)
		return err
	})
	if exit, ok := errors.AsType[runner.ExitError](err); ok && exit.Status == statusBusy {
		err = runner.ErrBusy
	}
	return out, err
}

// within treats a timeout as a lost connection.
func within(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := call(limited)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return ctx.Err()
	case limited.Err() != nil:
		return fmt.Errorf("%w: it did not answer within %s", runner.ErrLost, limit)
	}
	return err
}
