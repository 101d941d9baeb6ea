// Package pods runs each Pod that is bound to the node as a guest. What a Pod has come to
// is kept on the host, so neither a restart of the kubelet nor the API server's absence
// touches a running one.
package pods

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	events "k8s.io/client-go/tools/record"

	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/kubelet/internal/cluster"
	"github.com/paddock/paddock/kubelet/internal/latest"
	"github.com/paddock/paddock/kubelet/internal/spec"
	"github.com/paddock/paddock/sandbox"
)

// A Manager has a task for each Pod, until its results have had their time.
type Manager struct {
	Node       string
	Address    netip.Addr
	Host       *sandbox.Host
	Client     kubernetes.Interface
	Events     events.EventRecorder
	Cluster    *cluster.Watcher
	Registries spec.Registries
	// Dir has a folder for each Pod, under its UID.
	Dir string
	// Keep is how long a finished Pod's results stay.
	Keep time.Duration
	// Refresh is how often a running Pod's ConfigMaps and Secrets are read again.
	Refresh time.Duration

	mu      sync.Mutex
	tasks   map[types.UID]*task
	pulls   map[string]chan struct{} // a lock for each image
	removed latest.Value[struct{}]   // changes whenever a guest has given its quota back
}

// Adopt takes up the Pods that an earlier kubelet left. It needs no API server.
func (m *Manager) Adopt(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tasks, m.pulls = map[types.UID]*task{}, map[string]chan struct{}{}
	entries, err := os.ReadDir(m.Dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		r, err := load(filepath.Join(m.Dir, entry.Name()))
		if errors.Is(err, jsonfile.ErrTooNew) {
			return err
		} else if err != nil { // its Pod, if that is still there, leads to its guest
			slog.Warn("A Pod's record cannot be read", "error", err)
			continue
		}
		if m.tasks[r.Pod.UID], err = m.newTask(r); err != nil {
			return err
		}
	}
	for _, t := range m.tasks {
		go t.run(ctx)
	}
	go m.keepSweeping(ctx)
	return nil
}

// Follow does what the cluster asks of this node, until ctx ends.
func (m *Manager) Follow(ctx context.Context) {
	bound := fields.OneTermEqualSelector("spec.nodeName", m.Node)
	go m.endDeleted(ctx, m.all(), bound)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(m.Client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, bound),
		ObjectType:    &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(pod any) { m.observe(ctx, pod.(*corev1.Pod)) },
			UpdateFunc: func(before, now any) {
				if before := before.(*corev1.Pod); before.UID != now.(*corev1.Pod).UID { // its name has passed to another
					m.forget(before)
				}
				m.observe(ctx, now.(*corev1.Pod))
			},
			DeleteFunc: func(pod any) {
				if missed, ok := pod.(cache.DeletedFinalStateUnknown); ok {
					pod = missed.Obj
				}
				m.forget(pod.(*corev1.Pod))
			},
		},
	})
	informer.RunWithContext(ctx)
}

// endDeleted ends the adopted tasks whose Pods have gone. It asks for a list of its own,
// since an informer's first may be out of date.
func (m *Manager) endDeleted(ctx context.Context, adopted []*task, bound fields.Selector) {
	persist(ctx, "List the node's Pods", func() error {
		list, err := m.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: bound.String()})
		if err != nil {
			return err
		}
		listed := map[types.UID]bool{}
		for _, pod := range list.Items {
			listed[pod.UID] = true
		}
		for _, t := range adopted {
			if !listed[t.pod.UID] {
				m.forget(t.pod)
			}
		}
		return nil
	})
}

func (m *Manager) observe(ctx context.Context, pod *corev1.Pod) {
	m.mu.Lock()
	t, known := m.tasks[pod.UID]
	if !known && !hasEnded(pod) {
		var err error
		if t, err = m.newTask(accept(pod)); err != nil {
			slog.Error("A Pod cannot be taken on", "pod", pod.Name, "error", err)
		} else {
			m.tasks[pod.UID] = t
			go t.run(ctx)
		}
	}
	m.mu.Unlock()
	if t != nil {
		t.heed(pod)
		t.seen.Set(pod)
		t.reporting.Do(func() { go t.keepReporting(ctx) })
	}
}

// forget ends the task of a Pod that the cluster no longer has. Its results stay.
func (m *Manager) forget(pod *corev1.Pod) {
	m.mu.Lock()
	t := m.tasks[pod.UID]
	m.mu.Unlock()
	if t != nil {
		t.endBy(time.Now(), gracePeriod(pod))
		t.gone.Store(true)
		t.seen.Set(nil)
	}
}

func (m *Manager) all() []*task {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.tasks))
}

// persist repeats a step until it succeeds or ctx ends.
func persist(ctx context.Context, step string, try func() error) {
	for pause := time.Second; ctx.Err() == nil; pause = min(2*pause, 10*time.Second) {
		err := try()
		if err == nil || ctx.Err() != nil {
			return
		}
		slog.Warn(fmt.Sprint(step, ": trying again"), "error", err)
		sleep(ctx, pause, nil)
	}
}

// sleep also returns when wake is closed, or ctx ends.
func sleep(ctx context.Context, pause time.Duration, wake <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(pause):
	}
}
