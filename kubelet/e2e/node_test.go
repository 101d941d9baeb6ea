//go:build slow

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
)

func TestANodeHasItsUsersQuota(t *testing.T) {
	n := alice.get()
	if len(n.Spec.Taints) == 0 || n.Spec.Taints[0].Key != "paddock/node" || n.Labels[corev1.LabelArchStable] != runtime.GOARCH {
		t.Errorf("got %v and %v", n.Spec.Taints, n.Labels)
	}
	want := map[bool]string{true: "kvm", false: "tcg"}[strings.HasPrefix(paddock(t, "doctor", "kvm"), "ok")]
	if got := n.Labels["paddock/accelerator"]; got != want {
		t.Errorf("the accelerator is %q, want %s", got, want)
	}
	capacity := func() string {
		c := alice.get().Status.Allocatable
		return fmt.Sprint(c.Pods(), " ", c.Cpu(), " ", c.Memory(), " ", c.StorageEphemeral())
	}
	wantText(t, capacity(), "3 4 4Gi 400Gi")
	paddock(t, "user", "add", "alice", "--guests", "5", "--cpus", "7")
	waitFor(t, "the larger quota", func() bool { return strings.HasPrefix(capacity(), "5 7 ") })
	paddock(t, append([]string{"user", "add", "alice"}, quota...)...)
	waitFor(t, "the usual quota", func() bool { return strings.HasPrefix(capacity(), "3 4 ") })

	s := newSpace(t)
	wantText(t, s.pod("intolerant", alice, "true", "spec: {tolerations: []}").event("FailedScheduling"), "untolerated taint")
}

func TestANodeIsReadyOnlyWhileDoctorPasses(t *testing.T) {
	for words, fault := range map[string]struct{ cause, mend func() }{
		"libvirtd is not running": {func() { check(lab.KillLibvirt()) }, func() { check(lab.StartLibvirt()) }},
		// Only root can see this one.
		"firewalls: ": {func() { lab.Operator.Sh(t, "iptables -P FORWARD DROP") }, func() { lab.Operator.Sh(t, "iptables -P FORWARD ACCEPT") }},
	} {
		fault.cause()
		wantFailure(t, exec.Command("paddock", "doctor"), 1)
		err := await("the node to be unready", func() bool { return alice.ready().Status == corev1.ConditionFalse })
		wantText(t, alice.ready().Message, words)
		fault.mend()
		must.Do(t, err)
		waitFor(t, "the nodes to be ready", func() bool {
			return alice.ready().Status == corev1.ConditionTrue && bob.ready().Status == corev1.ConditionTrue
		})
	}
}

func TestADeletedNodeComesBack(t *testing.T) {
	before := bob.get().UID
	output(t, exec.Command("kubectl", "delete", "node", bob.name))
	waitFor(t, "the node", func() bool { return bob.ready().Status == corev1.ConditionTrue && bob.get().UID != before })
	if taints := bob.get().Spec.Taints; !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == "paddock/node" }) {
		t.Errorf("its taints are %v", taints)
	}
}

func TestANodeReadsOnlyWhatItsPodsName(t *testing.T) {
	s := newSpace(t)
	s.kubectl("create", "secret", "generic", "named", "--from-literal=a=b")
	s.kubectl("create", "secret", "generic", "other", "--from-literal=a=b")
	s.pod("reader", alice, "true", "spec: {volumes: [{name: v, secret: {secretName: named}}]}").exits(0, "Completed")
	s.kubectl("--kubeconfig", alice.kubeconfig(), "get", "secret", "named")
	for _, args := range [][]string{
		{bob.kubeconfig(), "get", "secret", "named"}, {alice.kubeconfig(), "get", "secret", "other"}, {alice.kubeconfig(), "get", "secrets"},
		{bob.kubeconfig(), "delete", "pod", "reader"}, {alice.kubeconfig(), "label", "node", bob.name, "a=b"},
	} {
		wantFailure(t, s.command(append([]string{"--kubeconfig"}, args...)...), 1, "Forbidden")
	}
}

func TestAKubeletRefusesToStart(t *testing.T) {
	flags := []string{"--kubeconfig", alice.kubeconfig(), "--port", "10260"}
	wantFailure(t, exec.Command("paddock-kubelet", flags...), 1, "does not run as root")
	wantFailure(t, alice.command("paddock-kubelet", flags...), 1, "another paddock-kubelet")
	wantFailure(t, alice.command("paddock-kubelet", "--kubeconfig", "/dev/null"), 1, "names no cluster")

	must.Get(client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "ordinary"}}, metav1.CreateOptions{}))
	t.Cleanup(func() { output(t, exec.Command("kubectl", "delete", "node", "ordinary")) })
	must.Do(t, os.WriteFile(dir+"/ordinary", must.Get(exec.Command("kubelet/deploy/make-kubeconfig", "ordinary").Output()), 0o644))
	wantFailure(t, alice.command("paddock-kubelet", "--kubeconfig", dir+"/ordinary", "--name", "ordinary", "--port", "10260", "--dir", "second"), 1, "is not Paddock's")
}

func TestThePackage(t *testing.T) {
	packages, root := must.Get(filepath.Glob(programs+"/../dist/*.deb")), t.TempDir()
	output(t, exec.Command("dpkg-deb", "--extract", packages[0], root))
	wantText(t, output(t, exec.Command(root+"/usr/bin/paddock-kubelet", "--version")), "paddock-kubelet v")
	wantFailure(t, exec.Command(root+"/usr/share/paddock-kubelet/make-kubeconfig"), 2, "usage")
	output(t, exec.Command("kubectl", "apply", "--dry-run=server", "-f", root+"/usr/share/paddock-kubelet"))

	// It complains of unknown settings without failing.
	unit, text := root+"/paddock-kubelet@a.service", must.Get(os.ReadFile(root+"/usr/lib/systemd/system/paddock-kubelet@.service"))
	must.Do(t, os.WriteFile(unit, bytes.ReplaceAll(text, []byte("=/usr/bin/"), []byte("="+root+"/usr/bin/")), 0o644))
	if said := output(t, exec.Command("systemd-analyze", "verify", "--man=no", unit)); strings.Contains(said, "paddock-kubelet@") {
		t.Error(said)
	}
}
