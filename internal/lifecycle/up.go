package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/host/users"
	"github.com/paddock/paddock/internal/settings"
	"github.com/paddock/paddock/vm"
)

// UpOptions are the options of Up.
type UpOptions struct {
	Config settings.Config // must have passed Check
	Mode   firewall.Mode   // laid over the policy, unless it is empty
	Allow  []firewall.Rule // added to the policy
	TTL    time.Duration   // after which the guest stops by itself; 0 changes nothing, and less is never
	New    bool            // refuse a name that has a guest or a /work disk
	// Disposable goes with a TTL: see retireDisposable.
	Disposable bool
}

// Up creates the guest, starts it, or mends what surrounds it if it is running
// already. It returns when the guest is ready for work.
func (g *Guest) Up(ctx context.Context, opts UpOptions) (outcome Outcome, err error) {
	err = g.makingRoom(ctx, func() error {
		outcome, err = g.lockAndUp(ctx, opts)
		return err
	})
	return outcome, err
}

func (g *Guest) lockAndUp(ctx context.Context, opts UpOptions) (Outcome, error) {
	locked, err := g.lock(ctx, "start a guest")
	if err != nil {
		return Outcome{}, err
	}
	defer locked.unlock()
	outcome, err := locked.up(ctx, opts)
	if err != nil {
		return outcome, err
	}
	locked.integrateHost(ctx, opts.Config.Autostart != nil && g.Settings.Autostart)
	return outcome, nil
}

func (g *lockedGuest) up(ctx context.Context, opts UpOptions) (Outcome, error) {
	isNew := errors.Is(g.settingsErr, settings.ErrNoGuest)
	if g.settingsErr != nil && !isNew {
		return Outcome{}, g.settingsErr
	}
	if opts.New && (!isNew || g.hasWork()) {
		return Outcome{}, advice.Wrap(errcode.Exists.Errorf("there is a guest or a /work disk called %s already", g.Files.Name), "Choose another name, or purge this one first.")
	}
	if err := g.findProgram(ctx); err != nil {
		return Outcome{}, err
	}
	// No image can be removed between being chosen and being named in the settings.
	release, err := g.host.SharedImages().Hold()
	if err != nil {
		return Outcome{}, err
	}
	defer release()
	next, err := g.plan(ctx, opts.Config, isNew)
	if err == nil && (opts.Config.Policy != nil || opts.Mode != "" || len(opts.Allow) > 0) {
		err = g.planPolicy(ctx, &next, opts)
	}
	if err == nil {
		err = g.admitUse(ctx, users.QuotaFor(1, next.Hardware).Minus(g.sizes()))
	}
	if err != nil {
		return Outcome{}, err
	}
	// An interrupted revert leaves the guest stopped, but does not lift its time.
	if opts.TTL < 0 || g.status.State == vm.Stopped && (g.recovered == "" || next.Expired()) {
		next.StopAt, next.Disposable = time.Time{}, false
	}
	if opts.TTL > 0 {
		next.StopAt, next.Disposable = time.Now().Add(opts.TTL).UTC(), opts.Disposable
	}
	if g.status.State != vm.Stopped {
		release()
		return g.refresh(ctx, next)
	}
	if g.folder().Suspended() && !g.hasWork() { // an empty one would cost it its memory too
		return Outcome{}, advice.Wrap(fmt.Errorf("%s is suspended, and its /work disk %s is missing", g.Files.Name, g.Files.Work()),
			"Put the disk back, or give up its processes with `sudo paddock stop %s`.", g.Files.Name)
	}
	if err := cmp.Or(g.checkHome(ctx), g.claimMemory(ctx, g.startingMemory(next))); err != nil {
		return Outcome{}, err
	}

	previous, holder, hadWork, wasFree := g.Settings, users.Holder(g.Files), g.hasWork(), !g.hasTraces()
	if isNew {
		// Settings that were deleted by hand may have left a root of another image.
		if err := cmp.Or(os.RemoveAll(g.Files.Dir()), os.RemoveAll(g.Files.Retired()), g.hold()); err != nil {
			return Outcome{}, err
		}
	}
	outcome, err := Outcome{}, g.prepareDisks(ctx, next)
	release()
	g.releaseQuota()
	if err == nil {
		outcome, err = g.start(ctx, false)
	}
	switch {
	case err == nil:
		g.recordEvent("up", outcome.String())
		g.warnOfIdleRules(previous.Policy)
		if next = g.Settings; opts.TTL > 0 { // a boot must not eat into it
			next.StopAt = time.Now().Add(opts.TTL).UTC()
			err = g.save(next)
		}
	case g.woken || errors.Is(err, errLeftRunning):
		// The guest has met these settings and this /work, so they stay.
	case isNew:
		if os.RemoveAll(g.Files.Dir()) == nil {
			g.giveBack(holder)
		}
		if !hadWork {
			os.Remove(g.Files.Work())
		}
		if wasFree { // its keys and its empty records would keep the name taken
			g.removeRemains()
		}
	default:
		previous.Work, previous.Disk = next.Work, next.Disk // disks never shrink
		if g.host.byUser() {                                // another guest may have been admitted against what this one gave up
			previous.CPUs, previous.Memory = min(previous.CPUs, next.CPUs), min(previous.Memory, next.Memory)
		}
		if previous.Save(g.Files) == nil {
			g.giveBack(holder)
		}
	}
	return outcome, err
}

func (g *Guest) hasWork() bool { return exists(g.Files.Work()) }

// refresh brings a guest that is already running into line with next.
func (g *lockedGuest) refresh(ctx context.Context, next settings.Settings) (Outcome, error) {
	outcome := Outcome{How: AlreadyRunning}
	if g.settingsErr != nil {
		return outcome, advice.Wrap(fmt.Errorf("%s is running but has lost its settings", g.Files.Name),
			"`sudo paddock destroy %s`, then `up`, makes it anew and keeps /work.", g.Files.Name)
	}
	if !reflect.DeepEqual(next.Policy, g.Settings.Policy) {
		if err := g.setPolicy(ctx, next.Policy); err != nil {
			return outcome, err
		}
	}
	err := g.run(
		step{"grow /work", func() error { return g.growWork(ctx, next.Work) }},
		step{"save the settings", func() error { defer g.releaseQuota(); return g.save(next) }},
		step{"mend the guard", func() error { return g.mendGuard(ctx) }},
		step{"mend the login key", g.mendLoginKey},
	)
	if err == nil && g.status.State == vm.Paused {
		outcome.How, err = Resumed, g.machine.Resume(ctx)
	}
	if err != nil {
		return outcome, err
	}
	client, err := g.awaitLogin(ctx, answerTimeout)
	if err != nil {
		return outcome, g.explain(ctx, err)
	}
	defer client.Close()
	outcome.Degraded, err = g.wake(ctx, client)
	return outcome, err
}
