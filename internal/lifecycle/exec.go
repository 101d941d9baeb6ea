package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/secrets"
	"github.com/paddock/paddock/internal/secrets/ledger"
)

// ExecOptions are the options of Exec.
type ExecOptions struct {
	client.Command
	Timeout time.Duration // counted from the login; zero means none

	// Attach, if set, is called once the guest has answered, just before the
	// command starts.
	Attach func() error
}

// Exec runs a command as client.Conn.Run does, and records its start, its
// end and any credential that it carries in.
func (g *Guest) Exec(ctx context.Context, opts ExecOptions) (status int, err error) {
	conn, err := g.Dial(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	purged, stopWatching := g.watchForPurge()
	defer stopWatching()
	if err := g.expose(opts.Command); err != nil {
		return 0, fmt.Errorf("record the credentials that the command carries: %w", err)
	}
	record := describe(opts.Command)
	// A full host disk must not lock the operator out of the guest that filled it.
	if err := g.Record(record); err != nil {
		g.warnf("this command is not in the chronicle: %w", err)
	}
	began := time.Now()
	var once sync.Once
	recordEnd := func(status *int, err error) {
		once.Do(func() {
			record.Action, record.Detail, record.Status, record.Seconds = "exit", "", status, secondsSince(began)
			if err != nil {
				record.Status, record.Detail = nil, secrets.Redact(err.Error())
			}
			if !purged() {
				_ = g.Record(record)
			}
		})
	}
	defer func() { recordEnd(&status, err) }()
	defer ifSlowToEnd(ctx, func() { recordEnd(nil, context.Cause(ctx)) })()

	if opts.Attach != nil {
		if err := opts.Attach(); err != nil {
			return 0, fmt.Errorf("set up the terminal: %w", err)
		}
	}
	running, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer end(nil)
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), ErrHungUp) {
			conn.Close() // before Run can ask for the command to be ended
		}
		end(context.Cause(ctx))
	})()
	if opts.Timeout > 0 {
		var cancel context.CancelFunc
		running, cancel = context.WithTimeoutCause(running, opts.Timeout, errcode.Timeout.Errorf("the command timed out after %v", opts.Timeout))
		defer cancel()
	}
	if status, err = conn.Run(running, opts.Command); err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return status, err
}

func (g *Guest) expose(cmd client.Command) error {
	findings, err := secrets.Scan("command line", strings.NewReader(strings.Join(cmd.Args, "\n")))
	if err == nil && len(findings) > 0 {
		err = ledger.Expose(g.Files, ledger.ViaExec, findings)
	}
	if err == nil && len(cmd.Env) > 0 {
		err = ledger.ExposeEnv(g.Files, ledger.ViaExec, cmd.Env)
	}
	return err
}

// describe names the command's variables, but never gives their values.
func describe(cmd client.Command) chronicle.Record {
	record := chronicle.Record{Kind: chronicle.Exec, Action: "exec"}
	if len(cmd.Args) == 0 {
		record.Action = "shell"
	}
	for _, arg := range cmd.Args {
		record.Args = append(record.Args, secrets.Redact(arg, cmd.Private...))
	}
	var details []string
	if cmd.User != "" {
		details = append(details, "as "+cmd.User)
	}
	if cmd.Dir != "" {
		details = append(details, "in "+cmd.Dir)
	}
	for _, pair := range cmd.Env {
		name, _, _ := strings.Cut(pair, "=")
		details = append(details, "with $"+name)
	}
	record.Detail = strings.Join(details, ", ")
	return record
}
