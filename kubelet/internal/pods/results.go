package pods

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/sandbox"
)

// Results are those of a finished Pod, which the cluster may have deleted since.
type Results struct {
	// Path is NAMESPACE/POD/UID.
	Path     string
	Dir      string
	finished time.Time
}

// Results lists those that are kept, the oldest first.
func (m *Manager) Results() (all []Results) {
	for _, t := range m.all() {
		if finished := t.state.Get().Finished; !finished.IsZero() {
			all = append(all, Results{path.Join(t.pod.Namespace, t.pod.Name, string(t.pod.UID)), filepath.Join(t.dir, resultsDir), finished})
		}
	}
	slices.SortFunc(all, func(a, b Results) int { return cmp.Or(a.finished.Compare(b.finished), cmp.Compare(a.Path, b.Path)) })
	return all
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
	Links     []string               `json:"dropped_links,omitempty"`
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
		Status: t.status(r), Left: r.Left, Links: r.Links, KeptUntil: r.Finished.Add(t.Keep).UTC().Truncate(time.Second),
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
