package pods

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paddock/paddock/sandbox"
	"github.com/paddock/paddock/transfer"
)

// finish brings the results to the host, and only then removes the guest. It can be
// cut off anywhere, and called again.
func (t *task) finish(ctx context.Context) {
	if r := t.state.Get(); !r.Pulled && r.Container.ContainerID != "" {
		var left string
		var links []string
		persist(ctx, "Bring back a Pod's results", func() (err error) {
			if links, err = t.pull(ctx); isAny(err, sandbox.ErrNoService, sandbox.ErrLibvirt) {
				return err
			} else if err != nil {
				left = line(err.Error())
			}
			return nil
		})
		if ctx.Err() != nil {
			return
		}
		t.change(func(r *record) { r.Pulled, r.Left, r.Links = true, left, links })
	}
	persist(ctx, "Remove a Pod's guest", func() error { return t.removeGuest(ctx) })
	t.removed.Set(struct{}{})

	final := t.state.Get()
	final.Finished = time.Now()
	err := t.writeResults(ctx, final)
	if ctx.Err() != nil {
		return
	} else if err != nil {
		t.warn("ResultsIncomplete", "`paddock log %s` on the node has what is missing: %v", t.guest.Name(), err)
	}
	if final.Failure != nil {
		t.warn(final.Failure.Reason, "%s", final.Failure.Message)
	}
	if len(final.Links) > 0 {
		t.warn("LinksDropped", "These lead out of %s, and are not in the results: %s", transfer.Out, strings.Join(final.Links, ", "))
	}
	if final.Left != "" {
		t.warn("ResultsLeft", "%s", t.whatIsLeft(final))
	}
	t.change(func(r *record) { r.Finished = final.Finished })
}

func (t *task) whatIsLeft(r record) string {
	return fmt.Sprintf("Not all of %s is in the results. The /work disk of %s stays on the node until %s: %s",
		transfer.Out, t.guest.Name(), r.Finished.Add(t.Keep).UTC().Format(time.RFC3339), r.Left)
}

func (t *task) removeGuest(ctx context.Context) (err error) {
	if _, err := t.guest.Config(ctx); errors.Is(err, sandbox.ErrNoGuest) {
		return nil
	}
	if t.state.Get().Left == "" {
		return t.guest.Retire(ctx)
	}
	_, err = t.guest.Destroy(ctx, sandbox.DestroyOptions{})
	return err
}
