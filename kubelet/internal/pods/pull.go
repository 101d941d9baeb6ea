package pods

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/paddock/paddock/kubelet/internal/spec"
	"github.com/paddock/paddock/sandbox"
	"github.com/paddock/paddock/transfer"
)

// pullTime bounds what a guest can make of its last transfer.
const pullTime = 30 * time.Minute

// maxLinks is how many of the links that were left out are named.
const maxLinks = 100

// pull fails if the guest has anything in /work/out that the host has not, but for links that
// lead out of there. It tries again with a new root, in case the task has wrecked its guest.
func (t *task) pull(ctx context.Context) (links []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, pullTime)
	defer cancel()
	pulled, err := t.pullOnce(ctx)
	if err != nil && !isAny(err, sandbox.ErrLimit, sandbox.ErrDiskFull, sandbox.ErrTimeout, sandbox.ErrCanceled) {
		if err = t.clean(ctx); err == nil {
			pulled, err = t.pullOnce(ctx)
		}
	}
	for _, left := range pulled.Skipped {
		switch left.Reason {
		case transfer.IsSpecial, transfer.Vanished: // it holds nothing
		case transfer.UnsafeLink:
			links = append(links, line(left.Path))
		default:
			err = cmp.Or(err, fmt.Errorf("%s was not pulled (%s)", left.Path, left.Reason))
		}
	}
	return links[:min(len(links), maxLinks)], err
}

// pullOnce takes a missing /work/out for a failure, since /work may not be mounted.
func (t *task) pullOnce(ctx context.Context) (transfer.Result, error) {
	files, err := t.guest.ListFiles(ctx, transfer.Out, sandbox.ListOptions{FileOptions: asRoot})
	if err == nil && len(files) == 0 || isAny(err, sandbox.ErrNotFound, sandbox.ErrNoAnswer) {
		return transfer.Result{}, err
	}
	// What the task has left running must gain nothing by making this slow.
	if err := t.goOffline(ctx); err != nil {
		return transfer.Result{}, err
	}
	most := min(int64(spec.Guest(t.pod, sandbox.Image{}).Work), transfer.DefaultLimits().Size)
	return t.guest.Pull(ctx, sandbox.PullOptions{Dest: filepath.Join(t.dir, resultsDir, "out"), Links: true, Sync: true, Limits: transfer.Limits{Size: most}})
}
