package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/service"
)

// Image is a golden image, as the caller sees it.
type Image struct {
	images.Image
	// Owner is the user whose own it is. The shared images have none.
	Owner string `json:"owner,omitempty"`
}

func (h *Host) newImage(image images.Image, err error) (Image, error) {
	shared := h.inner.SharedImages()
	for _, uid := range shared.Users() {
		if err == nil && image.Store() == shared.Of(uid) {
			return Image{image, operator.NameOf(uid)}, nil
		}
	}
	return Image{Image: image}, err
}

// Images lists the shared images and the caller's own, or for root everybody's. If some
// cannot be read, it returns the others along with the error.
func (h *Host) Images(ctx context.Context) (all []Image, err error) {
	defer export(ctx, &err)
	shared := h.inner.SharedImages()
	list, err := shared.List()
	all = convert(list, func(i images.Image) Image { return Image{Image: i} })
	for _, uid := range shared.Users() {
		if caller := os.Geteuid(); caller == 0 || caller == uid {
			own, unreadable := shared.Of(uid).List()
			all, err = append(all, convert(own, func(i images.Image) Image { return Image{i, operator.NameOf(uid)} })...), cmp.Or(err, unreadable)
		}
	}
	return all, err
}

// Image finds the image that [Config.Image] would mean: one of the caller's own, or else
// a shared one. Root reaches a user's by its digest.
func (h *Host) Image(ctx context.Context, nameOrDigest string) (_ Image, err error) {
	defer export(ctx, &err)
	return h.newImage(h.inner.FindImage(nameOrDigest))
}

// Image returns the image that the guest runs on.
func (g *Guest) Image(ctx context.Context) (_ Image, err error) {
	defer export(ctx, &err)
	inner, err := g.open()
	if err != nil {
		return Image{}, err
	}
	return g.host.newImage(inner.Image())
}

// RemoveImage removes an image that no guest uses, or only the name if it has others. A
// user can remove their own. What [Host.BuildImage] has kept under the name goes too.
func (h *Host) RemoveImage(ctx context.Context, nameOrDigest string) (err error) {
	defer export(ctx, &err)
	if _, err := service.RemoveImage.CallHost(ctx, h.inner, nameOrDigest); err != nil {
		return err
	}
	builder := h.builderOf(nameOrDigest).named()
	if _, err := os.Stat(builder.Files.Work()); err != nil {
		return nil
	}
	return service.WithTether(ctx, builder, false, func() error { return nil })
}

func (h *Host) announce(format string, args ...any) {
	h.emit(Event{Kind: Importing, Text: fmt.Sprintf(format, args...)})
}

func (h *Host) meter(text string) func(done, total int64) {
	return func(done, total int64) {
		h.emit(Event{Kind: Transferring, Text: text, Done: Size(done), Total: Size(total)})
	}
}
