package lifecycle

import (
	"cmp"
	"context"
	"errors"

	"github.com/gofrs/flock"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/host/users"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/settings"
)

// MaxNames bounds the names that one user holds. Those of which only records are
// left count for nothing else.
const MaxNames = 10_000

// Usage adds up what counts against a user's quota.
func (h Host) Usage(uid int) (used users.Quota, _ error) {
	held, err := users.Held(h.Home, uid)
	for _, name := range held {
		g := h.Guest(name)
		used = used.Plus(g.sizes())
		checkpoints, _ := g.folder().Checkpoints()
		for _, c := range checkpoints {
			used.Disk += bytesize.Size(c.Bytes)
		}
	}
	own, _ := h.SharedImages().Of(uid).List()
	for _, image := range own {
		used.Disk += bytesize.Size(image.Size())
	}
	return used, err
}

// sizes is what the guest counts for, without its checkpoints.
func (g *Guest) sizes() users.Quota {
	s, err := settings.Load(g.Files)
	coming, _ := (g.work() + paths.PartialSuffix).Size() // first, since a restore renames it
	size, _ := g.work().Size()
	if s.Work = max(s.Work, bytesize.Size(max(size, coming))); errors.Is(err, settings.ErrNoGuest) {
		return users.Quota{Disk: s.Work}
	}
	return users.QuotaFor(1, s.Hardware)
}

// lockQuota returns the caller's grant, which cannot change, and against which nothing
// else is admitted, until releaseQuota. No guest's lock is taken meanwhile.
func (g *lockedGuest) lockQuota(ctx context.Context) (_ users.Grant, err error) {
	if g.quotaLock == nil {
		if g.quotaLock, err = g.host.lockQuota(ctx, g.host.Caller.UID); err != nil {
			return users.Grant{}, err
		}
	}
	return users.Load(g.Files.Home, g.host.Caller.UID)
}

func (h Host) lockQuota(ctx context.Context, uid int) (*flock.Flock, error) {
	return acquire(ctx, h.Home.User(uid).QuotaLock(), func() {})
}

func (g *lockedGuest) releaseQuota() {
	if g.quotaLock != nil {
		g.quotaLock.Close()
		g.quotaLock = nil
	}
}

// admitUse refuses what would take the caller past the quota. Root has none.
func (g *lockedGuest) admitUse(ctx context.Context, more users.Quota) error {
	if g.host.Caller == nil || more == (users.Quota{}) {
		return nil
	}
	grant, err := g.lockQuota(ctx)
	if err != nil {
		return err
	}
	held, err := users.Held(g.Files.Home, grant.User.UID)
	if len(held) >= MaxNames && (more.Guests > 0 || users.Holder(g.Files) == 0) {
		return advice.Wrap(errcode.Limit.Errorf("%s holds %d names, and the limit is %d", grant.User.Name, len(held), MaxNames), "Purge guests that are destroyed.")
	}
	used, errUsage := g.host.Usage(grant.User.UID)
	return cmp.Or(err, errUsage, grant.Admit(used, more))
}

// admitWork is admitUse for giving /work a new size.
func (g *lockedGuest) admitWork(ctx context.Context, size bytesize.Size) error {
	now, _ := g.work().Size()
	return g.admitUse(ctx, users.Quota{Disk: size - max(g.Settings.Work, bytesize.Size(now))})
}
