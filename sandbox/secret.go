package sandbox

import (
	"context"
	"fmt"
	"time"

	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/secrets"
	"github.com/paddock/paddock/internal/secrets/budget"
	"github.com/paddock/paddock/internal/secrets/ledger"
	"github.com/paddock/paddock/internal/secrets/store"
	"github.com/paddock/paddock/internal/service"
	"github.com/paddock/paddock/internal/warden/broker"
)

// Secret describes a key that a guest can use without holding it: the guest sends
// its requests to the broker, which adds the key and passes them on over TLS.
type Secret struct {
	// Label names the secret. One that is also the name of a preset uses that preset.
	Label string `json:"label"`
	// Preset fills in what is left empty below: "anthropic", "openai" or "git".
	Preset string `json:"-"`

	Upstream string   `json:"upstream"`          // the one https URL that the key is sent to
	Header   string   `json:"header"`            // that carries it; "Authorization: Bearer"
	User     string   `json:"user,omitempty"`    // makes it the password of basic authentication
	Methods  []string `json:"methods,omitempty"` // none means any
	Paths    []string `json:"paths,omitempty"`   // patterns below Upstream, with * and **; none means any
	Env      string   `json:"env,omitempty"`     // the guest's variable for a placeholder
	URLEnv   string   `json:"url_env,omitempty"` // the guest's variable for URL
	// Budget limits its use. When a secret is added again, a limit that is zero stays as it was.
	Budget Budget `json:"budget,omitzero"`

	// The rest is set by Paddock.
	Git         bool      `json:"git,omitempty"` // the guest's git goes to Upstream through the broker
	Fingerprint string    `json:"fingerprint"`   // the start of the value's SHA-256
	Added       time.Time `json:"added"`
	URL         string    `json:"url"`               // what the guest uses in place of Upstream; empty from a Host
	LentBy      string    `json:"lent_by,omitempty"` // the account whose own secret it is, if it is only lent
	Used        Use       `json:"used"`              // by all the guests that share it
}

// Validate fails with [ErrInvalid] if [Guest.AddSecret] would refuse s whatever
// its value, so that a program can find out before it asks for one.
func (s Secret) Validate() error {
	_, err := s.complete()
	return exported(err)
}

func (s Secret) complete() (store.Secret, error) {
	target := broker.Target{Label: s.Label, Upstream: s.Upstream, Header: s.Header, User: s.User, Methods: s.Methods, Paths: s.Paths}
	complete, err := store.Secret{Target: target, Env: s.Env, URLEnv: s.URLEnv, Budget: budget.Limits(s.Budget)}.Complete(s.Preset)
	complete.Git = complete.Git || s.Git // so that a secret from Secrets can be given a new value
	return complete, errcode.Invalid.Wrap(err)
}

func (h *Host) newSecret(s lifecycle.Secret) Secret {
	secret := Secret{
		Label: s.Label, Upstream: s.Upstream, Header: s.Header, User: s.User, Methods: s.Methods, Paths: s.Paths,
		Env: s.Env, URLEnv: s.URLEnv, Git: s.Git, Fingerprint: string(s.Fingerprint), Added: s.Added, Budget: Budget(s.Budget), Used: Use(s.Used),
	}
	if s.Loan != nil {
		secret.LentBy = operator.NameOf(s.Loan.UID)
	}
	if s.Uncounted != "" {
		h.warn("", fmt.Errorf("the use of %s is not known: %s", s.Label, s.Uncounted))
	}
	return secret
}

func (h *Host) warn(guest names.Guest, err error) {
	h.relay(lifecycle.Event{Guest: guest, Kind: lifecycle.Warning, Text: err.Error(), Err: err})
}

// secretsOf returns newSecret for the secrets of one guest.
func (h *Host) secretsOf(g *lifecycle.Guest) func(lifecycle.Secret) Secret {
	return func(s lifecycle.Secret) Secret {
		secret := h.newSecret(s)
		secret.URL = s.BaseURL(g.BrokerAddr())
		return secret
	}
}

func (g *Guest) changeSecret(change func(service.Keeper) (lifecycle.Secret, error)) (Secret, error) {
	inner, err := g.open()
	if err != nil {
		return Secret{}, err
	}
	changed, err := change(service.SecretsOf(inner))
	if err != nil {
		return Secret{}, err
	}
	return g.host.secretsOf(inner)(changed), nil
}

// AddSecret gives the guest's broker a key, in place of any with the same label,
// whose count it carries on. Commands that start from now on get its variables.
func (g *Guest) AddSecret(ctx context.Context, secret Secret, value string) (_ Secret, err error) {
	defer export(ctx, &err)
	complete, err := secret.complete()
	if err != nil {
		return Secret{}, err
	}
	return g.changeSecret(func(k service.Keeper) (lifecycle.Secret, error) { return k.AddSecret(ctx, complete, value) })
}

// RemoveSecret takes a key from the broker, cuts the requests that use it, and
// returns what it was. Of a key that is lent, it only ends this guest's loan.
func (g *Guest) RemoveSecret(ctx context.Context, label string) (_ Secret, err error) {
	defer export(ctx, &err)
	return g.changeSecret(func(k service.Keeper) (lifecycle.Secret, error) { return k.RemoveSecret(ctx, label) })
}

// Secrets lists what the guest's broker holds. Nothing returns a value.
func (g *Guest) Secrets(ctx context.Context) (_ []Secret, err error) {
	defer export(ctx, &err)
	inner, err := g.open()
	if err != nil {
		return nil, err
	}
	held, err := service.SecretsOf(inner).Secrets(ctx)
	return convert(held, g.host.secretsOf(inner)), err
}

// Finding is something that looks like a credential.
type Finding struct {
	Path        string `json:"path"`           // a file, or $NAME for a variable
	Line        int    `json:"line,omitempty"` // 0 where the whole is the credential
	Kind        string `json:"kind"`           // in words, such as "GitHub token"
	Fingerprint string `json:"fingerprint"`    // the start of the value's SHA-256
}

// Place returns PATH:LINE, safe to print.
func (f Finding) Place() string { return secrets.Finding{Path: f.Path, Line: f.Line}.Place() }

func newFinding(f secrets.Finding) Finding {
	return Finding{f.Path, f.Line, string(f.Kind), string(f.Fingerprint)}
}

// Exposure is a credential that has entered a guest, and so is public.
type Exposure struct {
	Time time.Time `json:"time"` // when it first came by this way and from this place
	Via  string    `json:"via"`  // "push", "write", "exec", "recipe", "bench" or "declared"
	Finding
}

func newExposure(e ledger.Exposure) Exposure {
	return Exposure{e.Time, string(e.Via), newFinding(e.Finding)}
}

// Exposed lists the credentials that Paddock has let into the guest, oldest
// first: what to rotate. Only a purge empties the list.
func (g *Guest) Exposed(ctx context.Context) (_ []Exposure, err error) {
	defer export(ctx, &err)
	all, err := g.named().Exposed()
	return convert(all, newExposure), err
}

// DeclareExposed adds a credential to that list, be it one that no scan would find. Call
// it before the value enters the guest, and send nothing if it fails. The place says where
// the value is from. Only a fingerprint of the value is kept.
func (g *Guest) DeclareExposed(ctx context.Context, place string, value []byte) error {
	return g.use(ctx, func(inner *lifecycle.Guest) error { return inner.DeclareExposed(place, value) })
}
