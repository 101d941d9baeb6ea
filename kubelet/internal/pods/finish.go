package pods

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/sandbox"
	"github.com/paddock/paddock/transfer"
)

// finish brings the results to the host, and only then removes the guest. It can be
// cut off anywhere, and called again.
func (t *task) finish(ctx context.Context) {
	if r := t.state.Get(); !r.Pulled && r.Container.ContainerID != "" {
		var left string
		persist(ctx, "Bring back a Pod's results", func() error {
			err := t.pull(ctx)
			if isAny(err, sandbox.ErrNoService, sandbox.ErrLibvirt) {
				return err
			} else if err != nil {
				left = line(err.Error())
			}
			return nil
		})
		if ctx.Err() != nil {
			return
		}
		t.change(func(r *record) { r.Pulled, r.Left = true, left })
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
	if final.Left != "" {
		t.warn("ResultsLeft", "%s", t.whatIsLeft(final))
	}
	t.change(func(r *record) { r.Finished = final.Finished })
}

func (t *task) whatIsLeft(r record) string {
	return fmt.Sprintf("Not all of %s is in the results. The /work disk of %s stays on the node until %s: %s",
		transfer.Out, t.guest.Name(), r.Finished.Add(t.Keep).UTC().Format(time.RFC3339), r.Left)
}

// pullTime bounds what a guest can make of its last transfer.
const pullTime = 30 * time.Minute

// pull tries again with a new root, in case the task has wrecked or stopped its guest.
func (t *task) pull(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pullTime)
	defer cancel()
	pulled, err := t.pullOnce(ctx)
	if err != nil && !isAny(err, sandbox.ErrLimit, sandbox.ErrDiskFull, sandbox.ErrTimeout, sandbox.ErrCanceled) {
		if err = t.clean(ctx); err == nil {
			pulled, err = t.pullOnce(ctx)
		}
	}
	for _, left := range pulled.Skipped {
		if err == nil && left.Reason != transfer.IsSpecial && left.Reason != transfer.Vanished { // those hold nothing
			err = fmt.Errorf("%s was not pulled (%s)", left.Path, left.Reason)
		}
	}
	return err
}

func (t *task) pullOnce(ctx context.Context) (transfer.Result, error) {
	if files, err := t.guest.ListFiles(ctx, transfer.Out, sandbox.ListOptions{}); err == nil && len(files) == 0 || errors.Is(err, sandbox.ErrNotFound) {
		return transfer.Result{}, nil
	}
	return t.guest.Pull(ctx, sandbox.PullOptions{Dest: filepath.Join(t.dir, resultsDir, "out"), Links: true, Sync: true})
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

// A result is result.json.
type result struct {
	Namespace string                 `json:"namespace"`
	Pod       string                 `json:"pod"`
	UID       types.UID              `json:"uid"`
	Labels    map[string]string      `json:"labels,omitempty"`
	Node      string                 `json:"node"`
	Guest     string                 `json:"guest"`
	Status    corev1.PodStatus       `json:"status"`
	Hosts     []sandbox.Peer         `json:"hosts"`
	Secrets   map[string]sandbox.Use `json:"secrets"`
	Exposed   []sandbox.Exposure     `json:"exposed"`
	Left      string                 `json:"left,omitempty"`
	KeptUntil time.Time              `json:"kept_until"`
}

// writeResults comes after the guest's end, when its chronicle is whole.
func (t *task) writeResults(ctx context.Context, r record) error {
	dir := filepath.Join(t.dir, resultsDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	out := result{
		Namespace: t.pod.Namespace, Pod: t.pod.Name, UID: t.pod.UID, Labels: t.pod.Labels, Node: t.Node, Guest: t.guest.Name(),
		Status: t.status(r), Left: r.Left, KeptUntil: r.Finished.Add(t.Keep).UTC().Truncate(time.Second),
	}
	var failures []error
	if summary, err := t.guest.Summary(ctx, sandbox.Filter{}); !errors.Is(err, sandbox.ErrNoGuest) {
		t.sumUpRefusals(summary)
		var errUse, errExposed error
		out.Hosts = summary.Hosts
		out.Secrets, errUse = t.guest.SecretUse(ctx)
		out.Exposed, errExposed = t.guest.Exposed(ctx)
		failures = append(failures, err, errUse, errExposed, writeFile(dir, "connections.jsonl", func(w io.Writer) error { return t.writeConnections(ctx, w) }))
	}
	if job, err := t.guest.Job(jobIn(r.Container.ContainerID)); err == nil {
		failures = append(failures, writeFile(dir, "output.log", func(w io.Writer) error { return job.Logs(ctx, sandbox.LogsOptions{Stdout: w, Stderr: w}) }))
	}
	return errors.Join(append(failures, jsonfile.Write(filepath.Join(dir, "result.json"), out, 0o644))...)
}

func (t *task) writeConnections(ctx context.Context, w io.Writer) error {
	traffic := sandbox.Filter{Kinds: []sandbox.RecordKind{sandbox.KindConnection, sandbox.KindDNS, sandbox.KindSecret, sandbox.KindPolicy, sandbox.KindGap}}
	lines := json.NewEncoder(w)
	for record, err := range t.guest.Log(ctx, traffic) {
		if err == nil {
			err = lines.Encode(record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeFile(dir, name string, fill func(io.Writer) error) error {
	file, err := renameio.NewPendingFile(filepath.Join(dir, name), renameio.WithTempDir(filepath.Dir(dir)), renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer file.Cleanup()
	buffered := bufio.NewWriter(file)
	if err := cmp.Or(fill(buffered), buffered.Flush()); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
