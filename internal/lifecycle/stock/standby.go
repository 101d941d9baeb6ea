package stock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/vm"
)

// standbyTimeout allows for emulation inside an emulated host.
const standbyTimeout = 10 * time.Minute

// makeStandby restores the kind's snapshot, rehearses a start with it, and leaves it
// paused with no /work disk at all. It keeps it only if it takes no more than room.
func (s Stock) makeStandby(ctx context.Context, kind Kind, room bytesize.Size) (err error) {
	ctx, cancel := context.WithTimeout(ctx, standbyTimeout)
	defer cancel()
	p := s.spare(filepath.Join(s.Home.Standbys(), string(wire.Standby)+"."+shortID(rand.Text())))
	held, err := lock(ctx, p.dir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer held.Close()
	defer func() {
		if err != nil {
			err = errors.Join(err, p.remove(ctx))
		}
	}()
	now, errNow := s.label(ctx, kind)
	spec, errSpec := p.spec(s.Home, kind)
	if err := errors.Join(errNow, errSpec); err != nil {
		return err
	}
	restore := func(ctx context.Context) error { return s.Restore(ctx, kind, p.Machine, spec) }
	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"check the saved memory", func() error { return s.CheckSnapshot(ctx, kind) }},
		{"make a scratch disk", func() error { return spec.Work.Create(ctx, int64(scratchSize)) }},
		{"restore a standby", func() error { return p.start(ctx, restore) }},
		// The rehearsal begins as the real start will, with a disk being plugged in.
		{"plug the scratch disk in anew", func() error { return cmp.Or(p.DetachWork(ctx, spec.Work), p.AttachWork(ctx, spec.Work)) }},
		{"bring the standby's link up", p.tap().connect},
		{"rehearse a start", func() error { return p.rehearse(ctx, kind) }},
		{"take the standby's link down", p.tap().disconnect},
		{"unplug the scratch disk", func() error { return cmp.Or(p.DetachWork(ctx, spec.Work), os.Remove(string(spec.Work))) }},
		{"pause the standby", func() error { return p.Pause(ctx) }},
	} {
		s.Trace(step.name)
		if err := step.do(); err != nil {
			return err
		}
	}
	s.Trace("label the standby")
	usage, err := p.Usage(ctx)
	if err != nil {
		return err
	}
	if now.Resident = bytesize.Size(usage.Memory); now.Resident > room {
		return tooLarge(now.Resident, room)
	}
	return p.writeLabel(now)
}

// ErrNoStandby says that none of a kind is ready.
var ErrNoStandby = errors.New("there is no standby")

// HasStandby reports, without asking libvirt, whether TakeStandby is worth trying.
func (s Stock) HasStandby(kind Kind) bool {
	return slices.ContainsFunc(s.standbys(), func(p spare) bool {
		saved, err := p.readLabel()
		return err == nil && saved.Kind == kind
	})
}

// TakeStandby gives a stopped machine the paused QEMU of a standby, which has no
// /work yet. It calls takeTap to move that one's tap to where it belongs.
func (s Stock) TakeStandby(ctx context.Context, kind Kind, m *vm.Machine, takeTap func(Tap) error) error {
	for _, p := range s.standbys() {
		if saved, err := p.readLabel(); err == nil && saved.Kind == kind {
			if err := s.take(ctx, p, m, takeTap); !errors.Is(err, ErrNoStandby) {
				return err
			}
		}
	}
	return ErrNoStandby
}

func (s Stock) take(ctx context.Context, p spare, m *vm.Machine, takeTap func(Tap) error) error {
	// Tidy leaves a standby that is ready unlocked, so whoever has this one wants it too.
	held, err := tryLock(p.dir, unix.LOCK_EX)
	if err != nil {
		return ErrNoStandby
	}
	defer held.Close()
	if _, ok := s.ready(ctx, p); !ok {
		return ErrNoStandby
	}
	// Until the takeover is noted, all that a kill leaves is Tidy's to remove.
	if err := os.Remove(p.dir.Label()); err != nil {
		return err
	}
	if err := errors.Join(takeTap(p.tap()), p.tap().Namespace.Remove()); err != nil {
		return err
	}
	return m.TakeOver(p.Machine)
}

// ready returns a standby's label, and whether it is fit to be taken.
func (s Stock) ready(ctx context.Context, p spare) (label, bool) {
	saved, err := p.readLabel()
	if err != nil {
		return saved, false
	}
	now, errNow := s.label(ctx, saved.Kind)
	status, _ := p.Status(ctx)
	return saved, errNow == nil && saved.outdatedBy(now) == nil && status == vm.Status{State: vm.Paused}
}
