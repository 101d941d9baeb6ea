package doctor

import (
	"context"
	"errors"

	"github.com/paddock/paddock/internal/boot"
	"github.com/paddock/paddock/internal/foreign"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/progress"
	"github.com/paddock/paddock/internal/sandbox"
)

// Undo takes back what Paddock has changed on the host, and deletes nothing in
// home. Stopping the last guest removes the host's table, links and settings;
// the rest is what Run did with Fix.
func Undo(ctx context.Context, home paths.Home, report *progress.Reporter) error {
	return errors.Join(sandbox.StopAll(ctx, home, report), foreign.Undo(ctx, home), boot.Disable(ctx, home))
}
