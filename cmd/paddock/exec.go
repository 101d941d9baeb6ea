package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/host/terminal"
	"github.com/paddock/paddock/sandbox"
)

// exitNoStatus is what ssh returns when the command has no status of its own.
const exitNoStatus = 255

// sessionFlags are what exec and shell share.
type sessionFlags struct {
	opts   sandbox.Command
	env    []string
	tty    bool
	detach bool
}

func (s *sessionFlags) addTo(a *app, cmd *cobra.Command) {
	a.jsonFailureFlag(cmd)
	cmd.Flags().StringVarP(&s.opts.User, "user", "u", "", "run as `USER` in the guest (default: the image's user, or root)")
	cmd.Flags().StringVar(&s.opts.Dir, "dir", "", "start in `DIR`, absolute or below /work (default /work)")
	cmd.Flags().StringArrayVarP(&s.env, "env", "e", nil, "set `KEY[=VALUE]`; without a value, take it from this environment")
}

func newExec(a *app) *cobra.Command {
	var s sessionFlags
	cmd := &cobra.Command{
		Use:   "exec NAME [flags] -- COMMAND...",
		Short: "Run a command in a guest",
		Long: `Run a command in a guest, as root in /work. Its arguments arrive exactly as
given: no shell reads them, so ask for one with sh -c.

The exit status is the command's own, or 255 if it has none. Ctrl-C and
--timeout end the command and all that it started. What it leaves running when
it exits by itself, such as a tmux session, lives on.

With --detach the command becomes a job: it has no input, outlives this process,
and its ID is printed at once. See paddock job.`,
		Example: `  paddock exec dev -- make test
  paddock exec dev --user agent --timeout 10m -- sh -c 'cd app && npm test'
  paddock exec dev --detach -- make test
  paddock exec dev -t -- tmux attach`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usagef("missing NAME")
			}
			// Flags may follow the name, but those after the command are its own.
			if err := cmd.Flags().Parse(args[1:]); err != nil {
				return usageError{explainFlagError(cmd, err)}
			}
			if help, _ := cmd.Flags().GetBool("help"); help {
				return cmd.Help()
			}
			if s.opts.Args = cmd.Flags().Args(); len(s.opts.Args) == 0 {
				return usagef("missing COMMAND")
			}
			if s.opts.Timeout < 0 {
				return usagef("--timeout cannot be negative")
			}
			if s.detach && s.tty {
				return usagef("a job has no terminal, so --detach cannot go with --tty")
			} else if s.detach {
				return exitAs(0, s.start(cmd.Context(), a, args[0]))
			}
			return s.run(cmd.Context(), a, args[0])
		},
	}
	s.addTo(a, cmd)
	durationVar(cmd.Flags(), &s.opts.Timeout, "timeout", 0, "end the command after this long, such as 90s, 2h or 3d; 0 is no limit")
	cmd.Flags().BoolVarP(&s.tty, "tty", "t", false, "give the command a terminal")
	cmd.Flags().BoolVarP(&s.detach, "detach", "d", false, "start the command as a job, and print its ID")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func (s *sessionFlags) run(ctx context.Context, a *app, name string) (err error) {
	opts := s.opts
	if opts.Env, err = resolveEnv(s.env); err != nil {
		return err
	}
	stderr := &lineTracker{Writer: a.stderr}
	opts.Stdin, opts.Stdout, opts.Stderr = terminal.Input(a.stdin), a.stdout, stderr
	if s.tty {
		var restore func()
		opts.Terminal, opts.Stdin, restore = terminal.Lend(a.stdin)
		defer restore()
	}

	status := 0
	guest, err := a.guest(ctx, name)
	if err == nil {
		status, err = guest.Exec(ctx, opts)
	}
	if err != nil {
		stderr.endLine()
	}
	return exitAs(status, err)
}

// startedJob is the result of exec --detach.
type startedJob struct {
	ID string `json:"id"`
}

func (s *sessionFlags) start(ctx context.Context, a *app, name string) (err error) {
	opts := s.opts
	if opts.Env, err = resolveEnv(s.env); err != nil {
		return err
	}
	guest, err := a.guest(ctx, name)
	if err != nil {
		return err
	}
	job, err := guest.Start(ctx, opts)
	if err != nil {
		return err
	}
	return report(a, startedJob{job.ID()}, func(w io.Writer) { fmt.Fprintln(w, job.ID()) })
}

// exitAs ends paddock as a command in a guest ended.
func exitAs(status int, err error) error {
	switch _, misused := errors.AsType[usageError](err); {
	case misused:
		return err
	case err != nil:
		return exitError{exitNoStatus, err}
	case status != 0:
		return exitError{status: status}
	}
	return nil
}

// A lineTracker knows whether what was last written through it ended its line.
type lineTracker struct {
	io.Writer
	midLine atomic.Bool
}

func (l *lineTracker) Write(p []byte) (int, error) {
	if len(p) > 0 {
		l.midLine.Store(p[len(p)-1] != '\n')
	}
	return l.Writer.Write(p)
}

// endLine lets a failure be a line of its own.
func (l *lineTracker) endLine() {
	if l.midLine.Load() {
		fmt.Fprintln(l)
	}
}

// resolveEnv turns --env flags into KEY=VALUE pairs. Its errors quote no value.
func resolveEnv(flags []string) (pairs []string, err error) {
	for _, flag := range flags {
		key, value, given := strings.Cut(flag, "=")
		if key == "" {
			return nil, usagef("--env needs a name, as in --env KEY=VALUE")
		}
		if !given {
			if value, given = os.LookupEnv(key); !given {
				return nil, usagef("--env %.40s: no such variable here (sudo drops most of them)", key)
			}
		}
		pairs = append(pairs, key+"="+value)
	}
	return pairs, nil
}
