package lifecycle

import (
	"cmp"
	"context"

	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/net/presets"
	"github.com/paddock/paddock/internal/settings"
)

// Presets returns the presets as a new guest of the default image would have them.
func (h Host) Presets(ctx context.Context) ([]presets.Preset, error) {
	catalog, err := h.catalog(settings.Settings{})
	if err != nil {
		return nil, err
	}
	return catalog.All(ctx), ctx.Err()
}

// Presets returns the presets as this guest would have them now.
func (g *Guest) Presets(ctx context.Context) ([]presets.Preset, error) {
	catalog, err := g.host.catalog(g.Settings)
	if err != nil {
		return nil, err
	}
	return catalog.All(ctx), ctx.Err()
}

// catalog has the presets for a guest's image, or without one, for the default image.
func (h Host) catalog(s settings.Settings) (presets.Catalog, error) {
	image, err := h.SharedImages().Locate(cmp.Or(s.Image, "default"))
	if err != nil && (s.Image != "" || errcode.Of(err) != errcode.NotFound) {
		return presets.Catalog{}, err
	}
	return presets.Open(h.Home, image, s.Policy)
}
