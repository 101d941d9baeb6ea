package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/format/printable"
)

// finish ends every attempt. cause is nil if all the steps succeeded.
func (a *attempt) finish(ctx context.Context, cause error) error {
	if cause != nil && ctx.Err() != nil {
		cause = errors.New("interrupted")
	}
	ctx = context.WithoutCancel(ctx) // a second Ctrl-C ends the process
	settled := a.sent && !errors.Is(cause, runner.ErrLost)
	if settled && !a.collected {
		a.progress.Step("Collecting the evidence")
		err := a.collect(ctx, cause != nil)
		if settled = !errors.Is(err, runner.ErrLost); cause == nil {
			cause = err
		}
	}
	if w, ok := a.job.Runner.(networkObserver); ok && a.sent {
		a.trial.Network = w.Network(ctx, a.trial.Started)
	}
	if settled {
		a.trial.Pending = nil
	}
	// The record is saved before the runner's copy is removed.
	err := a.conclude(cause)
	if settled && a.job.Machine.ID == "" {
		if err := a.job.Clean(ctx); err != nil {
			a.progress.Notef("Warning: the trial's files are still on the runner: %s", a.redact.Text(err.Error()))
		}
	}
	if errClose := a.job.Runner.Close(ctx); errClose != nil {
		a.progress.Notef("Warning: %v", errClose)
	} else if a.job.Machine.ID != "" && a.trial.Pending != nil {
		a.trial.Pending = nil // the machine is gone, and the job with it
		err = a.conclude(cause)
	}
	return err
}

// conclude records how the trial ended, and returns that as the user reads it.
func (a *attempt) conclude(cause error) error {
	t := a.trial
	t.Ended, t.State, t.Cause = time.Now().UTC(), evidence.Done, ""
	if cause == nil {
		return t.Save()
	}
	t.State, t.Metrics, t.Cause = evidence.Failed, nil, printable.Text(a.redact.Text(cause.Error()))
	if t.Pairs != nil {
		t.Pairs.Metrics = nil
	}
	verb, next := "failed", advice.Of(cause)
	if _, ok := errors.AsType[refusal](cause); ok {
		t.State, verb = evidence.Refused, "was refused"
	}
	if t.Pending != nil {
		next = fmt.Sprintf("It may still be running there. Collect it with `paddock bench resume %s`.", a.run.Name)
	} else if log, _ := os.ReadFile(t.Dir.Log()); next == "" && len(log) > 0 {
		next = fmt.Sprintf("Its output, which is in %s, ends:\n%s", t.Dir.Log(), lastLines(string(log)))
	}
	failure := fmt.Errorf("trial %d (%s) %s: %s", t.Number, t.Label, verb, t.Cause)
	return errors.Join(advice.Wrap(failure, "%s", next), t.Save())
}

func lastLines(log string) string {
	lines := strings.Split(strings.TrimSpace(log[max(0, len(log)-8192):]), "\n")
	lines = lines[max(0, len(lines)-8):]
	for i, line := range lines {
		lines[i] = fmt.Sprintf("    %.200s", line)
	}
	return strings.Join(lines, "\n")
}
