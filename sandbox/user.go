package sandbox

import (
	"cmp"
	"context"
	"os"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/host/users"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/service"
	"github.com/paddock/paddock/internal/settings"
)

// Quota is what all of a user's guests may have together, or do have. A guest counts
// until it is destroyed, running or not, and its /work until that is removed.
type Quota struct {
	Guests int  `json:"guests"`
	CPUs   int  `json:"cpus"`
	Memory Size `json:"memory"`
	Disk   Size `json:"disk"` // the sizes of roots and of /work, and what checkpoints take
}

// MaxNames is how many names a user can hold. A guest's name is held until it is purged,
// or its records have had their time.
const MaxNames = lifecycle.MaxNames

// Grant is what root lets a user do. In [Host.AddUser], a field that is zero or nil
// stays as it was, or takes its default if the user is new.
type Grant struct {
	// Quota is ten guests, and for the rest, what its guests take at the default size.
	Quota Quota `json:"quota"`
	// Mode is the widest that the user may choose; [firewall.Internet].
	Mode firewall.Mode `json:"mode"`
	// Allow is all that the user may list, if Mode is [firewall.Listed]. An address in
	// it is no exception.
	Allow []firewall.Rule `json:"allow,omitempty"`
	// Uplinks are the tunnels that may carry the traffic of the user's guests.
	Uplinks []string `json:"uplinks,omitempty"`
}

// User is an account that may run guests of its own.
type User struct {
	Name string `json:"name"`
	UID  int    `json:"uid"`
	Grant
	Used Quota `json:"used"`
}

// AddUser lets an account run guests of its own, at once, or changes what it may do.
// Guests that it has are narrowed to the new grant. It starts the service, and needs root.
func (h *Host) AddUser(ctx context.Context, account string, grant Grant) (_ User, err error) {
	defer export(ctx, &err)
	stored, err := h.inner.Grant(ctx, account, grant.layOver)
	if err == nil {
		err = service.Renew(ctx, h.inner)
	}
	if err != nil {
		return User{}, err
	}
	return h.newUser(stored)
}

func (g Grant) layOver(stored *users.Grant) {
	q, r := &stored.Quota, &stored.Reach
	// A size that went with the number of guests goes on doing so.
	before, guests := users.QuotaFor(q.Guests, settings.DefaultHardware()), cmp.Or(g.Quota.Guests, q.Guests, users.DefaultGuests)
	usual := users.QuotaFor(guests, settings.DefaultHardware())
	*q = users.Quota{
		Guests: guests,
		CPUs:   cmp.Or(g.Quota.CPUs, unless(q.CPUs, before.CPUs), usual.CPUs),
		Memory: cmp.Or(bytesize.Size(g.Quota.Memory), unless(q.Memory, before.Memory), usual.Memory),
		Disk:   cmp.Or(bytesize.Size(g.Quota.Disk), unless(q.Disk, before.Disk), usual.Disk),
	}
	if r.Mode = cmp.Or(g.Mode, r.Mode, firewall.Internet); g.Allow != nil || r.Mode != firewall.Listed {
		r.Allow = g.Allow
	}
	if g.Uplinks != nil {
		r.Uplinks = g.Uplinks
	}
}

func unless[T comparable](value, unwanted T) (zero T) {
	if value == unwanted {
		return zero
	}
	return value
}

// RemoveUser ends an account's grant, and any call of its that is under way. Its
// guests keep running, and it keeps an owner's rights to them. It needs root.
func (h *Host) RemoveUser(ctx context.Context, account string) (err error) {
	defer export(ctx, &err)
	if err := h.inner.Revoke(account); err != nil {
		return err
	}
	if left, err := users.All(h.inner.Home); err != nil || len(left) > 0 {
		return nil
	}
	return service.End(ctx, h.inner.Home)
}

// Users lists the users by name. A user sees only themself.
func (h *Host) Users(ctx context.Context) (_ []User, err error) {
	defer export(ctx, &err)
	grants, err := users.All(h.inner.Home)
	all := make([]User, len(grants))
	for i := 0; i < len(all) && err == nil; i++ {
		all[i], err = h.newUser(grants[i])
	}
	return all, err
}

func (h *Host) newUser(g users.Grant) (User, error) {
	used, err := h.inner.Usage(g.User.UID)
	return User{g.User.Name, g.User.UID, Grant{newQuota(g.Quota), g.Reach.Mode, g.Reach.Allow, g.Reach.Uplinks}, newQuota(used)}, err
}

func newQuota(q users.Quota) Quota { return Quota{q.Guests, q.CPUs, Size(q.Memory), Size(q.Disk)} }

// ensureService has root's calls bring back a service that has ended. They do not need it.
func (h *Host) ensureService(ctx context.Context) {
	if os.Geteuid() != 0 {
		return
	}
	if err := service.Ensure(ctx, h.inner); err != nil {
		h.emit(Event{Kind: Warning, Text: err.Error(), Err: newError(err)})
	}
}
