package pods

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/kubelet/internal/latest"
	"github.com/paddock/paddock/kubelet/internal/spec"
	"github.com/paddock/paddock/sandbox"
)

// A task takes one Pod from its acceptance to its results. The end of a context only
// stops the kubelet's part in that: the guest goes on, and the next kubelet takes it up.
type task struct {
	*Manager
	pod   *corev1.Pod // as it was accepted
	guest *sandbox.Guest
	dir   string
	state latest.Value[record]

	seen      latest.Value[*corev1.Pod] // as the cluster has it, unless it is gone or has not been listed yet
	gone      atomic.Bool
	reporting sync.Once

	denying sync.Mutex
	denied  []firewall.Rule // those of the cluster's that the guest is known to have
	closed  bool            // they did not fit, so it is offline

	cleanFor int32 // the attempt for which the guest has had a new root
	refusals *refusals
	placed   map[string]spec.File // what the volumes have put in the guest
	lent     map[string]spec.Loan
	command  latest.Value[*sandbox.Command] // of the current run, if this kubelet has it
}

// namePrefix starts the names of the guests and the images that are made for Pods.
const namePrefix = "pod-"

func nameFor[T ~string](id T) string {
	return fmt.Sprintf("%s%.10x", namePrefix, sha256.Sum256([]byte(id)))
}

func (m *Manager) newTask(r record) (*task, error) {
	guest, err := m.Host.Guest(nameFor(r.Pod.UID))
	if err != nil {
		return nil, err
	}
	t := &task{Manager: m, pod: r.Pod, guest: guest, dir: filepath.Join(m.Dir, string(r.Pod.UID)), refusals: newRefusals()}
	t.placed, t.lent = map[string]spec.File{}, map[string]spec.Loan{}
	t.state.Set(r)
	return t, nil
}

func (t *task) run(ctx context.Context) {
	if !t.state.Get().Finished.IsZero() {
		return
	}
	// No guest is made that a later kubelet would not know of.
	persist(ctx, "Record a Pod", func() (err error) {
		t.state.Update(func(r *record) { err = t.save(*r) })
		return err
	})
	life, end := context.WithCancel(ctx)
	defer end()
	go t.keepDenying(life)
	ending, stop := context.WithCancel(life)
	defer stop()
	go func() {
		t.await(life, func(r record) time.Time { return r.StopAt })
		stop()
	}()

	for ctx.Err() == nil && !t.state.Get().Over {
		if job := t.begin(ctx, ending); job != nil {
			t.supervise(ctx, job)
		}
	}
	t.finish(ctx)
}

// change stores the record. If it cannot, the Pod goes on: a later kubelet learns from
// the guest's jobs what has happened since.
func (t *task) change(edit func(*record)) {
	t.state.Update(func(r *record) {
		edit(r)
		if err := t.save(*r); err != nil {
			slog.Warn("A Pod's record cannot be stored", "pod", t.pod.Name, "error", err)
		}
	})
}

func (t *task) save(r record) error {
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return err
	}
	return jsonfile.Write(filepath.Join(t.dir, recordFile), r, 0o600)
}

// reschedule is change for the times at which the Pod ends, which seldom move.
func (t *task) reschedule(edit func(*record)) {
	before := t.state.Get()
	after := before
	if edit(&after); !before.Over && !(after.StopAt.Equal(before.StopAt) && after.KillAt.Equal(before.KillAt) && after.Deadline.Equal(before.Deadline)) {
		t.change(edit)
	}
}

func (t *task) heed(pod *corev1.Pod) { t.reschedule(func(r *record) { r.heed(pod, time.Now()) }) }

func (t *task) endBy(stop time.Time, grace time.Duration) {
	t.reschedule(func(r *record) { r.endBy(stop, grace) })
}

// await reports whether a time in the record has come before the end of ctx.
func (t *task) await(ctx context.Context, moment func(record) time.Time) bool {
	for ctx.Err() == nil {
		r, changed := t.state.Watch()
		at, pause := moment(r), time.Hour
		if hasCome(at, time.Now()) {
			return true
		} else if !at.IsZero() {
			pause = time.Until(at)
		}
		sleep(ctx, pause, changed)
	}
	return false
}

func (t *task) tell(reason spec.Reason, format string, args ...any) {
	t.Events.Event(t.pod, corev1.EventTypeNormal, string(reason), line(fmt.Sprintf(format, args...)))
}

func (t *task) warn(reason spec.Reason, format string, args ...any) {
	t.Events.Event(t.pod, corev1.EventTypeWarning, string(reason), line(fmt.Sprintf(format, args...)))
}

// line makes a message safe for a terminal, since it may quote a guest or a registry.
func line(text string) string { return fmt.Sprintf("%.1000s", printable.Line(text)) }

// isAny reports whether err has one of the codes.
func isAny(err error, codes ...sandbox.Code) bool {
	return slices.ContainsFunc(codes, func(code sandbox.Code) bool { return errors.Is(err, code) })
}
