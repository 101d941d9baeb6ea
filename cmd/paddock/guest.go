package main

import (
	"context"
	"fmt"
	"time"

	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/host/program"
	"github.com/paddock/paddock/sandbox"
)

// host opens the library, with this very program for wardens and guests.
func (a *app) host(ctx context.Context) (*sandbox.Host, error) {
	return sandbox.Open(ctx, sandbox.Options{Home: string(a.home), Program: program.Self(), Progress: a.show})
}

// guest returns the guest named on the command line, which need not exist.
func (a *app) guest(ctx context.Context, name string) (*sandbox.Guest, error) {
	host, err := a.host(ctx)
	if err != nil {
		return nil, err
	}
	guest, err := host.Guest(name)
	if err != nil {
		return nil, usageError{err}
	}
	return guest, nil
}

// show puts an event on standard error.
func (a *app) show(event sandbox.Event) {
	switch event.Kind {
	case sandbox.Warning:
		a.warn(event.Err)
	case sandbox.Expanded, sandbox.Output:
		a.progress.Notef("%s", event.Text)
	case sandbox.Made:
		a.progress.Notef("Running in %s. If this is cut off, `%s` brings the work back.", event.Guest, a.resumeCommand(event.Guest))
	case sandbox.Detail:
		a.progress.Trace(event.Text)
	case sandbox.Transferring:
		a.progress.Bar(event.Text, int64(event.Done), int64(event.Total))
	default:
		a.progress.Step(event.Text)
	}
}

func (a *app) warn(err error) {
	if next := a.adviceOn(err); next != "" {
		a.progress.Notef("Warning: %v.\n%s", err, next)
	} else {
		a.progress.Notef("Warning: %v.", err)
	}
}

// change is the result of a command that starts or ends a guest.
type change struct {
	Name string `json:"name"`
	sandbox.Outcome
	Seconds float64 `json:"seconds"`
}

// change times a change, and warns of whatever did not go smoothly.
func (a *app) change(name string, outcome sandbox.Outcome, began time.Time) change {
	if outcome.Forced != "" {
		a.progress.Notef("It took force: %s.", printable.Line(outcome.Forced))
	}
	if outcome.Degraded != "" {
		a.progress.Notef("%s is degraded: %s.\n%s", name, printable.Line(outcome.Degraded), repairWork(name))
	}
	return change{name, outcome, time.Since(began).Round(time.Millisecond).Seconds()}
}

// repairWork is the remedy for a guest that is degraded.
func repairWork(name string) string {
	return fmt.Sprintf("Nothing has been formatted. Save the disk with `sudo paddock work backup %[1]s FILE`, "+
		"repair it with `paddock exec %[1]s --dir / -- sh -c 'umount -Aq /dev/vdb; e2fsck -y /dev/vdb'`, then run `sudo paddock up %[1]s`.", name)
}

func cpus(n int) string {
	if n == 1 {
		return "1 CPU"
	}
	return fmt.Sprintf("%d CPUs", n)
}
