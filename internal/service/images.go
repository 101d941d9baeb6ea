package service

import (
	"context"
	"errors"

	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/lifecycle"
)

// The operations on images. Fetching and unpacking take no root, so they are the caller's.
var (
	AdoptImage    = onGuest("adopt-image", (*lifecycle.Guest).AdoptImage)
	EnsureBuilder = onHost("ensure-builder", func(h lifecycle.Host, ctx context.Context, _ None) (images.Digest, error) {
		return h.EnsureBuilder(ctx)
	})
	RemoveImage = onHost("remove-image", func(h lifecycle.Host, ctx context.Context, name string) (None, error) {
		return None{}, h.RemoveImage(ctx, name)
	})
	tether = define(Op[bool, None]{"tether", true, func(ctx context.Context, g *lifecycle.Guest, keep bool, contents Contents) (None, error) {
		return None{}, g.Tether(ctx, keep, func() { contents.Out.Write([]byte{0}) })
	}})
)

// WithTether calls use, and has the guest of that name end when use returns or this
// process dies. See lifecycle.Guest.Tether.
func WithTether(ctx context.Context, g *lifecycle.Guest, keep bool, use func() error) error {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	ready, ended := make(signal, 1), make(chan error, 1)
	go func() {
		_, err := tether.CallWith(life, g, keep, Contents{Out: ready})
		ended <- err
	}()
	var err error
	select {
	case err = <-ended:
		return err
	case <-ctx.Done():
		err = ctx.Err()
	case <-ready:
		err = use()
	}
	end()
	if failure := <-ended; failure != nil && !errors.Is(failure, context.Canceled) && g.Host().Events != nil {
		g.Host().Events(lifecycle.Event{Guest: g.Files.Name, Kind: lifecycle.Warning, Text: failure.Error(), Err: failure})
	}
	return err
}

// A signal is a writer that only notes that it has been written to.
type signal chan struct{}

func (s signal) Write(p []byte) (int, error) {
	select {
	case s <- struct{}{}:
	default:
	}
	return len(p), nil
}
