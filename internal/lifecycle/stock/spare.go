package stock

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/vm"
)

// A spare is a snapshot or a standby. Its folder is called ROLE.ID, and so are its
// domain and its namespace after "paddock-". No guest's name has a dot.
type spare struct {
	*vm.Machine
	dir paths.Spare
}

func (s Stock) spare(dir string) spare {
	return spare{s.Hypervisor.Machine(filepath.Base(dir), vm.Folder(dir)), paths.Spare(dir)}
}

func (s Stock) snapshots() []spare { return s.sparesIn(s.Home.Snapshots()) }
func (s Stock) standbys() []spare  { return s.sparesIn(s.Home.Standbys()) }

func (s Stock) sparesIn(dir string) (all []spare) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			all = append(all, s.spare(filepath.Join(dir, entry.Name())))
		}
	}
	return all
}

func (p spare) name() string { return filepath.Base(string(p.dir)) }

func (p spare) readLabel() (label, error) { return jsonfile.Read[label](p.dir.Label(), labelVersion) }
func (p spare) writeLabel(l label) error  { return jsonfile.Write(p.dir.Label(), l, 0o644) }

func (p spare) tap() Tap { return TapOf("paddock-" + p.name()) }

// spareMAC is what every spare has until a guest's identity replaces it.
var spareMAC = net.HardwareAddr{0x02, 0x70, 0x64, 0xff, 0xff, 0xff}

// scratchSize is less than that of any /work, so a guest can tell when its own has come.
const scratchSize = 16 * bytesize.MiB

func (p spare) spec(home paths.Home, kind Kind) (vm.Spec, error) {
	spec, err := kind.Spec(home)
	spec.Work, spec.Tap, spec.MAC, spec.Anonymous = vm.WorkDisk(p.dir.Work()), p.tap().Name, spareMAC, true
	return spec, err
}

// start lets the machine run once its tap has left the host's namespace, where
// libvirt had to open it. It lets libvirt finish a start that ctx has given up on,
// so that there is something to discard.
func (p spare) start(ctx context.Context, paused func(context.Context) error) error {
	tap := p.tap()
	link := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: tap.Name}, Mode: netlink.TUNTAP_MODE_TAP, Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR,
	}
	if err := errors.Join(tap.Namespace.Create(), netlink.LinkAdd(link)); err != nil {
		return fmt.Errorf("create tap %s: %w", tap.Name, err)
	}
	if err := paused(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	ns, err := tap.Namespace.Open()
	if err != nil {
		return err
	}
	defer ns.Close()
	if err := netlink.LinkSetNsFd(link, int(ns.Fd())); err != nil {
		return fmt.Errorf("move tap %s out of reach: %w", tap.Name, err)
	}
	return p.Resume(ctx)
}

func (k Kind) identity(role wire.Role) wire.Identity {
	return wire.Identity{Role: role, Emulated: k.Accel == vm.TCG}
}

func (p spare) cast(id wire.Identity) error {
	record, err := id.Record()
	if err != nil {
		return err
	}
	return p.WriteIdentity(record)
}

var errNotReady = errors.New("the machine was not ready")

// hasPlayed asks whether the machine's console says that it has played its role.
func (p spare) hasPlayed(role wire.Role) func() bool {
	return func() bool {
		log, _ := os.ReadFile(paths.Machine(p.dir).ConsoleLog())
		return strings.Contains(string(log), role.Done())
	}
}

// await gives up early if the machine stops running.
func (p spare) await(ctx context.Context, limit time.Duration, ready func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w within %s", errNotReady, limit))
	defer cancel()
	for looked := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if ready() {
			return nil
		}
		err := context.Cause(ctx)
		if err == nil && time.Since(looked) > time.Second {
			var status vm.Status
			if status, err = p.Status(ctx); err == nil && status.State != vm.Running {
				err = fmt.Errorf("the machine is %s", status.State)
			}
			looked = time.Now()
		}
		if errors.Is(err, context.Canceled) {
			return err
		} else if err != nil {
			return fmt.Errorf("%w; its console ends:\n%s", err, p.ConsoleTail())
		}
	}
}

// empty ends the machine and removes all that it has but its lock. The label
// goes first and the disks next, so that a start whose caller was killed either
// fails or has a domain by the time that it is looked for.
func (p spare) empty(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	err := os.RemoveAll(p.dir.Label())
	entries, _ := os.ReadDir(string(p.dir))
	for _, entry := range entries {
		if entry.Name() != lockFile {
			err = errors.Join(err, os.RemoveAll(filepath.Join(string(p.dir), entry.Name())))
		}
	}
	return errors.Join(err, p.Discard(ctx), p.tap().remove())
}

// remove leaves the folder if the machine may still be there, for the next Tidy to find.
func (p spare) remove(ctx context.Context) error {
	if err := p.empty(ctx); err != nil {
		return err
	}
	return os.RemoveAll(string(p.dir))
}
