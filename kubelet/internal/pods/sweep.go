package pods

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"time"

	"github.com/paddock/paddock/kubelet/internal/spec"
	"github.com/paddock/paddock/sandbox"
)

// keepImages is how long an image that was fetched outlives its last Pod, at most. It
// counts against the disk quota.
const keepImages = time.Hour

func (m *Manager) keepSweeping(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, min(m.Keep, time.Minute), nil) {
		if err := errors.Join(m.sweepResults(ctx), m.sweepImages(ctx)); err != nil && ctx.Err() == nil {
			slog.Warn("Not all that has had its time is removed", "error", err)
		}
	}
}

func (t *task) finishedFor(age time.Duration) bool {
	finished := t.state.Get().Finished
	return !finished.IsZero() && time.Since(finished) >= age
}

func (m *Manager) sweepResults(ctx context.Context) (failures error) {
	for _, t := range m.all() {
		// A Pod whose end the cluster has not heard of would be taken for a new one.
		if pod := t.seen.Get(); !t.finishedFor(m.Keep) || pod != nil && !hasEnded(pod) || pod == nil && !t.gone.Load() {
			continue
		}
		_, err := t.guest.Destroy(ctx, sandbox.DestroyOptions{Purge: true})
		if err == nil || errors.Is(err, sandbox.ErrNoGuest) {
			err = os.RemoveAll(t.dir)
		}
		if failures = errors.Join(failures, err); err == nil {
			m.mu.Lock()
			delete(m.tasks, t.pod.UID)
			m.mu.Unlock()
		}
	}
	return failures
}

func (m *Manager) sweepImages(ctx context.Context) error {
	images, failures := m.Host.Images(ctx)
	wanted := map[string]bool{}
	for _, t := range m.all() {
		if t.finishedFor(keepImages) {
			continue
		}
		if reference, err := m.Registries.Admit(spec.Container(t.pod).Image); err == nil {
			wanted[nameFor(reference)] = true
		}
	}
	for _, image := range images {
		for _, name := range image.Names {
			if image.Owner != "" && fetchedName.MatchString(name) && !wanted[name] {
				failures = errors.Join(failures, m.Host.RemoveImage(ctx, name))
			}
		}
	}
	return failures
}

var fetchedName = regexp.MustCompile("^" + namePrefix + "[0-9a-f]{20}$")

// Pressure says why what is kept of finished Pods leaves no room for new ones, if that is so.
func (m *Manager) Pressure(ctx context.Context, quota sandbox.Quota) string {
	var names, disks int
	var held, largest sandbox.Size
	for _, t := range m.all() {
		r := t.state.Get()
		if r.Container.ContainerID != "" {
			names++
		}
		if r.Left == "" {
			continue
		}
		if work, err := t.guest.Work(ctx); err == nil {
			config := spec.Guest(t.pod, sandbox.Image{})
			disks, held, largest = disks+1, held+work.Size, max(largest, config.Disk+config.Work)
		}
	}
	switch {
	case names+2*quota.Guests > sandbox.MaxNames:
		return fmt.Sprintf("The records of %d Pods are kept, and a user holds %d names at most. Keep results for a shorter time", names, sandbox.MaxNames)
	case held+largest > quota.Disk && disks > 0:
		return fmt.Sprintf("Results that could not be pulled keep %d /work disks, which take %s of the quota. Remove them with `paddock work rm`", disks, held)
	}
	return ""
}
