package bench

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/harness"
	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/format/progress"
)

const (
	openTimeout = 3 * time.Minute
	// unreachableTimeout is how long a runner may stay out of reach before the user is told.
	unreachableTimeout = 10 * time.Second
	// maxWait is the time between polls of a long trial. Each poll loads the machine
	// that is being measured.
	maxWait = 16 * time.Second
)

// refusal is a cause for which a trial's commands were not started.
type refusal struct{ error }

// attempt is one command's work on one trial.
type attempt struct {
	run       *evidence.Run
	trial     *evidence.Trial
	job       harness.Job
	redact    evidence.Redactor
	progress  *progress.Reporter
	sent      bool // the runner may have the job
	collected bool // the trial has all that the job has done
}

func (p *Project) attempt(run *evidence.Run, trial *evidence.Trial, env []string, o Options) *attempt {
	project := sha256.Sum256([]byte(filepath.Join(string(p.Evidence), run.Folder)))
	job := harness.Job{
		Project: fmt.Sprintf("%x", project[:6]), Spec: run.Spec, Folder: run.Folder, Seed: run.Seed, Baseline: trial.Baseline, Pairs: trial.Pairs, Env: env,
	}
	job.Runner = p.runner(run, o, job.Limit())
	return &attempt{run: run, trial: trial, job: job, redact: evidence.NewRedactor(env), progress: p.progress}
}

// start runs the trial on the source in stage.
func (a *attempt) start(ctx context.Context, stage string) error {
	// All ids have one length, because the length of a path can move a benchmark.
	a.job.ID = strings.ToLower(rand.Text()[:12])
	err := a.open(ctx, "")
	if err == nil {
		err = a.prepare(ctx, stage)
	}
	os.RemoveAll(stage) // now, since Paddock may be killed during the long wait
	if err == nil {
		err = a.job.Start(ctx, 0)
	}
	if err == nil {
		err = a.followRounds(ctx)
	}
	return a.finish(ctx, err)
}

// resume follows a trial that an earlier command started.
func (a *attempt) resume(ctx context.Context) error {
	if a.trial.Pending == nil {
		return a.conclude(errors.New("the command was killed before the trial started"))
	}
	a.job.ID = a.trial.Pending.Job
	if err := a.open(ctx, a.trial.Pending.Machine); err != nil {
		return a.finish(ctx, err)
	}
	a.sent, a.trial.State, a.trial.Cause = true, evidence.Running, ""
	if err := a.trial.Save(); err != nil {
		return errors.Join(err, a.job.Runner.Close(ctx))
	}
	return a.finish(ctx, a.followRounds(ctx))
}

func (a *attempt) open(ctx context.Context, id string) (err error) {
	a.progress.Step("Opening " + a.run.Profile.Where())
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	a.job.Machine, err = a.job.Runner.Open(ctx, id)
	return err
}

// prepare gets everything ready to start, and refuses another machine than the baseline's.
func (a *attempt) prepare(ctx context.Context, stage string) error {
	err := a.job.Vacant(ctx)
	// A machine that the last candidate wrecked cannot answer, and needs the reset most.
	if r, ok := a.job.Runner.(resetter); ok && a.run.Profile.Revert && !errors.Is(err, runner.ErrBusy) && ctx.Err() == nil {
		a.progress.Step("Reverting")
		a.job.Machine, err = r.Reset(ctx)
	}
	if err != nil {
		return err
	}
	a.trial.Pending = &evidence.Pending{Job: a.job.ID, Machine: a.job.Machine.ID}
	if err := a.trial.Save(); err != nil {
		return err
	}
	a.progress.Step("Sending the source")
	a.sent = true
	if err := a.job.Send(ctx, stage); err != nil {
		return fmt.Errorf("send the source: %w", err)
	}
	survey, err := a.job.Survey(ctx)
	if err != nil {
		return err
	}
	a.trial.Caveats = survey.Caveats
	for _, f := range survey.Facts {
		a.trial.Fingerprint = append(a.trial.Fingerprint,
			evidence.Fact{Field: printable.Line(a.redact.Text(f.Field)), Value: printable.Text(a.redact.Excerpt(f.Value))})
	}
	if baseline := a.run.Baseline(); baseline != nil {
		if err := a.trial.Fingerprint.Match(baseline.Fingerprint); err != nil {
			return advice.Wrap(refusal{err}, "Its numbers would not be comparable. Make a fresh baseline: "+
				"`paddock bench baseline NEW-RUN --profile %s --ref %.12s`.", a.run.Profile.Name, baseline.Source.Commit)
		}
	}
	return a.trial.Save()
}

// follow waits for the job's end. It saves the end of the log as it goes, which
// is all the evidence there will be if the runner vanishes.
func (a *attempt) follow(ctx context.Context) error {
	var last harness.Report
	var lostSince time.Time
	deadline := time.Now().Add(a.job.Limit())
	for wait := time.Second / 2; time.Now().Before(deadline); wait = min(2*wait, maxWait) {
		report, err := a.job.Report(ctx, wait)
		// A machine on its way down fails in all sorts of ways, so any failure is tried again.
		if err != nil && ctx.Err() == nil && (lostSince.IsZero() || time.Since(lostSince) < unreachableTimeout) {
			if lostSince.IsZero() {
				lostSince = time.Now()
				a.progress.Step("Reconnecting")
			}
			time.Sleep(time.Second)
			continue
		} else if err != nil {
			return err
		}
		if report.Log != last.Log && report.Log != "" {
			if err := a.trial.KeepLog(a.redact.Excerpt(report.Log)); err != nil {
				return err
			}
		}
		if report.Ended {
			return a.job.Outcome(report)
		}
		if report.Step != last.Step || !lostSince.IsZero() {
			a.progress.Step("Running " + a.redact.Text(report.Step))
		}
		last, lostSince = report, time.Time{}
	}
	return fmt.Errorf("the runner is still at it after %s, more than all the timeouts together", a.job.Limit())
}
