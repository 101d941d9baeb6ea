package bench

import (
	"context"
	"time"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/profile"
	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/bench/runner/e2b"
	"github.com/paddock/paddock/internal/bench/runner/local"
	"github.com/paddock/paddock/internal/bench/runner/ssh"
)

// A resetter is a runner that can be put in a clean state before a trial. Reset
// is called only on a vacant machine, and never for a resume.
type resetter interface {
	Reset(ctx context.Context) error
}

// A witness is a runner whose traffic is seen from outside.
type witness interface {
	Network(since time.Time) *evidence.Network
}

func (p *Project) runner(on profile.Profile, env []string, o Options) runner.Runner {
	switch on.Runner {
	case profile.Local:
		return &local.Runner{}
	case profile.SSH:
		return &ssh.Runner{Host: on.Host, Root: on.Root, Unprivileged: on.Unprivileged}
	case profile.E2B:
		return &e2b.Runner{Template: on.Template, KeyEnv: on.KeyEnv}
	}
	return nil
}
