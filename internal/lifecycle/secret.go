package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"time"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/secrets"
	"github.com/paddock/paddock/internal/secrets/budget"
	"github.com/paddock/paddock/internal/secrets/ledger"
	"github.com/paddock/paddock/internal/secrets/store"
	"github.com/paddock/paddock/internal/settings"
	"github.com/paddock/paddock/vm"
)

const useSecrets = "list or change a guest's secrets"

// BrokerAddr is where the guest finds its broker.
func (g *Guest) BrokerAddr() netip.AddrPort {
	return netip.AddrPortFrom(g.Settings.Slot.Gateway(), firewall.BrokerPort)
}

// Secret is a stored secret, with what all its guests have spent.
type Secret struct {
	store.Secret
	Used budget.Use `json:"used"`
	// Uncounted says why Used is not known, if it is not.
	Uncounted string `json:"uncounted,omitempty"`
}

// withUse does not fail, since a secret with a damaged count must still be listed and removed.
func withUse(ctx context.Context, s store.Store, all ...store.Secret) []Secret {
	list := make([]Secret, len(all))
	for i, secret := range all {
		count, err := s.Count(secret).Read(ctx)
		if list[i] = (Secret{Secret: secret, Used: count.Use}); err != nil {
			list[i].Uncounted = err.Error()
		}
	}
	return list
}

// A secretChange edits a store, and returns the secret as it then is, or last was.
type secretChange func(store.Store) (Secret, error)

func counted(ctx context.Context, edit func(store.Store) (store.Secret, error)) secretChange {
	return func(s store.Store) (Secret, error) {
		secret, err := edit(s)
		if err != nil {
			return Secret{}, err
		}
		return withUse(ctx, s, secret)[0], nil
	}
}

func (h Host) adding(ctx context.Context, secret store.Secret, value string) secretChange {
	secret.ByUser = h.byUser()
	return counted(ctx, func(s store.Store) (store.Secret, error) { return s.Add(secret, value) })
}

func removing(ctx context.Context, label string) secretChange {
	return func(s store.Store) (Secret, error) {
		gone, err := counted(ctx, func(s store.Store) (store.Secret, error) { return s.Find(label) })(s)
		if err == nil {
			_, err = s.Remove(label)
		}
		return gone, err
	}
}

func (h Host) budgeting(ctx context.Context, label string, change budget.Change) (action string, _ secretChange) {
	if action = "budget"; change.Reset {
		action = "reset"
	}
	return action, counted(ctx, func(s store.Store) (store.Secret, error) { return s.ChangeBudget(ctx, label, change, h.byUser()) })
}

// Secrets lists what the guest's broker holds, without the values.
func (g *Guest) Secrets(ctx context.Context) ([]Secret, error) {
	if err := NeedRights(useSecrets); err != nil {
		return nil, err
	}
	all, err := store.Of(g.Files).List()
	return withUse(ctx, store.Of(g.Files), all...), err
}

// AddSecret gives the guest's broker a secret, or a new value for one.
func (g *Guest) AddSecret(ctx context.Context, secret store.Secret, value string) (Secret, error) {
	added, err := g.changeSecret(ctx, "add", func(s store.Store) (Secret, error) {
		if g.host.byUser() {
			if err := needUpstream(g.Settings.Bounds.Reach(), secret); err != nil {
				return Secret{}, err
			}
		}
		return g.host.adding(ctx, secret, value)(s)
	})
	if err != nil {
		return added, err
	}
	return added, g.warnIfExposed(added.Secret)
}

func (g *Guest) warnIfExposed(all ...store.Secret) error {
	exposed, err := g.readLedger()
	for _, secret := range all {
		if i := slices.IndexFunc(exposed, func(e ledger.Exposure) bool { return e.Fingerprint == secret.Fingerprint }); i >= 0 {
			g.warn(advice.Wrap(errcode.Secrets.Errorf("this value has already entered %s (%s, by %s)", g.Files.Name, exposed[i].Place(), exposed[i].Via),
				"Rotate it, and add the new one."))
		}
	}
	return err
}

// RemoveSecret takes a secret from the broker, and cuts the requests that use it.
// Of a secret that is lent, it only ends this guest's loan.
func (g *Guest) RemoveSecret(ctx context.Context, label string) (Secret, error) {
	return g.changeSecret(ctx, "remove", removing(ctx, label))
}

// ChangeBudget edits the limits of one of the guest's secrets, or resets its count.
func (g *Guest) ChangeBudget(ctx context.Context, label string, change budget.Change) (Secret, error) {
	action, edit := g.host.budgeting(ctx, label, change)
	return g.changeSecret(ctx, action, edit)
}

func (g *Guest) changeSecret(ctx context.Context, action string, change secretChange) (Secret, error) {
	locked, err := g.lockExisting(ctx, useSecrets)
	if err != nil {
		return Secret{}, err
	}
	defer locked.unlock()
	secret, err := change(locked.secrets(ctx))
	if err != nil {
		return secret, err
	}
	return secret, locked.followSecrets(ctx, action, secret.Secret)
}

// secrets returns the guest's store, for changing.
func (g *lockedGuest) secrets(ctx context.Context) store.Store {
	s := store.Of(g.Files)
	s.BeforeNewFormat = func() error { return g.renewWarden(ctx) }
	return s
}

// followSecrets returns once the broker works by what is stored, in which the given
// secrets have changed.
func (g *lockedGuest) followSecrets(ctx context.Context, action string, changed ...store.Secret) error {
	// The store has changed, so Ctrl-C must not leave the broker behind it.
	err := g.warden().Reload(context.WithoutCancel(ctx))
	for _, secret := range changed {
		detail := fmt.Sprintf("%s for %s", secret.Fingerprint, secret.Upstream)
		if secret.Budget.Any() {
			detail += ", " + secret.Budget.String()
		}
		g.recordOrWarn(chronicle.Record{Kind: chronicle.Secret, Action: action, Label: secret.Label, Detail: detail})
	}
	if g.status.State != vm.Stopped {
		// A guest that will not listen must not be able to keep a secret alive.
		if err := g.tell(ctx, 30*time.Second); err != nil {
			g.warnf("%s will get its variables at the next up or revert: %w", g.Files.Name, err)
		}
	}
	return err
}

// SecretUse returns what this guest alone has spent, by label. Its owner needs no
// root for that, and the guest may have been destroyed.
func (g *Guest) SecretUse(ctx context.Context) (map[string]budget.Use, error) {
	s, errSettings := settings.Load(g.Files)
	if errSettings != nil && !errors.Is(errSettings, settings.ErrNoGuest) {
		return nil, errSettings
	}
	used, err := budget.UsedBy(ctx, g.Files, s.Created)
	if errors.Is(err, fs.ErrPermission) {
		err = advice.Wrap(err, "Only the guest's owner and root can: try sudo.")
	} else if errors.Is(err, fs.ErrNotExist) && errSettings != nil {
		err = errSettings
	}
	return used, err
}

// DeclareExposed lists a credential that is about to enter the guest, whatever it looks like.
func (g *Guest) DeclareExposed(place string, value []byte) error {
	found := secrets.Finding{Path: shortPath(place), Kind: "declared secret", Fingerprint: secrets.FingerprintOf(value)}
	return ledger.Expose(g.Files, ledger.ViaDeclared, []secrets.Finding{found})
}

// Exposed lists the credentials that have entered the guest, also a destroyed one.
func (g *Guest) Exposed() ([]ledger.Exposure, error) {
	// A mistyped name must not read as "nothing to rotate".
	if !exists(g.Files.Exposed()) {
		if _, err := settings.Load(g.Files); err != nil {
			return nil, err
		}
	}
	list, err := g.readLedger()
	if errors.Is(err, fs.ErrPermission) {
		err = advice.Wrap(err, "Only the guest's owner and root can: try sudo.")
	}
	return list, err
}

// readLedger only warns of a ledger that is too large, or an owner could block root with one.
func (g *Guest) readLedger() ([]ledger.Exposure, error) {
	list, err := ledger.Exposed(g.Files)
	if errors.Is(err, ledger.ErrTooLarge) {
		g.warn(err)
		return list, nil
	}
	return list, err
}
