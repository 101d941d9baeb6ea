package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/paddock/paddock/internal/host/users"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/secrets/budget"
	"github.com/paddock/paddock/internal/secrets/store"
)

const useOwnSecrets = "list or change an account's secrets"

func (h Host) ownSecrets() store.Store { return store.Own(h.Home, h.User().UID) }

// Secrets lists the caller's own secrets, without the values.
func (h Host) Secrets(ctx context.Context) ([]Secret, error) {
	if err := NeedRights(useOwnSecrets); err != nil {
		return nil, err
	}
	all, err := h.ownSecrets().List()
	return withUse(ctx, h.ownSecrets(), all...), err
}

// AddSecret stores a secret of the caller's own, or gives one a new value in every
// guest that it is lent to.
func (h Host) AddSecret(ctx context.Context, secret store.Secret, value string) (Secret, error) {
	if h.byUser() {
		grant, err := users.Load(h.Home, h.Caller.UID)
		if err = cmp.Or(err, needUpstream(grant.Reach, secret)); err != nil {
			return Secret{}, err
		}
	}
	return h.changeOwn(ctx, "add", h.adding(ctx, secret, value))
}

// RemoveSecret forgets a secret of the caller's own, and cuts the requests that use it.
func (h Host) RemoveSecret(ctx context.Context, label string) (Secret, error) {
	return h.changeOwn(ctx, "remove", removing(ctx, label))
}

// ChangeBudget edits the limits of a secret of the caller's own, or resets its count.
func (h Host) ChangeBudget(ctx context.Context, label string, change budget.Change) (Secret, error) {
	action, edit := h.budgeting(ctx, label, change)
	return h.changeOwn(ctx, action, edit)
}

// changeOwn returns once every guest that has the secret works by the change. If the
// command is killed first, each warden still reads it within a second, and starts no
// request meanwhile with a secret that has gone.
func (h Host) changeOwn(ctx context.Context, action string, change secretChange) (Secret, error) {
	secret, err := h.editOwn(ctx, change)
	if err != nil {
		return Secret{}, err
	}
	err = h.asRoot().forAll(func(g *Guest) error {
		if !store.Of(g.Files).Borrows(secret.Secret) {
			return nil
		}
		return g.unlessGone(ctx, useOwnSecrets, func(locked *lockedGuest) error { return locked.followSecrets(ctx, action, secret.Secret) })
	})
	if err != nil {
		err = fmt.Errorf("secret %q has changed, but not every guest has confirmed that: %w", secret.Label, err)
	}
	return secret, err
}

func (h Host) editOwn(ctx context.Context, change secretChange) (Secret, error) {
	if err := NeedRights(useOwnSecrets); err != nil {
		return Secret{}, err
	}
	folder := h.Home.User(h.User().UID)
	if err := paths.MakeOpen(string(folder)); err != nil {
		return Secret{}, err
	}
	lock, err := acquire(ctx, folder.SecretsLock(), func() {})
	if err != nil {
		return Secret{}, err
	}
	defer lock.Close()
	return change(h.ownSecrets())
}

// LendSecret lets the guest use secrets of the caller's own: all of them, or none.
func (g *Guest) LendSecret(ctx context.Context, labels []string) ([]Secret, error) {
	locked, err := g.lockExisting(ctx, useSecrets)
	if err != nil {
		return nil, err
	}
	defer locked.unlock()
	for _, label := range labels {
		if secret, err := g.host.ownSecrets().Find(label); err == nil && (g.host.byUser() || secret.ByUser) && g.Settings.IsUsers() {
			if err := needUpstream(g.Settings.Bounds.Reach(), secret); err != nil {
				return nil, err
			}
		}
	}
	lent, err := locked.secrets(ctx).Lend(g.host.User().UID, labels, g.host.byUser())
	if err != nil {
		return nil, err
	}
	return withUse(ctx, store.Of(g.Files), lent...), errors.Join(locked.followSecrets(ctx, "lend", lent...), g.warnIfExposed(lent...))
}
