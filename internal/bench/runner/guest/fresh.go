package guest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/host/program"
	"github.com/paddock/paddock/sandbox"
)

const freshPrefix = "bench-"

// Fresh is a Runner whose guest is made for one trial, of an image or as a fork.
type Fresh struct {
	Runner
	Config  sandbox.Config
	From    string
	Longest time.Duration // that the trial can take

	made *sandbox.Guest
}

// Open makes the guest, or finds the one with that name again.
func (f *Fresh) Open(ctx context.Context, name string) (runner.Machine, error) {
	host, err := sandbox.Open(ctx, sandbox.Options{Home: string(f.Files.Home), Program: program.Self()})
	if err != nil {
		return runner.Machine{}, err
	}
	isNew := name == ""
	if isNew {
		name = freshPrefix + strings.ToLower(rand.Text()[:8])
	} else if !strings.HasPrefix(name, freshPrefix) { // Close would destroy it
		return runner.Machine{}, fmt.Errorf("%.40q is not the guest of a trial", name)
	}
	if f.made, err = host.Guest(name); err == nil && isNew {
		err = f.start(ctx, host)
	}
	if err != nil {
		return runner.Machine{}, err
	}
	f.Files = f.Files.Home.Guest(names.Guest(name))
	machine, err := f.Runner.Open(ctx, "")
	machine.ID = name
	return machine, err
}

func (f *Fresh) start(ctx context.Context, host *sandbox.Host) error {
	if f.From != "" {
		prepared, err := host.Guest(f.From)
		if err == nil {
			_, err = prepared.Fork(ctx, f.made.Name())
		}
		if err != nil {
			return err
		}
	}
	// If nobody comes back for it, it stops, and gives way when its user lacks quota.
	_, err := f.made.Up(ctx, sandbox.UpOptions{Config: f.Config, TTL: f.Longest + 24*time.Hour, Disposable: true})
	return err
}

// Close removes the guest. Its records stay for a week.
func (f *Fresh) Close(ctx context.Context) error {
	err := f.Runner.Close(ctx)
	if f.made != nil {
		if failure := f.made.Retire(ctx); !errors.Is(failure, sandbox.ErrNoGuest) && !errors.Is(failure, sandbox.ErrPermission) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
