package users

import (
	"cmp"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/settings"
)

// Quota is what all of a user's guests may have together, or do have. A guest counts
// until it is destroyed, running or not, and its /work until that is removed.
type Quota struct {
	Guests int           `json:"guests"`
	CPUs   int           `json:"cpus"`
	Memory bytesize.Size `json:"memory"`
	Disk   bytesize.Size `json:"disk"` // the sizes of roots, of /work and of images, and what checkpoints take
}

// DefaultGuests is the number of guests in a quota unless root says otherwise.
const DefaultGuests = 10

// QuotaFor returns what n guests of one size count for.
func QuotaFor(n int, h settings.Hardware) Quota {
	return Quota{n, n * h.CPUs, bytesize.Size(n) * h.Memory, bytesize.Size(n) * (h.Disk + h.Work)}
}

// Plus adds two quotas up.
func (q Quota) Plus(more Quota) Quota {
	return Quota{q.Guests + more.Guests, q.CPUs + more.CPUs, q.Memory + more.Memory, q.Disk + more.Disk}
}

// Minus takes one quota from another.
func (q Quota) Minus(less Quota) Quota {
	return q.Plus(Quota{-less.Guests, -less.CPUs, -less.Memory, -less.Disk})
}

// Admit refuses more if that would take the user past the quota. What does not grow
// is not judged, so a user whose quota has been lowered can still cut down.
func (g Grant) Admit(used, more Quota) error {
	return cmp.Or(
		admit(g, "guests", g.Quota.Guests, used.Guests, more.Guests),
		admit(g, "CPUs", g.Quota.CPUs, used.CPUs, more.CPUs),
		admit(g, "memory", g.Quota.Memory, used.Memory, more.Memory),
		admit(g, "disk", g.Quota.Disk, used.Disk, more.Disk),
	)
}

func admit[T int | bytesize.Size](g Grant, what string, most, used, more T) error {
	if more <= 0 || used+more <= most {
		return nil
	}
	return advice.Wrap(errcode.Limit.Errorf("%s has a quota of %v for %s: %v in use, and this needs %v more", g.User.Name, most, what, used, more),
		"`paddock ls`, `paddock work ls` and `paddock image ls` show what counts. Purge some of that, or have root raise the quota with `paddock user add`.")
}
