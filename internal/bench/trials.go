package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/harness"
	"github.com/paddock/paddock/internal/bench/profile"
	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/bench/source"
	"github.com/paddock/paddock/internal/bench/spec"
	"github.com/paddock/paddock/internal/format/printable"
)

const maxLabel = 200

// Options say what a trial measures.
type Options struct {
	Source       string // a ref or a worktree
	Label        string // by default, the source's name
	AllowSecrets bool   // send to a guest even what looks like a credential
}

// Result holds the trials that a command worked on. It comes with an error if
// one of them has no numbers.
type Result struct {
	Run    *evidence.Run
	Trials []*evidence.Trial
}

// Baseline freezes a new run, and measures its first trial.
func (p *Project) Baseline(ctx context.Context, name string, on profile.Profile, o Options) (Result, error) {
	s, err := spec.Load(p.SpecFile())
	if err != nil {
		return Result{}, err
	}
	env, err := environment(s)
	if err != nil {
		return Result{}, err
	}
	tree, err := p.repo.Resolve(ctx, o.Source)
	if err != nil {
		return Result{}, err
	}
	defer p.handOver()
	run, release, err := p.Evidence.Reserve(name)
	if err != nil {
		return Result{}, err
	}
	defer release()

	run.Created, run.Profile, run.Spec, run.Folder = time.Now().UTC(), on, s, p.folder()
	for range s.Repetitions {
		run.Seeds = append(run.Seeds, rand.Uint32()>>1) // fits any language's int
	}
	if err := os.RemoveAll(run.Dir.Inputs()); err != nil {
		return Result{}, err
	}
	if run.Inputs, err = p.declared(ctx, s, run.Dir.Inputs()); err != nil {
		return Result{}, err
	}
	if err := run.Save(); err != nil {
		return Result{}, err
	}
	return p.measure(ctx, run, &evidence.Trial{Label: "baseline", Baseline: true}, tree, env, o)
}

// Try measures a candidate with what the run froze.
func (p *Project) Try(ctx context.Context, name string, o Options) (Result, error) {
	if len(o.Label) > maxLabel {
		return Result{}, fmt.Errorf("the label is longer than %d bytes", maxLabel)
	}
	run, err := p.Evidence.Run(name)
	if err != nil {
		return Result{}, err
	}
	if _, err := run.NeedBaseline(); err != nil {
		return Result{}, err
	}
	env, err := environment(run.Spec)
	if err != nil {
		return Result{}, err
	}
	tree, err := p.repo.Resolve(ctx, o.Source)
	if err != nil {
		return Result{}, err
	}
	defer p.handOver()
	return p.measure(ctx, run, &evidence.Trial{Label: printable.Line(cmp.Or(o.Label, tree.Name))}, tree, env, o)
}

// Resume collects the trials of a run that were left on its runner. It repeats nothing, but
// measures further pairs if the trial would have.
func (p *Project) Resume(ctx context.Context, name string) (Result, error) {
	run, err := p.Evidence.Run(name)
	if err != nil {
		return Result{}, err
	}
	defer p.handOver()
	result := Result{Run: run}
	var failures []error
	for _, trial := range run.Trials {
		if !trial.Unsettled() || ctx.Err() != nil {
			continue
		}
		env, err := environment(run.Spec) // to redact
		if err != nil {
			return result, err
		}
		release, err := trial.Hold()
		if err != nil {
			failures = append(failures, fmt.Errorf("trial %d: %w", trial.Number, err))
			continue
		}
		if trial.Unsettled() {
			result.Trials = append(result.Trials, trial)
			failures = append(failures, p.attempt(run, trial, env, Options{}).resume(ctx))
		}
		release()
	}
	return result, errors.Join(failures...)
}

func (p *Project) measure(ctx context.Context, run *evidence.Run, trial *evidence.Trial, tree source.Tree, env []string, o Options) (Result, error) {
	p.progress.Step("Taking a snapshot of " + tree.Name)
	stage, err := os.MkdirTemp("", "paddock-stage-")
	if err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(stage)
	files, unusable := p.stage(ctx, run, trial, tree, stage)
	// A candidate's failure is recorded, or the gate would go by its last trial.
	if unusable != nil && trial.Baseline {
		return Result{}, unusable
	}
	release, err := run.Add(trial, files)
	if err != nil {
		return Result{}, err
	}
	defer release()

	a := p.attempt(run, trial, env, o)
	if unusable == nil {
		unusable = p.checkFrozen(run, files)
	}
	if unusable != nil {
		err = a.conclude(unusable)
	} else {
		err = a.start(ctx, stage)
	}
	return Result{run, []*evidence.Trial{trial}}, err
}

// stage gathers in dir what the runner needs of a trial.
func (p *Project) stage(ctx context.Context, run *evidence.Run, trial *evidence.Trial, tree source.Tree, dir string) (files source.Manifest, err error) {
	if trial.Source, files, err = snapshot(ctx, tree, run.Inputs, harness.SourceDir(dir)); err != nil {
		trial.Source = evidence.Source{Tree: tree}
		return nil, err
	}
	if trial.Baseline {
		archive := runner.Pack(harness.SourceDir(dir))
		defer archive.Close()
		err = run.KeepSource(archive)
	} else {
		trial.Pairs, err = p.pairUp(ctx, run, harness.BaselineDir(dir))
	}
	if err != nil {
		return nil, err
	}
	return files, copyFrozenInputs(ctx, run, harness.SourceDir(dir))
}

func (p *Project) checkFrozen(run *evidence.Run, files source.Manifest) error {
	if run.Folder != "" && !slices.ContainsFunc(files, func(f source.File) bool { return strings.HasPrefix(f.Path, run.Folder+"/") }) {
		return refusal{fmt.Errorf("it has no folder %s", run.Folder)}
	}
	baseline := run.Baseline()
	if baseline == nil {
		for _, pattern := range run.Spec.Frozen {
			if len(files.Select(run.Folder, strings.TrimPrefix(pattern, "!"))) == 0 {
				p.progress.Notef("Note: frozen %q matches no file of the baseline.", pattern)
			}
		}
		return nil
	}
	before, err := baseline.Files()
	if err != nil {
		return err
	}
	changes := files.Select(run.Folder, run.Spec.Frozen...).Changes(before.Select(run.Folder, run.Spec.Frozen...))
	if len(changes) > 5 {
		changes = append(changes[:5], fmt.Sprintf("and %d more", len(changes)-5))
	}
	if len(changes) > 0 {
		return advice.Wrap(refusal{fmt.Errorf("it touches frozen files: %s", strings.Join(changes, ", "))},
			"Put them back as the baseline has them, or make a fresh baseline that has the change.")
	}
	return nil
}

func (p *Project) handOver() {
	if err := p.Evidence.HandOver(); err != nil {
		p.progress.Notef("Warning: some evidence still belongs to root: %v", err)
	}
}
