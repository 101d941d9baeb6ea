package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/settings"
	"github.com/paddock/paddock/vm"
)

// plan returns the settings that config asks for, and changes nothing.
func (g *lockedGuest) plan(ctx context.Context, config settings.Config, isNew bool) (_ settings.Settings, err error) {
	name, now := g.Files.Name, g.Settings
	if isNew {
		if now, err = g.newSettings(ctx); err != nil {
			return now, err
		}
	}
	if g.hasWork() { // it may be older than the settings
		size, err := g.work().Size()
		if err != nil {
			return now, fmt.Errorf("find the /work disk: %w", err)
		}
		now.Work = bytesize.Size(size)
	}
	if config.Owner != nil && g.host.Caller != nil {
		if *config.Owner != now.Owner.Name {
			return now, onlyRoot("set a guest's owner")
		}
		config.Owner = nil
	}
	next, err := now.With(config)
	if next.Owner.UID != now.Owner.UID {
		next.Bounds = settings.Bounds{} // root has given it away, and so made it root's
	}
	switch {
	case err != nil:
		return next, err
	case next.Work < now.Work && g.hasWork():
		return next, advice.Wrap(errcode.Invalid.Errorf("work: the /work disk of %s is %s and cannot shrink to %s", name, now.Work, next.Work),
			"Leave the size out to keep the disk as it is.")
	case next.Disk < now.Disk && !isNew:
		return next, advice.Wrap(errcode.Invalid.Errorf("disk: the root disk of %s is %s and cannot shrink to %s", name, now.Disk, next.Disk),
			"`sudo paddock destroy %s`, then `up`, makes a new root disk and keeps /work.", name)
	}
	if keys := now.NeedsRestart(next); len(keys) > 0 && g.status.State != vm.Stopped {
		return next, advice.Wrap(errcode.Running.Errorf("%s cannot change while %s is running", strings.Join(keys, ", "), name),
			"Run `sudo paddock stop %s` first.", name)
	}
	if keys := now.NeedsRestart(next); g.folder().Suspended() && !isNew {
		if next.Work != now.Work {
			keys = append(keys, "work")
		}
		if len(keys) > 0 {
			return next, g.refuseWhileSuspended(strings.Join(keys, ", "))
		}
	}
	if isNew {
		wanted := "default"
		if config.Image != nil {
			wanted = *config.Image
		}
		return g.onImage(next, wanted)
	}
	if config.Image != nil {
		return next, g.sameImage(*config.Image)
	}
	return next, nil
}

// planPolicy lays the options over the policy of next, and admits the result.
func (g *lockedGuest) planPolicy(ctx context.Context, next *settings.Settings, opts UpOptions) (err error) {
	if g.host.Caller != nil {
		next.Policy = g.usersPolicy(*next, opts)
	}
	next.Policy.Mode = cmp.Or(opts.Mode, next.Policy.Mode)
	if next.Policy, err = g.admit(ctx, next, next.Policy); err != nil {
		return err
	}
	if len(opts.Allow) > 0 {
		rules, err := g.host.expand(ctx, next, opts.Allow, g.host.toAllow)
		if err == nil {
			err = g.allow(&next.Policy, rules)
		}
		if err != nil {
			return err
		}
	}
	// Root has said what the policy is, also where the user had chosen the same.
	restated := opts.Config.Policy != nil || opts.Mode == g.Settings.Policy.WithDefaults().Mode
	if err = g.bind(next); restated && next.IsUsers() && !g.host.byUser() {
		next.Bounds = next.Bounds.After(next.Policy, next.Policy)
	}
	return err
}

// onImage returns s moved to the image of the given name or digest.
func (g *lockedGuest) onImage(s settings.Settings, wanted string) (settings.Settings, error) {
	image, err := g.host.FindImage(wanted)
	if err != nil {
		return s, err
	}
	if size := bytesize.Size(image.RootSize()); s.Disk < size {
		return s, errcode.Invalid.Errorf("disk: %s is less than the %s of image %s", s.Disk, size, wanted)
	}
	s.ImageName, s.Image = wanted, image.Digest
	return s, nil
}

// sameImage refuses to swap the image under a root disk that rests on it.
func (g *lockedGuest) sameImage(wanted string) error {
	move := func(err error) error {
		return advice.WithOption(advice.Wrap(err, "A revert to that image moves it there, dropping the root's changes and keeping /work."), "Image")
	}
	image, err := g.host.FindImage(wanted)
	switch {
	case err == nil && image.Digest == g.Settings.Image:
		return nil
	case wanted == g.Settings.ImageName:
		if err == nil {
			g.warn(move(fmt.Errorf("image %s has been rebuilt since %s was made", wanted, g.Files.Name)))
		}
		return nil
	case err != nil:
		return err
	}
	return move(errcode.Invalid.Errorf("image: %s runs on %s, not on %s", g.Files.Name, g.Settings.ImageName, wanted))
}
