package sandbox

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/progress"
	"github.com/paddock/paddock/internal/settings"
)

// StartAll starts the guests that are marked to start with the host.
func StartAll(ctx context.Context, home paths.Home, report *progress.Reporter) error {
	return forAll(home, func(files paths.Guest) error {
		if s, err := settings.Load(files); err != nil || !s.Autostart {
			return err
		}
		_, _, err := Up(ctx, files, UpOptions{Progress: report})
		return err
	})
}

// StopAll stops every guest, as the host must before it shuts down: libvirt
// does not look after transient domains.
func StopAll(ctx context.Context, home paths.Home, report *progress.Reporter) error {
	return forAll(home, func(files paths.Guest) error {
		outcome, err := Stop(ctx, files, report)
		if outcome.Forced != "" {
			report.Notef("%s was stopped by force: %s.", files.Name, outcome.Forced)
		}
		return err
	})
}

// forAll works on all guests at once, so that no failure or delay spreads.
func forAll(home paths.Home, do func(paths.Guest) error) error {
	all, err := settings.Names(home)
	errs := make([]error, len(all))
	var group sync.WaitGroup
	for i, name := range all {
		group.Go(func() {
			if err := do(home.Guest(name)); err != nil {
				errs[i] = fmt.Errorf("%s: %w", name, err)
			}
		})
	}
	group.Wait()
	return errors.Join(append(errs, err)...)
}
