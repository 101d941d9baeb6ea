package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/settings"
	"github.com/paddock/paddock/vm"
)

// A lockedGuest is a guest that nobody else can change. It need not exist.
type lockedGuest struct {
	*Guest
	settingsErr error         // why there are no settings, if there are none
	status      vm.Status     // as it was when the lock was taken
	recovered   operationKind // an earlier command's operation, which this one finished or undid
	woken       bool          // the guest has been told to mount /work

	hv        hypervisor
	machine   machine
	lockFile  *flock.Flock
	quotaLock *flock.Flock
	operation *os.File  // the note of the operation under way, if any
	noted     operation // what that says
	claim     *os.File  // on the host's memory, if this command starts a machine
}

// lock waits for other commands on the guest, reads its settings afresh, and
// cleans up after a command that was killed. The action completes the sentence
// "only root can ...".
func (g *Guest) lock(ctx context.Context, action string) (*lockedGuest, error) {
	locked, err := g.lockAsItIs(ctx, action)
	if err != nil {
		return nil, err
	}
	if err = locked.recover(ctx); err == nil && g.host.byUser() {
		err = locked.followGrant(ctx)
	}
	if err != nil {
		locked.unlock()
		return nil, err
	}
	return locked, nil
}

// lockAsItIs is lock without the cleaning up.
func (g *Guest) lockAsItIs(ctx context.Context, action string) (*lockedGuest, error) {
	if err := cmp.Or(NeedRights(action), g.Authorize()); err != nil {
		return nil, err
	}
	locked := &lockedGuest{Guest: g}
	var err error
	if locked.hv, locked.machine, err = g.host.drivers().connect(ctx, g); err != nil {
		return nil, err
	}
	locked.lockFile, err = acquire(ctx, g.Files.Lock(), func() { g.announce(Waiting, "Waiting for another command to finish") })
	if err != nil {
		locked.hv.Close()
		return nil, err
	}
	g.Settings, locked.settingsErr = settings.Load(g.Files)
	g.Settings.Name = g.Files.Name
	if locked.status, err = locked.machine.Status(ctx); err == nil {
		err = locked.authorize()
	}
	if err != nil {
		locked.unlock()
		return nil, err
	}
	return locked, nil
}

// lockExisting is lock for commands that need the guest to exist.
func (g *Guest) lockExisting(ctx context.Context, action string) (*lockedGuest, error) {
	locked, err := g.lock(ctx, action)
	if err == nil && locked.settingsErr != nil {
		locked.unlock()
		return nil, locked.settingsErr
	}
	return locked, err
}

// unlock leaves the note of an operation that has not ended, for the next
// command to find.
func (g *lockedGuest) unlock() {
	g.releaseQuota()
	g.forgetIfGone()
	g.claim.Close()
	g.operation.Close()
	g.lockFile.Close()
	g.hv.Close()
}

// acquire takes a lock that the kernel frees when its holder dies. The holder
// may delete the file, so one that has lost its name is given up and tried again.
func acquire(ctx context.Context, path string, waiting func()) (*flock.Flock, error) {
	if err := paths.MakeOpen(paths.Run); err != nil {
		return nil, err
	}
	for {
		lock := flock.New(path)
		locked, err := lock.TryLock()
		if err == nil && !locked {
			waiting()
			_, err = lock.TryLockContext(ctx, 10*time.Millisecond)
		}
		var held os.FileInfo
		if err == nil {
			held, err = lock.Stat()
		}
		if err != nil {
			lock.Close()
			return nil, fmt.Errorf("lock %s: %w", path, err)
		}
		if named, err := os.Stat(path); err == nil && os.SameFile(held, named) {
			return lock, nil
		}
		lock.Close()
	}
}

// A step is one piece of an operation. The process may be killed between any
// two, and recover must cope with what that leaves.
type step struct {
	name string
	do   func() error
}

// run takes steps in order until one fails.
func (g *lockedGuest) run(steps ...step) error {
	for _, s := range steps {
		g.trace(s.name)
		if err := s.do(); err != nil {
			return err
		}
	}
	return nil
}

// recordEvent adds an event in the guest's life to the chronicle. A full disk
// must not keep a guest from being stopped, so a failure is only a warning.
func (g *lockedGuest) recordEvent(action, detail string) {
	g.recordOrWarn(chronicle.Record{Kind: chronicle.Lifecycle, Action: action, Detail: detail})
}

func (g *lockedGuest) recordOrWarn(record chronicle.Record) {
	err := g.withReserve(func() error { return g.Record(record) })
	if err != nil && !errors.Is(g.settingsErr, settings.ErrNoGuest) {
		g.warnf("the chronicle could not record this: %w", err)
	}
}
