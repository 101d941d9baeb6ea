package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/secrets"
	"github.com/paddock/paddock/internal/secrets/budget"
	"github.com/paddock/paddock/internal/secrets/store"
	"github.com/paddock/paddock/internal/warden/broker"
)

// A value is renewed by its owner's own process, which calls AwaitExpiry and
// RenewSecret in turn. Root only ever sees the values, and never how they are got.

const (
	// MaxAwait is the longest that AwaitExpiry takes.
	MaxAwait     = 20 * time.Second
	expiryChecks = 200 * time.Millisecond
)

// Watch names a secret whose value the caller can renew.
type Watch struct {
	Label  string              `json:"label"`
	Origin secrets.Fingerprint `json:"origin"`            // its FirstValue
	MaxAge time.Duration       `json:"max_age,omitempty"` // 0 means until it is rejected
}

// AwaitExpiry reports true as soon as a secret of the caller's own needs a new value,
// and false after MaxAwait. Meanwhile and for a little longer, a request that the
// upstream rejects waits for that value. It fails with errcode.NotFound once the
// secret has been removed or replaced.
func (h Host) AwaitExpiry(ctx context.Context, w Watch) (expired bool, _ error) {
	return h.awaitExpiry(ctx, h.ownSecrets(), w)
}

// AwaitExpiry is Host.AwaitExpiry for a secret of the guest's.
func (g *Guest) AwaitExpiry(ctx context.Context, w Watch) (expired bool, _ error) {
	return g.host.awaitExpiry(ctx, store.Of(g.Files), w)
}

func (h Host) watched(s store.Store, w Watch) (store.Secret, error) {
	if err := NeedRights("renew a secret"); err != nil {
		return store.Secret{}, err
	}
	secret, err := s.Find(w.Label)
	if err != nil {
		return secret, err
	}
	return secret, cmp.Or(s.MayChange(secret, h.byUser()), secret.StemsFrom(w.Origin))
}

func (h Host) awaitExpiry(ctx context.Context, s store.Store, w Watch) (bool, error) {
	secret, err := h.watched(s, w)
	if err != nil {
		return false, err
	}
	count := s.Count(secret)
	stayFor := func(d time.Duration) error {
		return count.Update(context.WithoutCancel(ctx), func(c *budget.Count) { c.Refresher = time.Now().Add(d) })
	}
	if err := cmp.Or(count.Create(), stayFor(MaxAwait+5*time.Second)); err != nil {
		return false, err
	}
	for until := time.Now().Add(MaxAwait); time.Now().Before(until); {
		now, err := count.Read(ctx)
		if err == nil {
			secret, err = h.watched(s, w)
		}
		if err != nil {
			return false, err
		}
		if now.Rejected == secret.Fingerprint || w.MaxAge > 0 && time.Since(secret.Added) >= w.MaxAge {
			return true, stayFor(broker.RenewalTimeout)
		}
		select {
		case <-ctx.Done():
			return false, errors.Join(ctx.Err(), stayFor(0))
		case <-time.After(expiryChecks):
		}
	}
	return false, nil
}

// RenewSecret gives a secret of the caller's own its next value, and cuts no request.
// An empty value says that none could be got, so that no request waits for it.
func (h Host) RenewSecret(ctx context.Context, w Watch, value string) (Secret, error) {
	// Each warden reads it within a second, and at once if a request is waiting.
	return h.editOwn(ctx, counted(ctx, func(s store.Store) (store.Secret, error) { return h.renew(ctx, s, w, value) }))
}

// RenewSecret is Host.RenewSecret for a secret of the guest's, and for the copies of
// it that forks have.
func (g *Guest) RenewSecret(ctx context.Context, w Watch, value string) (Secret, error) {
	source := store.Of(g.Files)
	secret, err := g.host.watched(source, w)
	if err != nil {
		return Secret{}, err
	}
	// Every guest takes its turn by itself, so that a busy one holds up no other.
	err = g.host.asRoot().forAll(func(other *Guest) error {
		if other.Files != g.Files && !store.Of(other.Files).Count(secret).Is(source.Count(secret)) {
			return nil
		}
		return other.unlessGone(ctx, useSecrets, func(*lockedGuest) error {
			_, err := g.host.renew(ctx, store.Of(other.Files), w, value)
			if other.Files != g.Files && errcode.Of(err) == errcode.NotFound {
				return nil // the fork has been given another value
			}
			return err
		})
	})
	if err != nil {
		return Secret{}, err
	}
	return counted(ctx, func(s store.Store) (store.Secret, error) { return s.Find(w.Label) })(source)
}

func (h Host) renew(ctx context.Context, s store.Store, w Watch, value string) (store.Secret, error) {
	secret, err := h.watched(s, w)
	if err == nil && value != "" {
		secret, err = s.Renew(w.Label, w.Origin, value, h.byUser())
	}
	if err != nil {
		return secret, err
	}
	count := s.Count(secret)
	return secret, cmp.Or(count.Create(), count.Update(ctx, func(c *budget.Count) {
		if c.Rejected == secret.Fingerprint { // there is no other value, so nothing to wait for
			c.Rejected = ""
		}
		if c.Refresher = time.Now().Add(MaxAwait); value == "" {
			c.Refresher = time.Time{}
		}
	}))
}
