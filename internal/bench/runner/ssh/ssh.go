// Package ssh runs trials on a machine that the user can already log in to. It
// drives OpenSSH's own client, the only thing that understands all of a user's
// configuration: Match, Include, ProxyJump, agents and hardware keys.
package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/bench/runner"
)

// Runner implements runner.Runner.
type Runner struct {
	Host         string // an alias in the user's SSH configuration
	Root         string // absolute, or relative to the account's home
	Unprivileged bool

	client  client
	machine runner.Machine
}

// privilege prints why the account is privileged, if it is. Listing needs no
// password as soon as any one command needs none.
const privilege = `if [ "$(id -u)" = 0 ]; then echo is root
elif sudo -n -k true >/dev/null 2>&1 || sudo -n -k -l >/dev/null 2>&1; then echo has passwordless sudo
fi`

// Open logs in, and makes the root folder.
func (r *Runner) Open(ctx context.Context, _ string) (runner.Machine, error) {
	if err := r.client.connect(ctx, r.Host); err != nil {
		return runner.Machine{}, advice.Wrap(err,
			"Make `ssh %s true` work without a prompt; the key of each host on the way must be in known_hosts.", r.Host)
	}
	if r.Unprivileged {
		why, err := runner.Output(ctx, r, runner.Script(privilege))
		if err == nil && why != "" {
			err = advice.Wrap(fmt.Errorf("the account on %s %.40s, and the profile asks for an unprivileged one", r.Host, strings.TrimSpace(why)),
				"Log in as an ordinary user, or set the profile without --unprivileged and make a new baseline.")
		}
		if err != nil {
			return runner.Machine{}, err
		}
	}
	dir := r.Root
	if !path.IsAbs(dir) {
		dir = "./" + strings.TrimPrefix(dir+"/", "~/")
	}
	root, err := runner.Output(ctx, r, runner.Script(`mkdir -p "$1" && cd "$1" && printf %s "$PWD"`, dir))
	if err != nil {
		return runner.Machine{}, fmt.Errorf("make %s on %s: %w", r.Root, r.Host, err)
	}
	r.machine = runner.Under(root)
	return r.machine, nil
}

// Exec implements runner.Runner.
func (r *Runner) Exec(ctx context.Context, c runner.Command) error {
	return r.run(ctx, c, strings.NewReader(""))
}

func (r *Runner) run(ctx context.Context, c runner.Command, stdin io.Reader) error {
	cmd := r.client.command(ctx, "no")
	cmd.Stdin = io.MultiReader(strings.NewReader(line(c)), stdin)
	if c.Stdout != nil {
		cmd.Stdout = runner.AfterMark(c.Stdout)
	}
	return lost(runner.Run(ctx, cmd))
}

// lost recognises the status that ssh keeps for its own failures.
func lost(err error) error {
	if exit, ok := errors.AsType[runner.ExitError](err); ok && (exit.Status == 255 || exit.Status < 0) {
		return fmt.Errorf("%w: %s", runner.ErrLost, strings.Join(strings.Fields(exit.Error()), " "))
	}
	return err
}

// Send implements runner.Runner.
func (r *Runner) Send(ctx context.Context, dir, job string) error {
	archive := runner.Pack(dir)
	defer archive.Close()
	return r.run(ctx, runner.Extract("-", path.Join(r.machine.In, job)), archive)
}

// Fetch implements runner.Runner.
func (r *Runner) Fetch(ctx context.Context, job, dir string) error {
	return runner.FetchArchive(ctx, r, path.Join(r.machine.Out, job), dir)
}

// Close logs out.
func (r *Runner) Close(context.Context) error { return r.client.close() }
