package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/paddock/paddock/internal/bench/compare"
	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/bench/source"
)

// pairUp puts the baseline's source in dest, and plans the pairs. If that source is
// nowhere to be had, it returns none.
func (p *Project) pairUp(ctx context.Context, run *evidence.Run, dest string) (*evidence.Pairs, error) {
	baseline := run.Baseline()
	for _, restore := range []func() (source.Manifest, error){
		func() (source.Manifest, error) {
			archive, err := os.Open(run.Dir.Source())
			if err != nil {
				return nil, err
			}
			defer archive.Close()
			return source.Restore(ctx, archive, dest)
		},
		func() (source.Manifest, error) { // an earlier release kept none
			tree, err := p.repo.Resolve(ctx, baseline.Source.Commit)
			if err != nil {
				return nil, err
			}
			return tree.Snapshot(ctx, dest)
		},
	} {
		if files, err := restore(); err == nil && files.With(run.Inputs).Digest() == baseline.Source.Digest {
			pairs := &evidence.Pairs{Looks: compare.Looks(run.Spec, len(baseline.Metrics))}
			for range slices.Max(pairs.Looks) {
				pairs.BaselineFirst = append(pairs.BaselineFirst, rand.N(2) == 0)
			}
			return pairs, copyFrozenInputs(ctx, run, dest)
		}
		if err := errors.Join(ctx.Err(), os.RemoveAll(dest)); err != nil {
			return nil, err
		}
	}
	p.progress.Notef("Note: the baseline's files are neither kept nor those of its commit, with LFS files and submodules. Only a fresh baseline gives pairs.")
	return nil, nil
}

// followRounds waits for the round that is under way, and begins the next for as long as
// a difference is suspected.
func (a *attempt) followRounds(ctx context.Context) error {
	for begun := 0; ; {
		if err := a.follow(ctx); err != nil || a.trial.Pairs == nil {
			return err
		}
		if err := a.collect(ctx, false); err != nil {
			return err
		}
		a.collected = true
		looks := a.trial.Pairs.Looks
		next := slices.Index(looks, len(a.trial.Metrics[0].Samples)) + 1
		if next <= begun {
			return fmt.Errorf("the runner has lost the results of round %d", begun+1)
		}
		begun = next
		open := compare.Undecided(a.run, a.trial)
		if next == len(looks) || open == 0 {
			return nil
		}
		a.progress.Step(fmt.Sprintf("Measuring up to %d pairs, for %d of %d metrics", looks[next], open, len(a.trial.Metrics)))
		// If another trial has come between, the report says that this one ended early.
		if err := a.job.Start(ctx, next); errors.Is(err, runner.ErrBusy) {
			return nil
		} else if a.collected = false; err != nil {
			return err
		}
	}
}
