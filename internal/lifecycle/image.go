package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/host/access"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/settings"
)

// BuilderImage is the embedded recipe of the guest that builds Dockerfiles.
const BuilderImage = "buildah"

// SharedImages returns the store of the images that anybody can use.
func (h Host) SharedImages() images.Store { return images.Store(h.Home.Images()) }

// OwnImages returns the store that the caller's images go into: for root, the shared one.
func (h Host) OwnImages() images.Store {
	uid := os.Geteuid()
	if h.byUser() {
		uid = h.Caller.UID
	}
	if uid == 0 {
		return h.SharedImages()
	}
	return h.SharedImages().Of(uid)
}

// FindImage looks among the caller's own, and then among the shared ones. Root
// reaches a user's by its digest.
func (h Host) FindImage(nameOrDigest string) (images.Image, error) {
	if h.OwnImages() == h.SharedImages() {
		return h.SharedImages().Locate(images.Digest(nameOrDigest))
	}
	if image, err := h.OwnImages().Find(nameOrDigest); errcode.Of(err) != errcode.NotFound {
		return image, err
	}
	return h.SharedImages().Find(nameOrDigest)
}

// RemoveImage removes one of the caller's images that no guest uses.
func (h Host) RemoveImage(ctx context.Context, nameOrDigest string) error {
	if err := NeedRights("remove an image"); err != nil {
		return err
	}
	h.asRoot().sweepThrowaways(ctx)
	store := h.OwnImages()
	// One whose manifest is damaged is still found in its store.
	if image, err := h.FindImage(nameOrDigest); err == nil && image.Store() != store {
		if h.byUser() {
			return onlyRoot("remove the shared image " + nameOrDigest)
		}
		store = image.Store()
	} else if err != nil && !exists(string(store)) {
		return err
	}
	if err := store.Remove(nameOrDigest, h.usersOf); err != nil {
		return err
	}
	if err := h.asRoot().Restock(ctx); err != nil {
		h.Guest("").warnf("the image's saved memory stays until a guest next starts or stops: %w", err)
	}
	return nil
}

// usersOf names the guests whose root disks rest on an image.
func (h Host) usersOf(image images.Digest) ([]string, error) {
	all, err := settings.Names(h.Home)
	if err != nil {
		return nil, err
	}
	var users []string
	for _, name := range all {
		s, err := settings.Load(h.Home.Guest(name))
		if err != nil && !errors.Is(err, settings.ErrNoGuest) {
			return nil, err // a guest whose settings cannot be read may be using the image
		}
		if s.Image == image {
			users = append(users, string(name))
		}
	}
	return users, nil
}

// EnsureBuilder builds BuilderImage if the host lacks it. A user may ask for that,
// since the recipe is Paddock's own.
func (h Host) EnsureBuilder(ctx context.Context) (images.Digest, error) {
	image, err := h.SharedImages().Find(BuilderImage)
	if errcode.Of(err) != errcode.NotFound {
		return image.Digest, err
	}
	if err := NeedRights("build an image"); err != nil {
		return "", err
	}
	image, err = h.SharedImages().Build(ctx, images.BuildOptions{Name: BuilderImage, Progress: func(step string) {
		h.Guest("").announce(Importing, "Making the builder, once: "+step)
	}})
	return image.Digest, err
}

// Adoption describes the root filesystem at the start of a throwaway's /work disk.
type Adoption struct {
	Name   string
	Recipe images.Digest
	Origin images.Origin
	Size   bytesize.Size
}

// AdoptImage destroys a throwaway, and makes its /work disk an image of the caller's,
// which takes the disk's place in the quota. The host only copies it.
func (g *Guest) AdoptImage(ctx context.Context, a Adoption) (images.Digest, error) {
	if err := names.Check("image", a.Name); err != nil {
		return "", err
	}
	locked, err := g.lockExisting(ctx, "make an image")
	if err != nil {
		return "", err
	}
	defer locked.unlock()
	if !exists(g.Files.Throwaway()) {
		return "", errcode.Invalid.Errorf("%s was not made for an import", g.Files.Name)
	}
	if a.Size <= 0 || a.Size > g.Settings.Work || a.Size%bytesize.MiB != 0 {
		return "", errcode.Invalid.Errorf("a filesystem of %d bytes does not fit the disk of %s", a.Size, g.Files.Name)
	}
	base, err := g.Image()
	if err != nil {
		return "", err
	}
	if _, err := locked.destroyIfThere(ctx); err != nil {
		return "", err
	}
	store, err := locked.prepareStore(ctx)
	if err != nil {
		return "", fmt.Errorf("make a folder for the images of %s: %w", g.host.User().Name, err)
	}
	former, _ := store.Find(a.Name)
	g.announce(Importing, "Copying the filesystem")
	image, err := store.Adopt(ctx, images.Unpacked{Name: a.Name, Recipe: a.Recipe, Origin: a.Origin, Base: base, WriteRoot: func(path string) error {
		return g.work().CopyStart(ctx, int64(a.Size), path)
	}}, func(step string) { g.announce(Importing, step) })
	// A Dockerfile is built again after every edit, so what that replaces must not pile up.
	if former, unknown := store.Find(string(former.Digest)); unknown == nil && former.Origin != nil && len(former.Names) == 0 {
		_ = store.Remove(string(former.Digest), g.host.usersOf) // it stays while a guest uses it
	}
	return image.Digest, cmp.Or(err, os.Remove(g.Files.Work()))
}

// prepareStore returns the caller's store. Only root, QEMU and that user can enter it.
func (g *lockedGuest) prepareStore(ctx context.Context) (images.Store, error) {
	store := g.host.OwnImages()
	if !g.host.byUser() {
		return store, nil
	}
	qemu, err := g.hv.User(ctx)
	if err = cmp.Or(err, paths.MakeOpen(filepath.Dir(string(store))), os.MkdirAll(string(store), 0o700)); err != nil {
		return "", err
	}
	return store, access.ShareAmong(string(store), []int{g.host.Caller.UID, qemu.UID}, 0o700)
}
