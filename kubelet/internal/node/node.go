// Package node keeps a Paddock host registered as a node, with virtual-kubelet's controller.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	virtual "github.com/virtual-kubelet/virtual-kubelet/node"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/paddock/paddock/kubelet/internal/cluster"
	"github.com/paddock/paddock/kubelet/internal/latest"
	"github.com/paddock/paddock/sandbox"
)

// A Node is this host, as one user has it.
type Node struct {
	Name    string
	Address netip.AddrPort // at which the API server reaches the kubelet
	Version string
	Host    *sandbox.Host
	Client  kubernetes.Interface
	Cluster *cluster.Watcher
	// Pressure says why no more Pods should come, although those that run are well.
	Pressure func(context.Context, sandbox.Quota) string

	current latest.Value[*corev1.Node]
}

const (
	checkInterval = 10 * time.Second
	// A status goes out when it changes, and the lease says that the node lives. Every Paddock
	// node watches every other, so a repeat costs the API server a message for each pair.
	repeatInterval = 5 * time.Minute
	leaseSeconds   = 40
)

// Run keeps the node and its lease until ctx ends. It calls registered once the cluster has
// the node, and fails only if another kind of kubelet has that name.
func (n *Node) Run(ctx context.Context, registered func()) error {
	n.current.Set(n.describe(n.examine(ctx), &corev1.Node{}))
	go n.keepExamining(ctx)
	err := wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
		found, err := n.Client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		if err == nil && found.Labels[Mark] == "" {
			return false, fmt.Errorf("the cluster has a node %s that is not Paddock's: choose another name", n.Name)
		}
		if err == nil || apierrors.IsNotFound(err) {
			err = n.control(ctx, registered)
		}
		if ctx.Err() == nil {
			slog.Warn("The node is not registered", "error", err)
		}
		return false, nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (n *Node) control(ctx context.Context, registered func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	nodes := n.Client.CoreV1().Nodes()
	controller, err := virtual.NewNodeController(provider{n}, n.current.Get().DeepCopy(), nodes,
		virtual.WithNodeEnableLeaseV1(n.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease), leaseSeconds),
		virtual.WithNodeStatusUpdateInterval(repeatInterval),
		// A status that was not taken, or a node that was deleted, is registered anew.
		virtual.WithNodeStatusUpdateErrorHandler(func(_ context.Context, err error) error { cancel(); return err }))
	if err != nil {
		return err
	}
	go func() {
		select {
		case <-controller.Ready():
			registered()
		case <-ctx.Done():
		}
	}()
	return cmp.Or(controller.Run(ctx), errors.New("the API server did not take its status"))
}

func (n *Node) keepExamining(ctx context.Context) {
	for {
		_, moved := n.Cluster.Watch()
		began := time.Now()
		last := n.current.Get()
		if next := n.describe(n.examine(ctx), last); ctx.Err() == nil && !equality.Semantic.DeepEqual(last, next) {
			n.current.Set(next)
		}
		select {
		case <-ctx.Done():
			return
		case <-moved:
		case <-time.After(max(checkInterval, 10*time.Since(began))): // an image that was touched is read whole
		}
	}
}

type provider struct{ *Node }

// Ping never fails. A host that is unwell says so in its status, with the cause.
func (provider) Ping(context.Context) error { return nil }

// NotifyNodeStatus also tells of a status that the cluster has overwritten, as it does
// when a lease has run out.
func (p provider) NotifyNodeStatus(ctx context.Context, notify func(*corev1.Node)) {
	go func() {
		for ctx.Err() == nil {
			node, changed := p.current.Watch()
			stored, err := p.Client.CoreV1().Nodes().Get(ctx, p.Name, metav1.GetOptions{ResourceVersion: "0"})
			if apierrors.IsNotFound(err) || err == nil && !says(stored, node) {
				notify(node.DeepCopy())
			}
			select {
			case <-ctx.Done():
			case <-changed:
			case <-time.After(checkInterval):
			}
		}
	}()
}

func says(stored, node *corev1.Node) bool {
	differs := func(is corev1.NodeCondition) bool {
		was := condition(stored, is.Type)
		return was.Status != is.Status || was.Message != is.Message
	}
	return !slices.ContainsFunc(node.Status.Conditions, differs) && stored.Labels[Accelerator] == node.Labels[Accelerator] &&
		equality.Semantic.DeepEqual(stored.Status.Capacity, node.Status.Capacity)
}
