package sandbox

import (
	"context"
	"io"
	"time"

	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/lifecycle"
)

// Command is a process to run in a guest.
type Command struct {
	// Args arrive exactly as given, with no shell between. None means a login shell.
	Args []string
	User string   // if empty, an imported image's user, or else root
	Dir  string   // absolute, or below the default: an imported image's folder, or else /work
	Env  []string // KEY=VALUE, added to a login's environment
	// Private are values in Args that the guest's log is to leave out, as it does those
	// that look like credentials.
	Private []string

	// A nil stream is empty, or discarded. Stdout and Stderr may be the same
	// writer. Exec does not wait for Stdin to end, so a Read of it may still be
	// under way when Exec returns.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// Timeout is counted from the login, and ends the command with [ErrTimeout].
	Timeout time.Duration
	// Terminal, if set, gives the command one. All output then goes to Stdout.
	Terminal *Terminal

	// OpenInput and Tag are only for [Guest.Start]. OpenInput takes the place of Stdin,
	// and keeps the input open for [Process.Send]. Tag is a name for [Guest.Attach].
	OpenInput bool
	Tag       string
}

// Terminal describes a pseudo-terminal.
type Terminal struct {
	Term    string // the value of TERM
	Size    WindowSize
	Resized <-chan WindowSize // may be nil
	// Attach, if set, is called once the guest has answered, just before the
	// command starts. That is when to put a real terminal in raw mode: until
	// then, Ctrl-C should still reach the caller.
	Attach func() error
}

// WindowSize is the size of a terminal, in characters.
type WindowSize struct{ Cols, Rows int }

// Exec runs a command and returns its exit status as a shell would give it: 128
// plus the number of a fatal signal, or 127 if there is no such program. An error
// means that there is no status.
//
// Processes that the command leaves behind live on. But if ctx ends or the timeout
// passes first, all that it started are killed.
//
// The command is recorded in the guest's log, and any credential among its
// arguments and variables is listed as exposed.
func (g *Guest) Exec(ctx context.Context, cmd Command) (status int, err error) {
	defer export(ctx, &err)
	if cmd.Timeout < 0 {
		return 0, errcode.Invalid.Errorf("a timeout cannot be negative")
	}
	if cmd.OpenInput || cmd.Tag != "" {
		return 0, errcode.Invalid.Errorf("only a job can have a tag, or an input that stays open")
	}
	inner, err := g.open()
	if err != nil {
		return 0, err
	}
	opts := lifecycle.ExecOptions{Timeout: cmd.Timeout, Command: client.Command{
		Args: cmd.Args, User: cmd.User, Dir: cmd.Dir, Env: cmd.Env, Private: cmd.Private, Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr,
	}}
	if t := cmd.Terminal; t != nil {
		sizes, done := make(chan client.Size), make(chan struct{})
		defer close(done)
		go relaySizes(t.Resized, sizes, done)
		opts.Terminal, opts.Attach = &client.Terminal{Term: t.Term, Size: client.Size(t.Size), Resized: sizes}, t.Attach
	}
	return inner.Exec(ctx, opts)
}

func relaySizes(from <-chan WindowSize, to chan<- client.Size, done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case size, open := <-from:
			if !open {
				return
			}
			select {
			case to <- client.Size(size):
			case <-done:
			}
		}
	}
}
