package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/settings"
	"github.com/paddock/paddock/vm"
)

// CheckMachine is called by the guest's warden every few seconds. It resumes a
// guest that a full disk paused, and stops one whose time has run out or whose command has gone. It reports
// false once the machine has ended; the warden then ends too, and calls CleanUpStopped.
func (g *Guest) CheckMachine(ctx context.Context) (keepGoing bool) {
	status, err := g.machineStatus(ctx)
	stored, _ := settings.Load(g.Files)
	abandoned := false
	g.ifAbandoned(func() { abandoned = true })
	needed := status.State == vm.Stopped || stored.Expired() || abandoned || status.DiskError && g.freeSpace() >= minFreeSpace
	if _, busy := currentOperation(g.Files); err != nil || !needed || busy {
		return true
	}

	// A command that holds the lock may be waiting for this very warden.
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	locked, err := g.lockAsItIs(brief, "look after a guest")
	if err != nil {
		return true
	}
	defer locked.unlock()
	// Stopping a guest whose writes wait for room would lose them, so it gets more time.
	expired := (g.Settings.Expired() || abandoned) && locked.status.State != vm.Stopped && !locked.status.DiskError
	// Clearing up after a command that was killed may end this warden, so it is left to the next command.
	if left, _ := currentOperation(g.Files); left.Kind != "" && left.Kind != opBackup {
		if expired && locked.status.State == vm.Running {
			_ = locked.expire(ctx, left) // the next look tries again
		}
		return true
	}
	if locked.recover(brief) != nil {
		return true
	} else if expired {
		return locked.expire(ctx, operation{Kind: opStop}) != nil || locked.endOperation() != nil
	}
	if locked.status.DiskError && !g.isHeldBack(locked.status) && locked.machine.Resume(ctx) == nil {
		locked.recordEvent("resume", "the host's disk has room again")
		if conn, err := locked.awaitLogin(ctx, answerTimeout); err == nil {
			// This sets the clock, and mounts /work again if a refused revert had got to that.
			waking, cancel := context.WithTimeout(ctx, answerTimeout)
			defer cancel()
			locked.wake(waking, conn)
			conn.Close()
		}
	}
	return locked.status.State != vm.Stopped
}

// expire is a stop by the warden, which leaves the guard to CleanUpStopped, and op noted.
func (g *lockedGuest) expire(ctx context.Context, op operation) error {
	if err := g.beginOperation(op); err != nil {
		return err
	}
	g.noteForce(g.powerOff(ctx))
	if err := g.machine.Halt(ctx); err != nil {
		return err
	}
	g.settleJobs(wire.JobStopped)
	g.recordEvent("stop", clauses("its time ran out", Outcome{Forced: g.noted.Forced}.String()))
	return nil
}

// CleanUpStopped lowers the guard of a machine that ended by itself, unless it
// has been started again since.
func (g *Guest) CleanUpStopped(ctx context.Context) error {
	locked, err := g.lock(ctx, "look after a guest")
	if err != nil {
		return err
	}
	defer locked.unlock()
	if locked.status.State != vm.Stopped {
		return nil
	}
	if !g.Settings.Expired() {
		locked.recordEvent("poweroff", "the machine ended without being asked to; unless it shut itself down, what it had not synced is lost")
	}
	if !g.folder().Suspended() {
		locked.settleJobs(wire.JobCrashed)
	}
	defer locked.restock(ctx)
	if err = errors.Join(locked.machine.Halt(ctx), g.guard().Lower()); err == nil {
		g.ifAbandoned(func() { err = locked.forgetThrowaway() })
	}
	return err
}
