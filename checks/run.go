package checks

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"libvirt.org/go/libvirtxml"

	"github.com/paddock/paddock/firewall"
	prober "github.com/paddock/paddock/internal/check/probe"
	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/warden"
	"github.com/paddock/paddock/vm"
)

// A run is what the checks of one guest share.
type run struct {
	*lifecycle.Guest
	options Options
	id      string // tells this run's names and files from any other's
	began   time.Time
	// timeout is how long to wait for what should happen at once. Only a check that
	// is about to fail uses it up, so it can allow for a very busy host.
	timeout time.Duration

	prober     *prober.Client
	sshAddr    netip.AddrPort
	login      func(context.Context, netip.AddrPort, string) (*client.Conn, error)
	transferer transferer
	scratch    controls // nil unless the guest is the suite's own

	// Each of these is made for the first check that asks.
	internet      func() (target, error)
	network       func() (*network, error)
	domain        func() (*libvirtxml.Domain, error)
	guestKeys     func() (map[string]bool, error)
	qemu, gateway func() (process, error)
	pulled        func() (pulled, error)
	forked        func() (forked, error)
	kernelLog     func() *journal[string]
	records       func() *journal[chronicle.Record]

	mu   sync.Mutex
	undo []func() error
}

func newRun(ctx context.Context, g *lifecycle.Guest, opts Options) *run {
	r := &run{
		Guest: g, options: opts, id: "paddock-check-" + strings.ToLower(rand.Text()[:8]),
		began: time.Now(), timeout: 30 * time.Second, sshAddr: g.Settings.SSHAddr(), login: client.Dial, transferer: g,
	}
	ctx, cancel := context.WithCancel(ctx)
	r.onClose(func() error { cancel(); return nil })
	r.internet = once(ctx, r, findInternet)
	r.network = once(ctx, r, newNetwork)
	r.domain = once(ctx, r, readDomain)
	r.guestKeys = once(ctx, r, keysInGuest)
	r.pulled = once(ctx, r, pullUnsafeFiles)
	r.forked = once(ctx, r, forkAndCompare)
	r.gateway = sync.OnceValues(func() (process, error) { return findProcess("the gateway", r.health().GatewayPID) })
	r.kernelLog = sync.OnceValue(func() *journal[string] { return followKernelLog(r) })
	r.records = sync.OnceValue(func() *journal[chronicle.Record] { return followChronicle(ctx, r) })
	return r
}

func once[T any](ctx context.Context, r *run, prepare func(context.Context, *run) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		return prepare(ctx, r)
	})
}

// connect starts a run on a real guest. One that lets nobody in is still
// checked, as far as the host can see without it.
func connect(ctx context.Context, g *lifecycle.Guest, opts Options) (*run, error) {
	status, err := g.Status(ctx)
	if err != nil {
		return nil, err
	}
	if status.State != vm.Running {
		return nil, lifecycle.NotRunning(g.Files.Name, status.State)
	}
	r := newRun(ctx, g, opts)
	r.qemu = sync.OnceValues(func() (process, error) { return findProcess("QEMU", status.QEMU.PID) })
	// After Ctrl-C the prober still has its files to remove.
	session, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	r.prober = prober.Start(func(stdin io.Reader, stdout io.Writer) error {
		err := r.execute(session, client.Command{Args: []string{wire.Program, "probe"}, Stdin: stdin, Stdout: stdout})
		return withRemedy(err, agentChecks.remedy)
	})
	r.onClose(func() error {
		defer hangUp()
		select {
		case <-r.prober.Close():
		case <-time.After(r.timeout / 3):
		}
		return nil
	})
	return r, nil
}

// execute runs a command in the guest, over a login of its own.
func (r *run) execute(ctx context.Context, cmd client.Command) error {
	return executeIn(ctx, r.Guest, cmd)
}

// ask returns the trimmed output of a script. It is for a scratch guest, whose
// answers can be trusted to be short.
func ask(ctx context.Context, g *lifecycle.Guest, script string) (string, error) {
	var out strings.Builder
	err := executeIn(ctx, g, client.Command{Args: []string{"sh", "-ec", script}, Stdout: &out})
	return strings.TrimSpace(out.String()), err
}

func executeIn(ctx context.Context, g *lifecycle.Guest, cmd client.Command) error {
	conn, err := g.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	cmd.Setting, cmd.Dir = wire.Tool, "/"
	status, err := conn.Run(ctx, cmd)
	if err == nil && status != 0 {
		err = fmt.Errorf("%s ended with status %d", cmd.Args[0], status)
	}
	return err
}

func readDomain(ctx context.Context, r *run) (*libvirtxml.Domain, error) {
	text, err := r.DomainXML(ctx)
	if err != nil {
		return nil, err
	}
	return parseDomain(text)
}

func parseDomain(text string) (*libvirtxml.Domain, error) {
	domain := &libvirtxml.Domain{Devices: &libvirtxml.DomainDeviceList{}}
	return domain, domain.Unmarshal(text)
}

func (r *run) guard() firewall.Guard  { return r.Settings.Guard() }
func (r *run) health() warden.Health  { return warden.ReadHealth(r.Files) }
func (r *run) machine() paths.Machine { return paths.Machine(r.Files.Machine()) }

// await reports whether done came true within limit.
func (r *run) await(ctx context.Context, limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		// Call done once more after the deadline, in case this process slept through it.
		late := time.Now().After(deadline)
		if done() {
			return true
		}
		if late || ctx.Err() != nil {
			return false
		}
		time.Sleep(pause)
	}
}

// tempDir makes a folder on the host that lasts as long as the run.
func (r *run) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", r.id+"-")
	if err == nil {
		r.onClose(func() error { return os.RemoveAll(dir) })
	}
	return dir, err
}

func (r *run) onClose(undo func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.undo = append(r.undo, undo)
}

// close undoes what the run set up. Call it only after the run's checks have ended.
func (r *run) close() (err error) {
	for _, undo := range slices.Backward(r.undo) {
		err = errors.Join(err, undo())
	}
	if err != nil {
		return fmt.Errorf("clean up after the checks: %w", err)
	}
	return nil
}
