// Package lifecycle is a guest's life: it puts an image, a machine and a guard
// together, and takes them apart again in an order that never opens the
// network and never costs /work. Package sandbox is its public face.
//
// Whoever changes a guest holds its lock (lock.go) and notes the operation that
// is under way (operation.go). The next to take the lock finishes or undoes an
// operation that was cut short.
package lifecycle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/host/users"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/settings"
)

// Host holds the guests of one home.
type Host struct {
	Home    paths.Home
	Program string      // the paddock binary; empty means the one on PATH
	Events  func(Event) // may be nil; may be called from several goroutines
	// Caller is the user for whom the service acts. It is nil for all others.
	Caller *operator.User

	substitutes drivers // set by tests only
}

// User returns the account behind the host's calls.
func (h Host) User() operator.User {
	if h.Caller != nil {
		return *h.Caller
	}
	return operator.Current()
}

// Guest returns the guest of that name without reading its settings. It need
// not exist.
func (h Host) Guest(name names.Guest) *Guest { return &Guest{Files: h.Home.Guest(name), host: h} }

// errNotOwner only explains the refusal. What keeps other users out is that they
// cannot read the guest's key or its chronicle.
var errNotOwner = errcode.Permission.Wrap(errors.New("belongs to another user"))

// Open finds a guest that exists, on behalf of root or its owner.
func (h Host) Open(name names.Guest) (*Guest, error) {
	g := h.Guest(name)
	var err error
	g.Settings, err = settings.Load(g.Files)
	switch uid, owner := os.Geteuid(), g.Settings.Owner; {
	case errors.Is(err, fs.ErrPermission) && g.isAnothers():
		return nil, g.notOwner(operator.NameOf(users.Holder(g.Files)))
	case err != nil:
		return nil, err
	case uid != 0 && uid != owner.UID:
		return nil, g.notOwner(owner.Name)
	}
	return g, nil
}

func (g *Guest) notOwner(owner string) error {
	return advice.Wrap(fmt.Errorf("guest %s %w (%s)", g.Files.Name, errNotOwner, owner), "Only its owner and root can use it: try sudo.")
}

// isAnothers reports whether the name is that of a user other than the process's.
func (g *Guest) isAnothers() bool {
	uid, holder := os.Geteuid(), users.Holder(g.Files)
	return uid != 0 && holder != 0 && holder != uid
}
