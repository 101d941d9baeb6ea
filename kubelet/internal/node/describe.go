package node

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/sandbox"
	"github.com/paddock/paddock/vm"
)

const (
	// Mark is the key of the taint, and of a label to select by.
	Mark = "paddock/node"
	// Accelerator is the label that says kvm, or tcg for emulation.
	Accelerator = "paddock/accelerator"
)

// health is what an examination has found.
type health struct {
	quota    sandbox.Quota
	accel    vm.Accel
	problems []string
	pressure string
}

func (n *Node) examine(ctx context.Context) (h health) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	grant, errGrant := Grant(ctx, n.Host)
	found, errHost := n.Host.Diagnose(ctx)
	h.quota, h.accel, h.pressure = grant.Quota, found.Accel, n.Pressure(ctx, grant.Quota)
	for _, p := range found.Problems {
		h.problems = append(h.problems, strings.TrimSpace(p.Cause+". "+p.Remedy))
	}
	for _, err := range []error{errGrant, errHost, n.Cluster.Get().Err} {
		if err != nil {
			h.problems = append(h.problems, err.Error())
		}
	}
	return h
}

// Grant returns what root lets this process's account do.
func Grant(ctx context.Context, host *sandbox.Host) (sandbox.Grant, error) {
	users, err := host.Users(ctx)
	for _, u := range users {
		if u.UID == os.Geteuid() {
			return u.Grant, nil
		}
	}
	return sandbox.Grant{}, cmp.Or(err, errors.New("this account is none of Paddock's users: root can make it one with `paddock user add`"))
}

// describe takes from the last description what could not be found out, and the time of
// what has not changed.
func (n *Node) describe(h health, last *corev1.Node) *corev1.Node {
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "The host can run guests"}
	if len(h.problems) > 0 {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "KubeletNotReady", strings.Join(h.problems, "; ")
	}
	pressure := corev1.NodeCondition{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure"}
	if h.pressure != "" {
		pressure.Status, pressure.Reason, pressure.Message = corev1.ConditionTrue, "KubeletHasDiskPressure", h.pressure
	}
	for _, c := range []*corev1.NodeCondition{&ready, &pressure} {
		was := condition(last, c.Type)
		if c.LastTransitionTime = was.LastTransitionTime; c.Status != was.Status {
			c.LastTransitionTime = metav1.Now()
		}
	}
	capacity := corev1.ResourceList{
		corev1.ResourcePods:             *resource.NewQuantity(int64(h.quota.Guests), resource.DecimalSI),
		corev1.ResourceCPU:              *resource.NewQuantity(int64(h.quota.CPUs), resource.DecimalSI),
		corev1.ResourceMemory:           *resource.NewQuantity(int64(h.quota.Memory), resource.BinarySI),
		corev1.ResourceEphemeralStorage: *resource.NewQuantity(int64(h.quota.Disk), resource.BinarySI),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: map[string]string{
			corev1.LabelHostname: n.Name, corev1.LabelOSStable: runtime.GOOS, corev1.LabelArchStable: runtime.GOARCH,
			Mark: "true", Accelerator: cmp.Or(string(h.accel), last.Labels[Accelerator]),
			// Many DaemonSets keep off nodes with the first, and load balancers off those with the second.
			"type": "virtual-kubelet", corev1.LabelNodeExcludeBalancers: "true",
		}},
		Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: Mark, Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity, Conditions: []corev1.NodeCondition{pressure, ready},
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.Address.Addr().String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(n.Address.Port())}},
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem: runtime.GOOS, Architecture: runtime.GOARCH, KubeletVersion: n.Version, ContainerRuntimeVersion: "paddock://" + n.Version,
			},
		},
	}
}

func condition(node *corev1.Node, kind corev1.NodeConditionType) corev1.NodeCondition {
	for _, c := range node.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.NodeCondition{}
}
