package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/service"
)

// Image is a golden image. Package images documents the fields of its manifest.
type Image struct {
	Version    int                    `json:"version"`
	Names      []string               `json:"names,omitempty"`
	Digest     images.Digest          `json:"digest"`
	Recipe     images.Digest          `json:"recipe"`
	Arch       string                 `json:"arch"`
	Suite      string                 `json:"suite"`
	Mirror     string                 `json:"mirror"`
	Built      time.Time              `json:"built"`
	Parts      map[string]images.Part `json:"parts"`
	Secrets    []Finding              `json:"secrets,omitempty"`
	Packages   map[string]string      `json:"packages,omitempty"`
	Registries map[string][]string    `json:"registries,omitempty"`
	Origin     *images.Origin         `json:"origin,omitempty"` // nil unless it was a container image

	// Size is that of its root, and so the smallest [Config.Disk].
	Size Size `json:"size"`
	// Owner is the user whose own it is. The shared images have none.
	Owner string `json:"owner,omitempty"`
}

func newImage(i images.Image) Image {
	image := Image{
		Version: i.Version, Names: i.Names, Digest: i.Digest, Recipe: i.Recipe, Arch: i.Arch, Suite: i.Suite, Mirror: i.Mirror,
		Built: i.Built, Parts: i.Parts, Secrets: convert(i.Secrets, newFinding), Packages: i.Packages, Registries: i.Registries,
		Origin: i.Origin, Size: Size(i.RootSize()),
	}
	if uid := i.Store().Owner(); uid != 0 {
		image.Owner = operator.NameOf(uid)
	}
	return image
}

// Images lists the shared images and the caller's own, or for root everybody's. If some
// cannot be read, it returns the others along with the error.
func (h *Host) Images(ctx context.Context) (_ []Image, err error) {
	defer export(ctx, &err)
	shared := h.inner.SharedImages()
	list, err := shared.List()
	for _, uid := range shared.Users() {
		if caller := os.Geteuid(); caller == 0 || caller == uid {
			own, unreadable := shared.Of(uid).List()
			list, err = append(list, own...), cmp.Or(err, unreadable)
		}
	}
	return convert(list, newImage), err
}

// Image finds the image that [Config.Image] would mean: one of the caller's own, or else
// a shared one. Root reaches a user's by its digest.
func (h *Host) Image(ctx context.Context, nameOrDigest string) (_ Image, err error) {
	defer export(ctx, &err)
	image, err := h.inner.FindImage(nameOrDigest)
	return newImage(image), err
}

// Image returns the image that the guest runs on.
func (g *Guest) Image(ctx context.Context) (_ Image, err error) {
	defer export(ctx, &err)
	inner, err := g.open()
	if err != nil {
		return Image{}, err
	}
	image, err := inner.Image()
	return newImage(image), err
}

// RemoveImage removes an image that no guest uses, or only the name if it has others. A
// user can remove their own. What [Host.BuildImage] has kept under the name goes too.
func (h *Host) RemoveImage(ctx context.Context, nameOrDigest string) (err error) {
	defer export(ctx, &err)
	going := []string{nameOrDigest}
	if image, err := h.inner.FindImage(nameOrDigest); err == nil && !slices.Contains(image.Names, nameOrDigest) {
		going = image.Names
	}
	_, err = service.RemoveImage.CallHost(ctx, h.inner, nameOrDigest)
	for _, name := range going {
		// A build that has never succeeded has a cache too.
		builder := h.builderOf(name).named()
		if _, missing := os.Stat(builder.Files.Work()); missing == nil && (err == nil || errcode.Of(err) == errcode.NotFound) {
			err = service.WithTether(ctx, builder, false, func() error { return nil })
		}
	}
	return err
}

func (h *Host) announce(format string, args ...any) {
	h.emit(Event{Kind: Importing, Text: fmt.Sprintf(format, args...)})
}

func (h *Host) meter(text string) func(done, total int64) {
	return func(done, total int64) {
		h.emit(Event{Kind: Transferring, Text: text, Done: Size(done), Total: Size(total)})
	}
}
