package envd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock/paddock/sandbox"
)

// Processes registers the process calls. Each process is a job, and all that is known
// of it is in the guest or the job's files, so a restart of the server loses nothing.
func Processes(mux *http.ServeMux) {
	const service = "/process.Process/"
	mux.Handle(service+"Start", connect.NewServerStreamHandler(service+"Start", startProcess, asJSON))
	mux.Handle(service+"Connect", connect.NewServerStreamHandler(service+"Connect", connectToProcess, asJSON))
	mux.Handle(service+"List", connect.NewUnaryHandlerSimple(service+"List", listProcesses, asJSON))
	mux.Handle(service+"StreamInput", connect.NewClientStreamHandlerSimple(service+"StreamInput", streamInput, asJSON))
	for name, act := range map[string]func(context.Context, *sandbox.Process, *processRequest) error{
		"SendInput": func(ctx context.Context, p *sandbox.Process, r *processRequest) error {
			return sendInput(ctx, p, r.Input)
		},
		"CloseStdin": func(ctx context.Context, p *sandbox.Process, _ *processRequest) error { return p.CloseInput(ctx) },
		"SendSignal": func(ctx context.Context, p *sandbox.Process, r *processRequest) error {
			return p.Signal(ctx, syscall.Signal(r.Signal))
		},
		"Update": func(ctx context.Context, p *sandbox.Process, r *processRequest) error {
			if r.Pty == nil {
				return nil
			}
			return p.Resize(ctx, r.Pty.size())
		},
	} {
		mux.Handle(service+name, connect.NewUnaryHandlerSimple(service+name, func(ctx context.Context, r *processRequest) (*struct{}, error) {
			p, err := attach(ctx, r.Process)
			if err != nil {
				return nil, err
			}
			defer p.Close()
			return &struct{}{}, connectError(act(ctx, p, r))
		}, asJSON))
	}
}

func attach(ctx context.Context, to processSelector) (*sandbox.Process, error) {
	p, err := sandboxOf(ctx).Guest.Attach(ctx, int(to.PID), to.Tag)
	return p, connectError(err)
}

func startProcess(ctx context.Context, r *connect.Request[startRequest], stream *connect.ServerStream[processResponse]) error {
	s := sandboxOf(ctx)
	cmd, err := r.Msg.command(userOf(ctx, r.Header()), s.Env)
	if err != nil {
		return connect.NewError(connect.CodeInvalidArgument, err)
	}
	// As at E2B, the call's timeout is the process's too, even if the caller leaves.
	if deadline, ok := ctx.Deadline(); ok && r.Header().Get("Connect-Timeout-Ms") != "" {
		cmd.Timeout = max(time.Until(deadline), time.Millisecond)
	}
	job, err := s.Guest.Start(ctx, cmd)
	if err != nil {
		return connectError(err)
	}
	events := newEventStream(stream.Send, r.Header(), cmd.Terminal != nil)
	if events.terminal {
		// Callers type as soon as they hear of the start, and expect a shell that is ready.
		events.promptWait = 5 * time.Second
	}
	return follow(ctx, job, events, 0)
}

func (r startRequest) command(user string, shared map[string]string) (sandbox.Command, error) {
	cmd := sandbox.Command{
		Args: append([]string{r.Process.Cmd}, r.Process.Args...), User: user, Dir: r.Process.Cwd, Tag: r.Tag,
		OpenInput: r.Pty != nil || r.Stdin == nil || *r.Stdin,
	}
	if r.Process.Cmd == "" {
		return cmd, errors.New("the process has no cmd")
	}
	if first, _, _ := strings.Cut(cmd.Dir, "/"); first != "~" && !path.IsAbs(cmd.Dir) {
		cmd.Dir = strings.TrimSuffix("~/"+cmd.Dir, "/")
	}
	env := map[string]string{}
	maps.Copy(env, shared)
	maps.Copy(env, r.Process.Envs)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if name == "" || strings.Contains(name, "=") {
			return cmd, fmt.Errorf("%.40q cannot be the name of a variable", name)
		}
		cmd.Env = append(cmd.Env, name+"="+env[name])
	}
	if r.Pty != nil {
		cmd.Terminal = &sandbox.Terminal{Term: "xterm-256color", Size: r.Pty.size()}
	}
	return cmd, nil
}

// connectToProcess gives what the process prints from now on, so that a caller who comes
// back sees nothing twice.
func connectToProcess(ctx context.Context, r *connect.Request[processRequest], stream *connect.ServerStream[processResponse]) error {
	p, err := attach(ctx, r.Msg.Process)
	if err != nil {
		return err
	}
	p.Close()
	return follow(ctx, p.Job, newEventStream(stream.Send, r.Header(), p.Terminal), p.Printed)
}

func listProcesses(ctx context.Context, _ *struct{}) (*processList, error) {
	s := sandboxOf(ctx)
	all, err := s.Guest.Processes(ctx)
	var list processList
	for _, p := range all {
		list.Processes = append(list.Processes, listedProcess{configOf(p, s.Env), p.Job.PID(), p.Tag})
	}
	return &list, connectError(err)
}

// configOf undoes startRequest.command.
func configOf(p sandbox.ProcessInfo, shared map[string]string) processConfig {
	config := processConfig{Envs: map[string]string{}}
	if len(p.Args) > 0 {
		config.Cmd, config.Args = p.Args[0], p.Args[1:]
	}
	if p.Dir != "~" {
		config.Cwd = p.Dir
	}
	for _, pair := range p.Env {
		name, value, _ := strings.Cut(pair, "=")
		if common, ok := shared[name]; !ok || common != value {
			config.Envs[name] = value
		}
	}
	return config
}

func sendInput(ctx context.Context, p *sandbox.Process, input processInput) error {
	switch {
	case p.Terminal && input.Stdin != nil:
		return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("process %d has a terminal, so its input goes to the pty", p.Job.PID()))
	case !p.Terminal && input.Pty != nil:
		return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("process %d has no terminal, so its input goes to stdin", p.Job.PID()))
	}
	return p.Send(ctx, slices.Concat(input.Stdin, input.Pty))
}

func streamInput(ctx context.Context, stream *connect.ClientStream[inputEvent]) (*struct{}, error) {
	var p *sandbox.Process
	for stream.Receive() {
		var err error
		switch event := stream.Msg(); {
		case event.Start != nil && p == nil:
			if p, err = attach(ctx, event.Start.Process); err == nil {
				defer p.Close()
			}
		case event.Data != nil && p != nil:
			err = sendInput(ctx, p, event.Data.Input)
		case event.Start != nil || event.Data != nil:
			err = connect.NewError(connect.CodeInvalidArgument, errors.New("a stream of input names its process once, before any data"))
		}
		if err != nil {
			return nil, connectError(err)
		}
	}
	return &struct{}{}, stream.Err()
}
