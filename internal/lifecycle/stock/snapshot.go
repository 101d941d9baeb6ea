package stock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/format/userpath"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/vm"
)

// ErrNoSnapshot says that no guest of a kind has run, or not for long.
var ErrNoSnapshot = errors.New("there is no saved memory")

// ErrNoBoot marks a failure of MakeSnapshot that booting the guest itself would meet too.
var ErrNoBoot = errors.New("the image does not boot")

// snapshot names the folder for its home too, since all homes share libvirt.
func (s Stock) snapshot(kind Kind) spare {
	id := shortID(fmt.Sprintf("%s %s %d %d %d %s", userpath.Real(string(s.Home)), kind.Image, kind.CPUs, kind.Memory, kind.Disk, kind.Accel))
	return s.spare(filepath.Join(s.Home.Snapshots(), string(wire.Snapshot)+"."+id))
}

// CheckSnapshot returns nil if the kind has a snapshot that is intact and fits
// this host. Otherwise it says what has changed.
func (s Stock) CheckSnapshot(ctx context.Context, kind Kind) error {
	p := s.snapshot(kind)
	saved, err := p.readLabel()
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNoSnapshot
	}
	now, errNow := s.label(ctx, kind)
	spec, errSpec := p.spec(s.Home, kind)
	if err := errors.Join(err, errNow, errSpec); err != nil {
		return err
	}
	if err := saved.outdatedBy(now); err != nil {
		return err
	}
	return p.CheckPair(ctx, spec)
}

// MakeSnapshot boots the kind's image and saves its memory, unless another command
// does so first. With anew, it does so in any case. It calls saving after the boot.
func (s Stock) MakeSnapshot(ctx context.Context, kind Kind, anew bool, saving func()) (err error) {
	p := s.snapshot(kind)
	held, err := lock(ctx, p.dir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer held.Close()
	if !anew && s.CheckSnapshot(ctx, kind) == nil {
		return nil
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.remove(ctx))
		}
	}()
	now, errNow := s.label(ctx, kind)
	spec, errSpec := p.spec(s.Home, kind)
	seed, errSeed := Seed(s.Program, spec.Arch)
	if err := errors.Join(errNow, errSpec, errSeed, p.empty(ctx)); err != nil {
		return err
	}
	if err := errors.Join(p.WriteSeed(ctx, seed), spec.Work.Create(ctx, int64(scratchSize)), p.cast(kind.identity(wire.Snapshot))); err != nil {
		return err
	}
	if err := p.start(ctx, func(ctx context.Context) error { return p.Boot(ctx, spec) }); err != nil {
		return err
	}
	// Only slowness can be at fault: emulation inside an emulated host takes minutes.
	limit := map[vm.Accel]time.Duration{vm.KVM: 5 * time.Minute, vm.TCG: 20 * time.Minute}[kind.Accel]
	if err := p.await(ctx, limit, p.hasPlayed(wire.Snapshot)); errors.Is(err, errNotReady) {
		return fmt.Errorf("%w: %w", ErrNoBoot, err)
	} else if err != nil {
		return err
	}
	saving()
	if err := errors.Join(p.Save(ctx, spec), p.tap().remove()); err != nil {
		return err
	}
	return p.writeLabel(now)
}

// Restore starts a machine, paused, from a snapshot that CheckSnapshot has passed.
func (s Stock) Restore(ctx context.Context, kind Kind, m *vm.Machine, spec vm.Spec) error {
	p := s.snapshot(kind)
	held, err := lock(ctx, p.dir, unix.LOCK_SH)
	if err != nil {
		return err
	}
	defer held.Close()
	if _, err := p.readLabel(); err != nil { // it has been collected since
		return err
	}
	return m.Clone(ctx, spec, p.Folder)
}

// Want notes that a guest of the kind has just started. The kinds that were wanted
// last get the standbys, and keep their snapshots longest.
func (s Stock) Want(kind Kind) {
	_ = os.Chtimes(s.snapshot(kind).dir.Label(), time.Time{}, time.Now()) // it may have no snapshot
}

func (p spare) lastWanted() time.Time {
	info, err := os.Stat(p.dir.Label())
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
