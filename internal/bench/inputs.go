package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/source"
	"github.com/paddock/paddock/internal/bench/spec"
)

// Departure is everything that a trial would take off this machine.
type Departure struct {
	Source evidence.Source `json:"source"`
	Files  source.Manifest `json:"files"`
	Inputs source.Manifest `json:"inputs"` // the files that are there because the spec declares them
	Env    []string        `json:"env"`
}

// Inputs lists what a trial of a ref or worktree would send. It runs and writes nothing.
func (p *Project) Inputs(ctx context.Context, arg string) (Departure, error) {
	s, err := spec.Load(p.SpecFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Departure{}, err
	}
	tree, err := p.repo.Resolve(ctx, arg)
	if err != nil {
		return Departure{}, err
	}
	inputs, err := p.declared(ctx, s, "")
	if err != nil {
		return Departure{}, err
	}
	origin, files, err := snapshot(ctx, tree, inputs, "")
	return Departure{origin, files, append(source.Manifest{}, inputs...), append([]string{}, s.Env...)}, err
}

// declared copies the spec's inputs to dest. Ignored files do not come with a
// linked worktree, so the main checkout is the second place to look.
func (p *Project) declared(ctx context.Context, s spec.Spec, dest string) (source.Manifest, error) {
	var all source.Manifest
	for _, pattern := range s.Inputs {
		files, err := source.Inputs(ctx, string(p.repo), p.folder(), pattern, dest)
		if errors.Is(err, source.ErrNoInput) {
			files, err = source.Inputs(ctx, string(p.Evidence), p.folder(), pattern, dest)
		}
		if err != nil {
			return nil, err
		}
		all = all.With(files)
	}
	return all, nil
}

// snapshot copies a tree to dest, and lists it with the inputs laid over it.
func snapshot(ctx context.Context, tree source.Tree, inputs source.Manifest, dest string) (evidence.Source, source.Manifest, error) {
	files, err := tree.Snapshot(ctx, dest)
	if err != nil {
		return evidence.Source{}, nil, err
	}
	dirty, err := tree.Dirty(ctx, files)
	files = files.With(inputs)
	return evidence.Source{Tree: tree, Dirty: dirty, Digest: files.Digest()}, files, err
}

// copyFrozenInputs copies a run's frozen inputs to dest.
func copyFrozenInputs(ctx context.Context, run *evidence.Run, dest string) error {
	if len(run.Inputs) == 0 {
		return nil
	}
	found, err := source.Inputs(ctx, run.Dir.Inputs(), "", "*", dest)
	if changes := found.Changes(run.Inputs); err == nil && changes != nil {
		err = fmt.Errorf("someone's edit %s", changes[0])
	}
	if err != nil {
		return advice.Wrap(fmt.Errorf("the frozen inputs in %s are damaged: %w", run.Dir.Inputs(), err), "Make a fresh baseline.")
	}
	return nil
}

// environment reads the variables that a spec declares.
func environment(s spec.Spec) ([]string, error) {
	var env []string
	for _, name := range s.Env {
		value, ok := os.LookupEnv(name)
		if !ok {
			return nil, advice.Wrap(fmt.Errorf("the spec declares the variable %s, which is not set", name),
				"Export it. With sudo, add --preserve-env=%s.", name)
		}
		env = append(env, name+"="+value)
	}
	return env, nil
}
