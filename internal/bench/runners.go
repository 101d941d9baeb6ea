package bench

import (
	"context"
	"time"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/profile"
	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/bench/runner/e2b"
	"github.com/paddock/paddock/internal/bench/runner/guest"
	"github.com/paddock/paddock/internal/bench/runner/local"
	"github.com/paddock/paddock/internal/bench/runner/ssh"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/sandbox"
)

// A resetter is a runner that can be put in a clean state before a trial. Reset
// is never called while another trial runs, or for a resume.
type resetter interface {
	Reset(ctx context.Context) (runner.Machine, error)
}

// A networkObserver is a runner whose traffic is seen from outside.
type networkObserver interface {
	Network(ctx context.Context, since time.Time) *evidence.Network
}

func (p *Project) runner(run *evidence.Run, o Options, longest time.Duration) runner.Runner {
	switch on := run.Profile; on.Runner {
	case profile.Guest:
		r := guest.Runner{Files: p.home.Guest(names.Guest(on.Guest)), Benchmark: run.Spec.Run, AllowSecrets: o.AllowSecrets}
		if on.Guest == "" {
			config := sandbox.Config{Image: on.Image, CPUs: on.CPUs, Memory: sandbox.Size(on.Memory)}
			return &guest.Fresh{Runner: r, Config: config, From: on.From, Longest: longest}
		}
		return &r
	case profile.SSH:
		return &ssh.Runner{Host: on.Host, Root: on.Root, Unprivileged: on.Unprivileged}
	case profile.E2B:
		return &e2b.Runner{Template: on.Template, KeyEnv: on.KeyEnv}
	}
	return &local.Runner{}
}
