// Package doctor says whether this host can run guests, and what to do if not.
// No remedy turns AppArmor, SELinux or a firewall off.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/paths"
)

// Status is the verdict of one check.
type Status string

// The verdicts.
const (
	OK      Status = "ok"
	Warning Status = "warning" // guests run, but less well
	Failed  Status = "failed"
	Skipped Status = "skipped" // it could not be judged
)

// Result is what one check found.
type Result struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
	Fixed  bool   `json:"fixed,omitempty"`
}

// A check describes what it finds, or fails with the remedy as the error's advice.
type check struct {
	id   string
	root bool   // only root can tell
	need string // an earlier check that must not have failed
	look func(context.Context, paths.Home) (string, error)
	fix  func(context.Context, paths.Home) error
	// glance, if set, takes the place of a look that is slow.
	glance func(context.Context, paths.Home) (string, error)
}

// A warning is a finding that does not stop guests from running.
type warning struct{ error }

func (w warning) Unwrap() error { return w.error }

var checks = []check{
	{id: "programs", look: programs},
	{id: "libvirt", look: libvirt, fix: startLibvirt},
	{id: "kvm", need: "libvirt", root: true, look: accelerator},
	{id: "folders", need: "libvirt", root: true, look: folders},
	{id: "selinux", root: true, look: selinux},
	{id: "space", look: space},
	{id: "nftables", root: true, look: kernelNetworking},
	{id: "addresses", root: true, look: addresses},
	{id: "uplink", look: uplink},
	{id: "firewalls", need: "nftables", root: true, look: firewalls, fix: openFirewalls},
	{id: "rsync", look: rsync},
	{id: "landlock", look: landlock},
	{id: "autostart", look: autostart, fix: enableAutostart},
	{id: "image", look: imagesBy(images.Image.Verify), glance: imagesBy(images.Image.VerifyIfTouched)},
}

// IDs lists the checks in the order in which they run.
func IDs() (ids []string) {
	for _, c := range checks {
		ids = append(ids, c.id)
	}
	return ids
}

// Options chooses what Run does.
type Options struct {
	Only []string // IDs; none means all
	Fix  bool     // mend what can be mended, and look again
	// Quick reads no image whose files are as the build left them.
	Quick bool
}

// Run examines the host. Without Fix it changes nothing.
func Run(ctx context.Context, home paths.Home, opts Options) ([]Result, error) {
	var results []Result
	for _, c := range checks {
		if opts.Quick && c.glance != nil {
			c.look = c.glance
		}
		switch {
		case len(opts.Only) > 0 && !slices.Contains(opts.Only, c.id):
		case c.root && os.Geteuid() != 0:
			results = append(results, Result{ID: c.id, Status: Skipped, Detail: "only root can tell"})
		case slices.ContainsFunc(results, func(r Result) bool { return r.ID == c.need && r.Status == Failed }):
			results = append(results, Result{ID: c.id, Status: Skipped, Detail: "needs " + c.need})
		default:
			results = append(results, c.run(ctx, home, opts.Fix))
		}
	}
	return results, ctx.Err()
}

func (c check) run(ctx context.Context, home paths.Home, fix bool) Result {
	detail, err := c.look(ctx, home)
	if err == nil {
		return Result{ID: c.id, Status: OK, Detail: detail}
	}
	result := Result{ID: c.id, Status: Failed, Detail: strings.ReplaceAll(err.Error(), "\n", "; "), Remedy: advice.Of(err)}
	if _, ok := errors.AsType[warning](err); ok {
		result.Status = Warning
	}
	if !fix || c.fix == nil {
		return result
	}
	if failure := c.fix(ctx, home); failure != nil {
		if !strings.Contains(result.Detail, failure.Error()) {
			result.Detail += fmt.Sprintf("; fixing it failed: %v", failure)
		}
		return result
	}
	result = c.run(ctx, home, false)
	result.Fixed = result.Status == OK
	return result
}
