package lifecycle

import (
	"context"
	"errors"
	"os"

	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/settings"
	"github.com/paddock/paddock/vm"
)

// Guest is one guest of a Host. Its methods keep Settings up to date with what
// they change, so it is for one goroutine at a time.
type Guest struct {
	Files    paths.Guest
	Settings settings.Settings // zero if the guest came from Host.Guest

	host Host
}

// Host returns the host that the guest came from.
func (g *Guest) Host() Host { return g.host }

// Image returns the golden image that the guest runs on.
func (g *Guest) Image() (images.Image, error) { return g.host.SharedImages().Locate(g.Settings.Image) }

// Record adds to the guest's chronicle, in the name of the user behind the command.
func (g *Guest) Record(record chronicle.Record) error {
	if record.User == "" {
		record.User = g.host.User().Name
	}
	return chronicle.Append(g.Files, record)
}

var errNetworkDown = errors.New("its network is down")

// Dial logs in to the guest, after any start, revert or stop that is under way.
func (g *Guest) Dial(ctx context.Context) (*client.Conn, error) {
	if err := g.awaitOperation(ctx); err != nil {
		return nil, err
	}
	if !g.guard().Linked() {
		return nil, g.explain(ctx, errNetworkDown)
	}
	conn, err := client.Dial(ctx, g.Settings.SSHAddr(), g.Files.Keys())
	if err != nil && ctx.Err() == nil {
		return nil, g.explain(ctx, err)
	}
	return conn, err
}

// explain says why the guest could not be reached, and what to do about it.
func (g *Guest) explain(ctx context.Context, cause error) error {
	switch status, _ := g.machineStatus(ctx); {
	case status.DiskError:
		return g.diskFull()
	case status.State == vm.Stopped && g.folder().Suspended():
		return NotRunning(g.Files.Name, "suspended")
	case status.State == vm.Stopped || status.State == vm.Paused:
		return NotRunning(g.Files.Name, status.State)
	case errors.Is(cause, client.ErrKeyLost):
		return g.keyLost(cause)
	}
	return g.noAnswer(cause)
}

func (g *Guest) machineStatus(ctx context.Context) (vm.Status, error) {
	hv, machine, err := g.host.drivers().connect(ctx, g)
	if err != nil {
		return vm.Status{}, err
	}
	defer hv.Close()
	return machine.Status(ctx)
}

// DomainXML returns libvirt's description of the running guest.
func (g *Guest) DomainXML(ctx context.Context) (string, error) {
	return inspect(ctx, g, func(m *vm.Machine) (string, error) { return m.XML(ctx) })
}

// Console opens the guest's serial port. It takes no lock, so it also shows a
// boot that another command is waiting for.
func (g *Guest) Console(ctx context.Context) (*os.File, error) {
	if err := operator.NeedRoot("open a guest's console"); err != nil {
		return nil, err
	}
	return inspect(ctx, g, func(m *vm.Machine) (*os.File, error) {
		if status, err := m.Status(ctx); err != nil || status.State == vm.Stopped {
			return nil, errors.Join(err, g.explain(ctx, err))
		}
		return m.Console(ctx)
	})
}

// inspect lends the real machine to something that only looks at it.
func inspect[T any](ctx context.Context, g *Guest, look func(*vm.Machine) (T, error)) (T, error) {
	hv, err := vm.Connect(ctx)
	if err != nil {
		var zero T
		return zero, err
	}
	defer hv.Close()
	return look(hv.Machine(string(g.Files.Name), g.folder()))
}

func (g *Guest) folder() vm.Folder { return vm.Folder(g.Files.Machine()) }
func (g *Guest) work() vm.WorkDisk { return vm.WorkDisk(g.Files.Work()) }
func (g *Guest) guard() guard      { return g.host.drivers().guard(g.Settings.Guard()) }

func (g *Guest) warden() wardenControl { return g.host.drivers().warden(g.Files, g.host.Program) }
