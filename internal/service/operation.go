// Package service lets users run guests of their own. It is a root process on a Unix
// socket, which calls package lifecycle in the name of whoever the kernel says has
// connected. It opens no path and runs no command that a caller names.
//
// Each Op is defined once, for both ends: root calls it in its own process, and a
// user through the socket.
package service

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"

	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/host/program"
	"github.com/paddock/paddock/internal/host/users"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/paths"
)

// Op is something that takes root, and that a user may ask for.
type Op[In, Out any] struct {
	name  string
	guest bool // whether it acts on one
	do    func(context.Context, *lifecycle.Guest, In, Contents) (Out, error)
}

// Contents are what an Op moves in place of a file's path.
type Contents struct {
	In  io.Reader
	Out io.Writer
}

// None stands for no argument, or no result.
type None struct{}

// operation is an Op as the service sees it.
type operation interface {
	onGuest() bool
	serve(context.Context, *lifecycle.Guest, json.RawMessage, Contents) (json.RawMessage, error)
}

var operations = map[string]operation{}

func define[In, Out any](op Op[In, Out]) Op[In, Out] {
	operations[op.name] = op
	return op
}

// onGuest defines an Op by a method of a guest's.
func onGuest[In, Out any](name string, method func(*lifecycle.Guest, context.Context, In) (Out, error)) Op[In, Out] {
	return define(Op[In, Out]{name, true, func(ctx context.Context, g *lifecycle.Guest, in In, _ Contents) (Out, error) {
		return method(g, ctx, in)
	}})
}

// change is onGuest for a method with no result.
func change[In any](name string, method func(*lifecycle.Guest, context.Context, In) error) Op[In, None] {
	return onGuest(name, func(g *lifecycle.Guest, ctx context.Context, in In) (None, error) { return None{}, method(g, ctx, in) })
}

// ask is onGuest for a method with no argument.
func ask[Out any](name string, method func(*lifecycle.Guest, context.Context) (Out, error)) Op[None, Out] {
	return onGuest(name, func(g *lifecycle.Guest, ctx context.Context, _ None) (Out, error) { return method(g, ctx) })
}

// tell is onGuest for a method with neither.
func tell(name string, method func(*lifecycle.Guest, context.Context) error) Op[None, None] {
	return change(name, func(g *lifecycle.Guest, ctx context.Context, _ None) error { return method(g, ctx) })
}

// onHost defines an Op that acts on what is the caller's own, and on no guest.
func onHost[In, Out any](name string, method func(lifecycle.Host, context.Context, In) (Out, error)) Op[In, Out] {
	return define(Op[In, Out]{name, false, func(ctx context.Context, g *lifecycle.Guest, in In, _ Contents) (Out, error) {
		return method(g.Host(), ctx, in)
	}})
}

// Serves reports whether this process's calls go through the service.
func Serves(home paths.Home) bool { return os.Geteuid() != 0 && users.Is(home, os.Geteuid()) }

// NeedRights refuses an account that is neither root nor a user, before it has done any work.
func NeedRights(home paths.Home, action string) error {
	if Serves(home) {
		return nil
	}
	return lifecycle.NeedRights(action)
}

// Call does the Op to a guest. An account that is no user is refused as any but root is.
func (op Op[In, Out]) Call(ctx context.Context, g *lifecycle.Guest, in In) (Out, error) {
	return op.CallWith(ctx, g, in, Contents{})
}

// CallHost is Call for an Op that acts on no guest.
func (op Op[In, Out]) CallHost(ctx context.Context, host lifecycle.Host, in In) (Out, error) {
	return op.Call(ctx, host.Guest(""), in)
}

// CallWith is Call for an Op that moves contents.
func (op Op[In, Out]) CallWith(ctx context.Context, g *lifecycle.Guest, in In, contents Contents) (out Out, _ error) {
	if !Serves(g.Files.Home) {
		return op.do(ctx, g, in, contents)
	}
	args, err := json.Marshal(in)
	if err != nil {
		return out, errcode.Invalid.Wrap(err)
	}
	value, err := call(ctx, g.Host(), request{program.Protocol, op.name, g.Files.Name, args}, contents)
	if value != nil {
		err = cmp.Or(err, json.Unmarshal(value, &out))
	}
	return out, err
}

func (op Op[In, Out]) onGuest() bool { return op.guest }

func (op Op[In, Out]) serve(ctx context.Context, g *lifecycle.Guest, args json.RawMessage, contents Contents) (json.RawMessage, error) {
	if op.guest {
		if err := g.Authorize(); err != nil {
			return nil, err
		}
	}
	in, err := decodeArgs[In](args)
	if err != nil {
		return nil, err
	}
	out, err := op.do(ctx, g, in, contents)
	value, errEncode := json.Marshal(out)
	return value, cmp.Or(err, errEncode)
}
