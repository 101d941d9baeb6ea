package lifecycle

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/host/users"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/settings"
)

// A throwaway is a guest that ends with the command that made it. If that is killed,
// the guest's warden removes it, or else the next Tether of any name.

const keepRemains = "keep"

// Builder returns the guest that builds an account's image of that name. Each has its
// own, so that no build can spoil another's cache.
func (h Host) Builder(uid int, image string) *Guest {
	return h.Guest(names.Guest(fmt.Sprintf("build-%.9s-%.2x-u%d", image, sha256.Sum256([]byte(image)), uid)))
}

var builderName = regexp.MustCompile(`^build-.+-[0-9a-f]{4}-u([0-9]+)$`)

// isAnothersBuilder keeps a user from taking the name first.
func (g *Guest) isAnothersBuilder() bool {
	match := builderName.FindStringSubmatch(string(g.Files.Name))
	return match != nil && match[1] != strconv.Itoa(g.host.Caller.UID)
}

// Tether makes whatever guest has the name a throwaway, calls ready, and destroys the
// guest when ctx ends. Unless told to keep /work and the records, it purges them.
// Tethers of one name take turns.
func (g *Guest) Tether(ctx context.Context, keep bool, ready func()) error {
	if err := NeedRights("make an image"); err != nil {
		return err
	}
	g.host.asRoot().sweepThrowaways(ctx)
	tether, err := acquire(ctx, g.Files.Tether(), func() { g.announce(Waiting, "Waiting for another build of this image") })
	if err != nil {
		return err
	}
	defer letGo(tether)
	// Whoever had the tether before may have been killed.
	if err := g.throwAway(ctx); err != nil {
		return err
	}
	if err := g.markThrowaway(ctx, keep); err != nil {
		return err
	}
	ready()
	<-ctx.Done()
	return g.throwAway(context.WithoutCancel(ctx))
}

func letGo(tether *flock.Flock) {
	os.Remove(tether.Path())
	tether.Close()
}

func (g *Guest) markThrowaway(ctx context.Context, keep bool) error {
	locked, err := g.lock(ctx, "make an image")
	if err != nil {
		return err
	}
	defer locked.unlock()
	// Root would otherwise build on what a user has left under the name.
	if holder := users.Holder(g.Files); holder != 0 && !g.host.byUser() {
		return advice.Wrap(errcode.Exists.Errorf("the name %s %w (%s)", g.Files.Name, errNotOwner, operator.NameOf(holder)),
			"Purge that guest, or give the image another name.")
	}
	var mark []byte
	if keep {
		mark = []byte(keepRemains)
	}
	if err := cmp.Or(locked.hold(), paths.MakeOpen(g.Files.Home.Throwaways())); err != nil {
		return err
	}
	return renameio.WriteFile(g.Files.Throwaway(), mark, 0o600, renameio.WithTempDir(g.Files.Home.Throwaways()))
}

// throwAway is for whoever has the tether. It needs no grant, which may have ended.
func (g *Guest) throwAway(ctx context.Context) error {
	if !exists(g.Files.Throwaway()) { // which only the tether's holder changes
		return nil
	}
	locked, err := g.host.asRoot().Guest(g.Files.Name).lock(ctx, "destroy a guest")
	if err != nil {
		return err
	}
	defer locked.unlock()
	if _, err := locked.destroyIfThere(ctx); err != nil && !errors.Is(err, settings.ErrNoGuest) {
		return fmt.Errorf("destroy %s: %w", g.Files.Name, err)
	}
	return locked.forgetThrowaway()
}

// forgetThrowaway removes what is left of one whose machine has ended.
func (g *lockedGuest) forgetThrowaway() error {
	mark, err := os.ReadFile(g.Files.Throwaway())
	if err = cmp.Or(err, os.RemoveAll(g.Files.Dir())); err == nil && string(mark) != keepRemains {
		err = g.removeRemains()
	}
	if err != nil {
		return err
	}
	return os.Remove(g.Files.Throwaway())
}

// ifAbandoned calls do, with the tether, if the guest is a throwaway whose command has gone.
func (g *Guest) ifAbandoned(do func()) {
	if !exists(g.Files.Throwaway()) {
		return
	}
	now, cancel := context.WithCancel(context.Background())
	defer cancel()
	if tether, err := acquire(now, g.Files.Tether(), cancel); err == nil {
		defer letGo(tether)
		do()
	}
}

// sweepThrowaways leaves for the next time what it cannot remove.
func (h Host) sweepThrowaways(ctx context.Context) {
	h.Events = nil
	entries, _ := os.ReadDir(h.Home.Throwaways())
	for _, entry := range entries {
		if name, err := names.ParseGuest(entry.Name()); err == nil {
			g := h.Guest(name)
			g.ifAbandoned(func() {
				brief, cancel := context.WithTimeout(ctx, time.Minute)
				defer cancel()
				_ = g.throwAway(brief)
			})
		}
	}
}
