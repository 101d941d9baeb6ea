// Package guest runs trials in a Paddock guest, as its root. The source goes in
// as a push does, and the evidence comes out as a pull does.
package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"

	"github.com/gofrs/flock"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/harness"
	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/host/program"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/secrets"
	"github.com/paddock/paddock/internal/secrets/ledger"
	"github.com/paddock/paddock/internal/service"
	"github.com/paddock/paddock/transfer"
	"github.com/paddock/paddock/vm"
)

// All are on /work, so a revert costs neither evidence nor a warm build.
const (
	in    = transfer.In + "/paddock-bench"
	out   = transfer.Out + "/paddock-bench"
	cache = "/work/.cache/paddock-bench"
)

// Runner implements runner.Runner.
type Runner struct {
	Files        paths.Guest
	Benchmark    []string // the command that the chronicle names
	AllowSecrets bool

	guest *lifecycle.Guest
	lock  *flock.Flock
	conn  *client.Conn
}

// Open takes the guest. It does not log in yet, since Reset can mend a guest
// that does not answer.
func (r *Runner) Open(context.Context, string) (_ runner.Machine, err error) {
	if r.guest, err = (lifecycle.Host{Home: r.Files.Home, Program: program.Self()}).Open(r.Files.Name); err != nil {
		return runner.Machine{}, err
	}
	// The harness has a lock too, but a revert would wipe it, and a guest can lie about it.
	r.lock = flock.New(r.Files.Keys(), flock.SetFlag(os.O_RDONLY))
	if locked, err := r.lock.TryLock(); err != nil {
		return runner.Machine{}, err
	} else if !locked {
		return runner.Machine{}, runner.ErrBusy
	}
	return r.describe()
}

// describe adds what only the host knows.
func (r *Runner) describe() (runner.Machine, error) {
	cpuinfo, errCPU := os.ReadFile("/proc/cpuinfo")
	loadavg, errLoad := os.ReadFile("/proc/loadavg")
	s := r.guest.Settings
	machine := runner.Machine{In: in, Out: out, Cache: cache, Facts: evidence.Fingerprint{
		{Field: "image", Value: string(s.Image)},
		{Field: "accelerator", Value: string(s.Accel)},
		{Field: "host cpu", Value: harness.CPUModel(string(cpuinfo))},
	}}
	if s.Accel != vm.KVM {
		machine.Caveats = []string{"measured in an emulated guest, whose times say little about real hardware"}
	}
	machine.Caveats = append(machine.Caveats, harness.Busy("the guest's host", string(loadavg), runtime.NumCPU())...)
	return machine, errors.Join(errCPU, errLoad)
}

// Reset reverts the guest, and describes it as it has come back.
func (r *Runner) Reset(ctx context.Context) (runner.Machine, error) {
	r.hangUp()
	outcome, err := service.Revert.Call(ctx, r.guest, lifecycle.RevertOptions{})
	if err == nil {
		r.guest, err = r.guest.Host().Open(r.Files.Name)
	}
	if err != nil {
		return runner.Machine{}, err
	}
	machine, err := r.describe()
	if outcome.Forced != "" { // it may have cost somebody's work
		machine.Caveats = append(machine.Caveats, "the revert before it took force: "+outcome.Forced)
	}
	return machine, err
}

// Exec notes a command's variables in the guest's ledger before they enter.
func (r *Runner) Exec(ctx context.Context, c runner.Command) (err error) {
	if r.conn == nil {
		if r.conn, err = r.guest.Dial(ctx); err != nil {
			return fmt.Errorf("%w: %w", runner.ErrLost, err)
		}
	}
	if err := ledger.Expose(r.Files, ledger.ViaBench, secrets.Declared(c.Env)); err != nil {
		return err
	}
	var stderr runner.Buffer
	status, err := r.conn.Run(ctx, client.Command{Args: c.Args, Env: c.Env, Setting: wire.Build, Dir: "/", Stdout: c.Stdout, Stderr: &stderr})
	if err != nil {
		r.hangUp()
		return fmt.Errorf("%w: %w", runner.ErrLost, err)
	}
	return stderr.Exit(status)
}

// Send pushes, so the source is screened for credentials.
func (r *Runner) Send(ctx context.Context, dir, job string) error {
	dest := path.Join(in, job)
	_, err := r.guest.Push(ctx, transfer.PushOptions{Options: transfer.Options{Dir: dest}, Sources: []string{dir + "/"}}, r.AllowSecrets)
	if _, ok := errors.AsType[lifecycle.SecretsError](err); ok {
		return advice.Wrap(err, "Whatever enters a guest is public. Take them out of the source, or send them with --allow-secrets.")
	} else if err != nil {
		return err
	}
	record := chronicle.Record{Kind: chronicle.Exec, Action: "bench", Detail: "in " + dest}
	for _, arg := range r.Benchmark {
		record.Args = append(record.Args, secrets.Redact(arg))
	}
	return r.guest.Record(record)
}

// Fetch pulls.
func (r *Runner) Fetch(ctx context.Context, job, dir string) error {
	_, err := r.guest.Pull(ctx, transfer.PullOptions{
		Options: transfer.Options{Dir: path.Join(out, job)},
		Dest:    dir,
		Limits:  transfer.Limits{Size: int64(runner.MaxEvidence), Files: runner.MaxFiles},
	})
	if errors.Is(err, transfer.ErrLimit) {
		return errcode.Limit.Errorf("%v", err) // without its advice: a benchmark cannot change the limits
	}
	return err
}

// Close leaves the guest running.
func (r *Runner) Close(context.Context) error {
	if r.hangUp(); r.lock == nil {
		return nil
	}
	return r.lock.Close()
}

func (r *Runner) hangUp() {
	if r.conn != nil {
		r.conn.Close()
		r.conn = nil
	}
}
