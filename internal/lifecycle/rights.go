package lifecycle

import (
	"os"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/host/users"
	"github.com/paddock/paddock/vm"
)

// The service is root, and acts for Host.Caller. That user may change what is under
// a name which they hold, and take a name of which nothing is left. Every change
// takes the guest's lock, so that is where this is judged.

// NeedRights refuses a process that is not root. A user's calls come by way of the service.
func NeedRights(action string) error {
	if err := operator.NeedRoot(action); err != nil {
		return advice.Wrap(err, "Run the same command with sudo. To run guests of your own without it: `sudo paddock user add %s`.", operator.Current().Name)
	}
	return nil
}

// byUser reports whether the host acts with a user's rights, and not with root's.
func (h Host) byUser() bool { return h.Caller != nil }

// asRoot is for what follows from a user's call in guests that need not be theirs.
func (h Host) asRoot() Host {
	h.Caller = nil
	return h
}

// Authorize fails unless the name is the caller's or nobody's. Without the guest's
// lock, the answer may be outdated at once.
func (g *Guest) Authorize() error {
	if g.host.Caller == nil || users.Holder(g.Files) == g.host.Caller.UID {
		return nil
	} else if g.isAnothersBuilder() {
		return advice.Wrap(errcode.Permission.Errorf("the name %s is kept for another account's builds", g.Files.Name), "Choose another name.")
	} else if !g.hasTraces() {
		return nil
	}
	return g.notTheCallers()
}

func (g *Guest) notTheCallers() error {
	if holder := users.Holder(g.Files); holder != 0 {
		return advice.Wrap(errcode.Permission.Errorf("the name %s %w (%s)", g.Files.Name, errNotOwner, operator.NameOf(holder)), "Choose another name.")
	}
	return advice.Wrap(errcode.Permission.Errorf("root made %s, so only root can change it", g.Files.Name), "Run the same command with sudo, or choose another name.")
}

// authorize is Authorize under the lock.
func (g *lockedGuest) authorize() error {
	if g.hasTraces() {
		return g.Authorize()
	}
	if g.host.Caller != nil && g.status.State != vm.Stopped { // it has lost its files, or is another home's
		return g.notTheCallers()
	}
	return users.Release(g.Files) // a command was killed before it made anything, or after a purge
}

// hasTraces reports whether there is anything under the name.
func (g *Guest) hasTraces() bool {
	return exists(g.Files.Dir()) || g.hasRemains() || exists(g.Files.Operation()) || exists(g.Files.Throwaway())
}

// hold makes the name the caller's. It comes before anything is made under it.
func (g *lockedGuest) hold() error {
	if g.host.Caller == nil || users.Holder(g.Files) == g.host.Caller.UID {
		return nil
	}
	return users.Hold(g.Files, g.host.Caller.UID)
}

// giveBack returns the name to the user who held it, if root took it for a guest that did not start.
func (g *lockedGuest) giveBack(holder int) {
	if holder != 0 && users.Holder(g.Files) == 0 {
		users.Hold(g.Files, holder)
	}
}

// forgetIfGone frees a name of which nothing is left, and leaves no lock file for it.
func (g *lockedGuest) forgetIfGone() {
	if !g.hasTraces() {
		users.Release(g.Files)
		os.Remove(g.Files.Retired())
		os.Remove(g.Files.Lock())
	}
}
