//go:build slow

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
)

// patience turns a hang into the failure of one test.
const patience = 5 * time.Minute

func await(what string, done func() bool) error {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("gave up waiting for " + what)
		}
	}
	return nil
}

func waitFor(t testing.TB, what string, done func() bool) {
	t.Helper()
	must.Do(t, await(what, done))
}

// run returns both streams, and has them in its error too.
func run(cmd *exec.Cmd) (string, error) {
	var out strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &out, time.Second
	err := cmd.Start()
	if err == nil {
		defer time.AfterFunc(patience, func() { cmd.Process.Kill() }).Stop()
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%q: %w\n%s", cmd.Args, err, &out)
	}
	return out.String(), err
}

func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := run(cmd)
	must.Do(t, err)
	return out
}

// paddock runs as root.
func paddock(t testing.TB, args ...string) string {
	t.Helper()
	return output(t, exec.Command("paddock", args...))
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func wantFailure(t testing.TB, cmd *exec.Cmd, status int, parts ...string) {
	t.Helper()
	out, _ := run(cmd)
	if got := cmd.ProcessState.ExitCode(); got != status {
		t.Errorf("%q: got the status %d, want %d:\n%s", cmd.Args, got, status, out)
	}
	wantText(t, out, parts...)
}

// A space is a namespace that lasts as long as a test.
type space struct {
	t    testing.TB
	name string
}

func newSpace(t testing.TB) space {
	s := space{t, lab.UniqueName("test")}
	s.kubectl("create", "namespace", s.name)
	waitFor(t, "the service account", func() bool {
		_, err := client.CoreV1().ServiceAccounts(s.name).Get(t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(run(s.command("get", "pods,events", "--output=wide")))
			for _, n := range nodes {
				log := n.log()
				t.Logf("the kubelet of %s:\n%s", n.name, log[max(0, len(log)-3000):])
			}
		}
		s.kubectl("delete", "jobs,pods", "--all", "--grace-period=1")
		waitFor(t, "the guests to go", func() bool { return len(guests()) == 0 })
	})
	return s
}

// guests lists those of Pods.
func guests() []string { return must.Get(filepath.Glob(lab.Home().Guests() + "/pod-*")) }

func (s space) command(args ...string) *exec.Cmd {
	return exec.Command("kubectl", append([]string{"--namespace", s.name}, args...)...)
}

func (s space) kubectl(args ...string) string {
	s.t.Helper()
	return output(s.t, s.command(args...))
}

// A pod is one that a test has made.
type pod struct {
	space
	name string
}

// manifest lays YAML over a Pod of one container, which runs a script on a node.
func manifest(name string, on *node, script string, overlays ...string) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		NodeSelector:  map[string]string{corev1.LabelHostname: on.name},
		Tolerations:   []corev1.Toleration{{Key: "paddock/node", Operator: corev1.TolerationOpExists}},
		RestartPolicy: corev1.RestartPolicyNever,
		Containers:    []corev1.Container{{Name: "task", Image: "default", Command: []string{"bash", "-ec", strings.ReplaceAll(script, "$", "$$")}}},
	}}
	for _, text := range overlays {
		overlay := struct {
			Metadata  *metav1.ObjectMeta `json:"metadata"`
			Spec      *corev1.PodSpec    `json:"spec"`
			Container *corev1.Container  `json:"container"`
		}{&p.ObjectMeta, &p.Spec, &p.Spec.Containers[0]}
		check(yaml.UnmarshalStrict([]byte(text), &overlay))
	}
	return p
}

func (s space) pod(name string, on *node, script string, overlays ...string) pod {
	s.t.Helper()
	_, err := client.CoreV1().Pods(s.name).Create(s.t.Context(), manifest(name, on, script, overlays...), metav1.CreateOptions{})
	must.Do(s.t, err)
	return pod{s, name}
}

func (p pod) get() *corev1.Pod {
	found, _ := client.CoreV1().Pods(p.space.name).Get(context.Background(), p.name, metav1.GetOptions{})
	return found
}

func (p pod) container() corev1.ContainerStatus {
	return append(p.get().Status.ContainerStatuses, corev1.ContainerStatus{})[0]
}

func (p pod) guest() string { return path.Base(path.Dir(p.container().ContainerID)) }

func (p pod) hasEnded() bool {
	phase := p.get().Status.Phase
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// ends waits for the Pod's end, and returns its status.
func (p pod) ends(phase corev1.PodPhase) corev1.PodStatus {
	p.t.Helper()
	waitFor(p.t, "the end of "+p.name, p.hasEnded)
	status := p.get().Status
	if status.Phase != phase {
		out, _ := run(p.command("logs", p.name))
		p.t.Fatalf("%s: got %s (%s), want %s:\n%s", p.name, status.Phase, status.Message, phase, out)
	}
	return status
}

func (p pod) exits(code int32, reason string) {
	p.t.Helper()
	phase := map[bool]corev1.PodPhase{true: corev1.PodSucceeded, false: corev1.PodFailed}[code == 0]
	if end := p.ends(phase).ContainerStatuses[0].State.Terminated; end == nil || end.ExitCode != code || end.Reason != reason {
		p.t.Errorf("%s ended with %+v, want %d and %s", p.name, end, code, reason)
	}
}

// isRefused wants the words in the Pod's status, and in an event.
func (p pod) isRefused(reason string, words ...string) {
	p.t.Helper()
	status := p.ends(corev1.PodFailed)
	wantText(p.t, status.Reason+": "+status.Message, append(words, reason+": ")...)
	wantText(p.t, p.event(reason), words...)
}

func (p pod) waits(reason string) {
	p.t.Helper()
	waitFor(p.t, p.name+" to wait with "+reason, func() bool {
		w := p.container().State.Waiting
		return w != nil && w.Reason == reason || p.hasEnded()
	})
	if p.hasEnded() {
		p.t.Fatalf("%s has ended, and was to wait with %s", p.name, reason)
	}
}

func (p pod) logs(flags ...string) string {
	p.t.Helper()
	return p.kubectl(append([]string{"logs", p.name}, flags...)...)
}

func (p pod) prints(text string) pod {
	p.t.Helper()
	waitFor(p.t, p.name+" to print "+text, func() bool {
		ended := p.hasEnded()
		out, _ := client.CoreV1().Pods(p.space.name).GetLogs(p.name, &corev1.PodLogOptions{}).DoRaw(p.t.Context())
		if ended && !bytes.Contains(out, []byte(text)) {
			p.t.Fatalf("%s has ended without printing %q:\n%s", p.name, text, out)
		}
		return bytes.Contains(out, []byte(text)) && p.container().ContainerID != ""
	})
	return p
}

func (p pod) sh(script string) string {
	p.t.Helper()
	return p.kubectl("exec", p.name, "--", "bash", "-ec", script)
}

func (p pod) events(reason string) []corev1.Event {
	selector := "involvedObject.name=" + p.name + ",reason=" + reason
	return must.Get(client.CoreV1().Events(p.space.name).List(p.t.Context(), metav1.ListOptions{FieldSelector: selector})).Items
}

// event waits for one, and returns the messages of all with that reason.
func (p pod) event(reason string) (messages string) {
	p.t.Helper()
	waitFor(p.t, "the event "+reason, func() bool { return len(p.events(reason)) > 0 })
	for _, e := range p.events(reason) {
		messages += e.Message + "\n"
	}
	return messages
}

func (p pod) resultsURL(on *node) string {
	return fmt.Sprintf("/api/v1/nodes/%s/proxy/results/%s/%s", on.name, p.space.name, p.name)
}

// results brings them home as the manual does, and returns what reads one of their files.
func (p pod) results(on *node) func(name string) string {
	p.t.Helper()
	home := p.t.TempDir()
	output(p.t, exec.Command("bash", "-eo", "pipefail", "-c", `kubectl get --raw "$0" | tar -xC "$1"`, p.resultsURL(on), home))
	return func(name string) string {
		p.t.Helper()
		text, err := os.ReadFile(filepath.Join(home, name))
		must.Do(p.t, err)
		return string(text)
	}
}
