// Package paths names everything that Paddock keeps on the host's disk.
//
//	PADDOCK_HOME/
//	  images/          golden images
//	  guests/NAME/     settings, root disk, checkpoints: dropped by destroy
//	  work/NAME.raw    the /work disk: kept
//	  keys/NAME/       SSH keys: kept
//	  chronicle/NAME/  what the guest did, and what entered it: kept
//	  snapshots/       saved memory, one for each kind of guest
//	  standbys/        machines that wait to become a guest
//	  users/UID/       what root has granted an account, and its own secrets
//	  holders/NAME     which user has a name
//	  retired/NAME     when a run ended
//	  throwaways/NAME  a guest that imports or builds an image
//	  locks/
//	/run/paddock/NAME/ what is true only while a guest runs
package paths

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/format/userpath"
)

// Home is the absolute path of the folder that holds all lasting state.
type Home string

const (
	// HomeVariable is the environment variable that overrides DefaultHome.
	HomeVariable = "PADDOCK_HOME"
	// DefaultHome is where state lives unless the operator says otherwise.
	DefaultHome Home = "/var/lib/paddock"
	// Run holds state that must not outlive the host's uptime.
	Run = "/run/paddock"
	// SlotLock is held while a guest is given its addresses.
	SlotLock = Run + "/.slots.lock"
	// MemoryClaims has a locked file for each machine that is about to take memory.
	MemoryClaims = Run + "/.memory"
)

// Resolve returns the home at dir or, if dir is empty, the one that the
// environment names.
func Resolve(dir string) (Home, error) {
	dir, err := userpath.ExpandHome(cmp.Or(dir, os.Getenv(HomeVariable), string(DefaultHome)))
	if err == nil {
		dir, err = userpath.Abs(dir)
	}
	return Home(dir), err
}

// Is reports whether h and other are one folder, perhaps through a symbolic link.
// A Home keeps its links, so that what it holds can move behind them.
func (h Home) Is(other Home) bool {
	return h == other || userpath.Real(string(h)) == userpath.Real(string(other))
}

// Images is the image store.
func (h Home) Images() string { return h.join("images") }

// Guests holds a folder for each guest.
func (h Home) Guests() string { return h.join("guests") }

// WorkDisks holds the /work disks, also those of destroyed guests.
func (h Home) WorkDisks() string { return h.join("work") }

// Locks holds files that are only ever locked, never read.
func (h Home) Locks() string { return h.join("locks") }

// WorkSuffix ends the name of each file in WorkDisks.
const WorkSuffix = ".raw"

// Guest returns the paths that belong to one guest.
func (h Home) Guest(name names.Guest) Guest { return Guest{h, name} }

func (h Home) join(parts ...string) string {
	return filepath.Join(string(h), filepath.Join(parts...))
}
