package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/paddock/paddock/internal/guest/wire"
)

// Command is a process to run in a guest.
type Command struct {
	Args []string // passed as they are, with no shell; none means a login shell
	User string   // root if empty
	Dir  string   // /work if empty, or the user's home while /work is missing
	Env  []string // KEY=VALUE, added to a login's environment

	// Private are values that no record of Args may hold.
	Private []string

	// Setting is for Paddock's own commands. Without one, the command gets a login's.
	Setting wire.Setting

	// Run does not wait for Stdin to end, and a Read of it may still be under
	// way when Run returns. Nil streams are empty, or discarded.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	Terminal *Terminal // with one, all output goes to Stdout

	// These are for a job; see wire.Job.
	OpenInput bool
	Tag       string
}

// Terminal asks for a pseudo-terminal.
type Terminal struct {
	Term    string // the value of TERM
	Size    Size
	Resized <-chan Size // may be nil
}

// Size is a terminal's, in characters.
type Size struct{ Cols, Rows int }

// Run runs a command and returns its exit status as a shell would give it: 128
// plus the number of a fatal signal, 127 if there is no such program. An error
// means that there is no status.
//
// Processes that the command leaves behind live on. But if ctx ends first, all
// that it started are killed, and the error is the context's cause.
func (c *Conn) Run(ctx context.Context, cmd Command) (status int, err error) {
	request, err := cmd.encode()
	if err != nil {
		return 0, err
	}
	life, release := context.WithCancel(c.alive)
	defer release()
	opening, cancel := within(ctx, c.timeout)
	defer cancel()
	exited := make(chan *wire.Exit, 1)
	channel, err := c.open(opening, life, cmp.Or(string(cmd.Setting), wire.Run), nil, func(requests <-chan *ssh.Request) { awaitExit(requests, exited) })
	if isUnknownChannel(err) && cmd.Setting != "" {
		return c.Run(ctx, cmd.forOldServer())
	}
	if err != nil {
		return 0, err
	}
	go func() {
		if wire.WriteFrame(channel, request) == nil && cmd.Stdin != nil {
			_, _ = io.Copy(channel, cmd.Stdin) // a command need not read it all
		}
		_ = channel.CloseWrite()
	}()
	if cmd.Terminal != nil {
		go relaySizes(life, cmd.Terminal.Resized, channel)
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	output := newOutput(fail)
	defer output.close()
	finished := make(chan *wire.Exit, 1)
	go func() {
		var streams sync.WaitGroup
		streams.Go(func() { output.copy(cmd.Stdout, channel) })
		streams.Go(func() { output.copy(cmd.Stderr, channel.Stderr()) })
		streams.Wait()
		finished <- <-exited
	}()

	select {
	case exit := <-finished:
		if ctx.Err() != nil || exit == nil {
			return 0, c.lost(ctx)
		} else if exit.Failure != "" {
			return 0, errors.New(sanitize(exit.Failure))
		}
		return int(min(exit.Status, 255)), nil
	case <-ctx.Done():
		// The answer comes once the processes are gone.
		ending, cancel := within(context.Background(), c.timeout/3)
		defer cancel()
		_, _ = await(ending, func() (bool, error) { return channel.SendRequest(wire.End, true, nil) })
		return 0, context.Cause(ctx)
	}
}

func (cmd Command) encode() (wire.Command, error) {
	request := wire.Command{Args: wire.Pack(cmd.Args), Env: wire.Pack(cmd.Env), User: cmd.User, Dir: cmd.Dir}
	if t := cmd.Terminal; t != nil {
		request.Terminal, request.Term = true, t.Term
		request.Cols, request.Rows = uint32(t.Size.Cols), uint32(t.Size.Rows)
	}
	if slices.ContainsFunc(slices.Concat(cmd.Args, cmd.Env), func(s string) bool { return strings.ContainsRune(s, 0) }) {
		return request, errors.New("an argument or variable holds a NUL byte, which Linux cannot pass")
	}
	if size := len(ssh.Marshal(request)); size > wire.MaxCommand {
		return request, fmt.Errorf("the command and its variables take %d bytes, and the limit is %d", size, wire.MaxCommand)
	}
	return request, nil
}

// awaitExit refuses every request, and sends on the first Exit among them, or
// nil if the channel closes without one.
func awaitExit(requests <-chan *ssh.Request, exited chan<- *wire.Exit) {
	defer ssh.DiscardRequests(requests)
	defer close(exited)
	for request := range requests {
		_ = request.Reply(false, nil)
		if exit, err := wire.Decode[wire.Exit](request.Payload); request.Type == wire.Exited && err == nil {
			exited <- &exit
			return
		}
	}
}

func relaySizes(ctx context.Context, sizes <-chan Size, channel ssh.Channel) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, open := <-sizes:
			if !open {
				return
			}
			_, _ = channel.SendRequest(wire.Resized, false, ssh.Marshal(wire.Size{Cols: uint32(size.Cols), Rows: uint32(size.Rows)}))
		}
	}
}
