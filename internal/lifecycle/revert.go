package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/settings"
	"github.com/paddock/paddock/vm"
)

// RevertOptions are the options of Revert.
type RevertOptions struct {
	Cold       bool   // boot, and save a new snapshot
	Checkpoint string // go back to this rather than to the golden image
	Image      string // move to this image
	Force      bool   // even if the host's full disk holds back writes to /work
	IfRunning  bool   // fail rather than start a guest that is stopped
}

// Revert throws the guest's root and processes away, keeps /work, and returns
// when the guest is ready again. A stopped guest is started.
func (g *Guest) Revert(ctx context.Context, opts RevertOptions) (Outcome, error) {
	locked, err := g.lockExisting(ctx, "revert a guest")
	if err != nil {
		return Outcome{}, err
	}
	defer locked.unlock()
	wasStopped := locked.status.State == vm.Stopped
	if wasStopped && opts.IfRunning {
		return Outcome{}, NotRunning(g.Files.Name, vm.Stopped)
	}

	release, err := g.host.SharedImages().Hold()
	if err != nil {
		return Outcome{}, err
	}
	defer release()
	next, err := locked.planRevert(ctx, opts)
	if err != nil {
		return Outcome{}, err
	}
	op := operation{Kind: opRevert, Checkpoint: opts.Checkpoint, Force: opts.Force}
	if err := locked.beginOperation(op); err != nil {
		return Outcome{}, err
	}
	// Once the guest has let go of /work there is no way back, so Ctrl-C
	// waits for the start, which it can undo.
	err = locked.revertRoot(context.WithoutCancel(ctx), op)
	if err == nil && (wasStopped || opts.Image != "") {
		err = locked.prepareDisks(ctx, next)
	}
	release()
	if err != nil {
		outcome := Outcome{Forced: locked.noted.Forced}
		if outcome.Forced != "" {
			locked.recordEvent("revert", clauses("it failed", outcome.String()))
		}
		return outcome, err
	}
	outcome, err := locked.start(ctx, opts.Cold)
	if err != nil {
		locked.recordEvent("revert", clauses("the root was dropped, but the guest did not start", Outcome{Forced: outcome.Forced}.String()))
		return outcome, err
	}
	detail := outcome.String()
	if opts.Checkpoint != "" {
		detail = "to checkpoint " + opts.Checkpoint + "; " + detail
	}
	locked.recordEvent("revert", detail)
	return outcome, nil
}

// planRevert finds whatever would stop the revert while the root is still there.
func (g *lockedGuest) planRevert(ctx context.Context, opts RevertOptions) (settings.Settings, error) {
	if opts.Checkpoint != "" && opts.Image != "" {
		return g.Settings, errcode.Invalid.Errorf("a checkpoint rests on the guest's present image, so name a checkpoint or an image, and not both")
	}
	if err := g.findProgram(ctx); err != nil {
		return g.Settings, err
	}
	if opts.Checkpoint != "" {
		if _, err := g.folder().Checkpoint(opts.Checkpoint); err != nil {
			return g.Settings, advice.Wrap(err, "`paddock checkpoint ls %s` lists them.", g.Files.Name)
		}
	}
	next, err := g.plan(ctx, settings.Config{}, false)
	if err == nil && g.status.State == vm.Stopped {
		next.StopAt, err = time.Time{}, g.claimMemory(ctx, freshMemory(next))
	}
	if err != nil || opts.Image == "" {
		_, _, errAccel := g.accelerator(ctx)
		return next, errors.Join(err, errAccel)
	}
	if next, err = g.onImage(next, opts.Image); err != nil {
		return next, err
	}
	checkpoints, err := g.folder().Checkpoints()
	if len(checkpoints) > 0 && next.Image != g.Settings.Image {
		return next, advice.Wrap(errcode.Invalid.Errorf("%s has checkpoints, which rest on its present image", g.Files.Name),
			"Remove them first with `sudo paddock checkpoint rm`.")
	}
	return next, err
}

// revertRoot ends the machine with /work whole, if the guest lets it, and resets
// the root. Unless it is forced, it leaves alone a guest whose writes only wait for
// room on the host, and ends the operation.
func (g *lockedGuest) revertRoot(ctx context.Context, op operation) error {
	if g.status.State != vm.Stopped {
		g.trace("flush and unmount /work")
		forced, err := g.releaseWork(ctx, flush{login: answerTimeout})
		if errors.Is(err, errHeldBack) && !op.Force {
			return cmp.Or(g.endOperation(), g.wouldLoseWrites())
		}
		g.noteForce(forced)
	}
	return g.resetRoot(ctx, op.Checkpoint)
}

// resetRoot ends the machine, and leaves the root disk as the checkpoint has it, or gone.
func (g *lockedGuest) resetRoot(ctx context.Context, checkpoint string) (err error) {
	fate := g.jobsFate()
	if err := g.folder().DropSuspended(); err != nil {
		return err
	}
	g.settleJobs(fate)
	if checkpoint == "" {
		err = g.run(step{"end QEMU and drop the root", func() error { return g.machine.Discard(ctx) }})
	} else {
		// The present root stays until the copy is whole, in case there is no room for it.
		err = g.run(
			step{"end QEMU", func() error { return g.machine.Halt(ctx) }},
			step{"copy the checkpoint", func() error { return g.folder().UseCheckpoint(ctx, checkpoint) }},
		)
		if err != nil {
			err = errors.Join(err, g.abandonStart(ctx, operation{}), g.endOperation())
		}
	}
	g.status = vm.Status{State: vm.Stopped}
	return err
}
