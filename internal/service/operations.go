package service

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/paddock/paddock/checks"
	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/host/doctor"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/run/project"
	"github.com/paddock/paddock/internal/secrets/ledger"
)

// The operations. A caller may have written any arguments, so whatever the library
// would have checked before the call is checked here.
var (
	Up      = onGuest("up", up)
	Revert  = onGuest("revert", (*lifecycle.Guest).Revert)
	Stop    = ask("stop", (*lifecycle.Guest).Stop)
	Suspend = tell("suspend", (*lifecycle.Guest).Suspend)
	Fork    = change("fork", fork)
	Destroy = ask("destroy", (*lifecycle.Guest).Destroy)
	Purge   = ask("purge", purge)
	Retire  = tell("retire", (*lifecycle.Guest).Retire)
	Check   = onGuest("check", check)

	AddCheckpoint    = onGuest("add-checkpoint", (*lifecycle.Guest).AddCheckpoint)
	RemoveCheckpoint = change("remove-checkpoint", (*lifecycle.Guest).RemoveCheckpoint)

	GrowWork    = change("grow-work", (*lifecycle.Guest).GrowWork)
	RemoveWork  = tell("remove-work", (*lifecycle.Guest).RemoveWork)
	SendWork    = define(Op[None, None]{"send-work", true, sendWork})
	RestoreWork = define(Op[string, None]{"restore-work", true, restoreWork})

	Allow       = change("allow", (*lifecycle.Guest).Allow)
	Deny        = change("deny", (*lifecycle.Guest).Deny)
	RemoveRules = change("remove-rules", (*lifecycle.Guest).RemoveRules)
	swapPolicy  = onGuest("swap-policy", swap)

	Consent  = onHost("consent", consent)
	Diagnose = onHost("diagnose", diagnose)
)

func up(g *lifecycle.Guest, ctx context.Context, opts lifecycle.UpOptions) (lifecycle.Outcome, error) {
	if err := opts.Config.Check(func(key string, problem error) error { return fmt.Errorf("%s: %w", key, problem) }); err != nil {
		return lifecycle.Outcome{}, errcode.Invalid.Wrap(err)
	}
	return g.Up(ctx, opts)
}

func fork(g *lifecycle.Guest, ctx context.Context, copies []names.Guest) error {
	for _, name := range copies {
		if _, err := names.ParseGuest(string(name)); err != nil {
			return err
		}
	}
	return g.Fork(ctx, copies)
}

// Purged is the result of Purge.
type Purged struct {
	Outcome lifecycle.Outcome
	Exposed []ledger.Exposure
}

func purge(g *lifecycle.Guest, ctx context.Context) (p Purged, err error) {
	p.Outcome, p.Exposed, err = g.Purge(ctx)
	return p, err
}

// CheckOptions are those of checks.Options that a caller chooses.
type CheckOptions struct {
	Only       []string
	Internet   checks.Target
	Forbidden  []checks.Target
	Disruptive bool
	OwnerOnly  bool
}

func check(g *lifecycle.Guest, ctx context.Context, opts CheckOptions) (checks.Report, error) {
	host := g.Host()
	return checks.Run(ctx, string(g.Files.Name), checks.Options{
		Only: opts.Only, Internet: opts.Internet, Forbidden: opts.Forbidden, Disruptive: opts.Disruptive,
		OwnerOnly: opts.OwnerOnly || host.Caller != nil, Home: string(host.Home), Program: host.Program,
		Progress: func(step string) {
			host.Events(lifecycle.Event{Guest: g.Files.Name, Kind: lifecycle.Checking, Text: step})
		},
	})
}

func sendWork(ctx context.Context, g *lifecycle.Guest, _ None, contents Contents) (None, error) {
	return None{}, g.SendWork(ctx, contents.Out)
}

func restoreWork(ctx context.Context, g *lifecycle.Guest, name string, contents Contents) (None, error) {
	return None{}, g.RestoreWork(ctx, contents.In, fmt.Sprintf("%.300s", printable.Line(name)))
}

func consent(h lifecycle.Host, ctx context.Context, v project.Version) (None, error) {
	if err := operator.NeedRoot("run a task"); err != nil {
		return None{}, err
	}
	return None{}, project.Consent(ctx, h.Home, h.User().UID, v)
}

func diagnose(h lifecycle.Host, ctx context.Context, _ None) ([]doctor.Result, error) {
	return doctor.Run(ctx, h.Home, doctor.Options{Quick: true})
}

// A policySwap stands for an edit, which cannot go through a socket.
type policySwap struct {
	From [sha256.Size]byte // the digest of what was edited
	To   firewall.Policy
}

func digestOf(p firewall.Policy) [sha256.Size]byte {
	text, _ := json.Marshal(p) // it has been stored as JSON
	return sha256.Sum256(text)
}

var errStale = errors.New("the policy has changed meanwhile")

func swap(g *lifecycle.Guest, ctx context.Context, s policySwap) (done bool, _ error) {
	err := g.ChangePolicy(ctx, func(p *firewall.Policy) error {
		if digestOf(*p) != s.From {
			return errStale
		}
		*p = s.To
		return nil
	})
	if err == errStale {
		return false, nil
	}
	return true, err
}

// ChangePolicy is the guest's method of that name. For a user, it calls edit again
// if somebody else has changed the policy meanwhile.
func ChangePolicy(ctx context.Context, g *lifecycle.Guest, edit func(*firewall.Policy) error) error {
	if !Serves(g.Files.Home) {
		return g.ChangePolicy(ctx, edit)
	}
	for {
		g, err := g.Host().Open(g.Files.Name)
		if err != nil {
			return err
		}
		policy, err := g.Policy()
		if err != nil {
			return err
		}
		from := digestOf(policy)
		if err := edit(&policy); err != nil {
			return err
		}
		if done, err := swapPolicy.Call(ctx, g, policySwap{from, policy}); done || err != nil {
			return err
		}
	}
}
