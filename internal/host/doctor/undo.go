package doctor

import (
	"context"
	"errors"

	"github.com/paddock/paddock/internal/host/systemd"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/net/foreign"
)

// Undo takes back what Paddock has changed on the host, and deletes nothing in
// its home. Stopping the last guest removes the host's table, links and settings;
// the rest is what Run did with Fix. End the users' service first.
func Undo(ctx context.Context, host lifecycle.Host) error {
	return errors.Join(host.StopAll(ctx), foreign.Undo(ctx, host.Home), systemd.Disable(ctx, host.Home))
}
