//go:build slow

package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
)

// counted tells the lab's Internet of each run, where no end of a guest can undo that.
const counted = `curl -fsS http://www.example.com:8080/$HOSTNAME >/work/out/run`

var runs sync.Map // by the Pod's name, of *atomic.Int32

func countRuns(t *testing.T) {
	runs.Clear()
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count, _ := runs.LoadOrStore(path.Base(r.URL.Path), new(atomic.Int32))
		fmt.Fprint(w, count.(*atomic.Int32).Add(1))
	})}
	go server.Serve(must.Get(lab.Internet.Listen(netip.AddrPortFrom(lab.Internet.Addr, 8080).String())))
	t.Cleanup(func() { server.Close() })
}

// gated ends once the test has opened its gate.
const gated = counted + `; echo began; until test -e /run/gate; do sleep 0.1; done; echo ended; exit 5`

func openGate(t *testing.T, guest string) {
	paddock(t, "exec", guest, "--", "touch", "/run/gate")
	wantFailure(t, exec.Command("paddock", "job", "wait", guest), 5)
}

func (p pod) ranOnce(on *node) {
	p.t.Helper()
	count, _ := runs.LoadOrStore(p.name, new(atomic.Int32))
	if all, which := count.(*atomic.Int32).Load(), p.results(on)("out/run"); all != 1 || which != "1" {
		p.t.Errorf("%s has run %d times, and its results are of run %q", p.name, all, which)
	}
}

func TestARestartedKubeletAdoptsItsGuests(t *testing.T) {
	countRuns(t)
	s := newSpace(t)
	running := s.pod("running", alice, gated, "container: {env: [{name: GREETING, value: hello}]}").prints("began")
	ending, deleted := s.pod("ending", alice, gated).prints("began"), s.pod("deleted", alice, gated).prints("began")
	alice.kill()
	openGate(t, ending.guest())
	s.kubectl("delete", "pod", deleted.name, "--force", "--grace-period=0")
	alice.start()

	ending.exits(5, "Error")
	waitFor(t, "the deleted Pod's guest to go", func() bool {
		_, err := run(s.command("get", "--raw", deleted.resultsURL(alice)))
		return err == nil && len(guests()) == 1
	})
	wantText(t, running.sh("echo $GREETING"), "hello")

	// Its record is not all that a kubelet goes by.
	alice.kill()
	must.Do(t, os.Truncate(fmt.Sprintf("%s/.local/state/paddock-kubelet/pods/%s/record.json", alice.user.Home(), running.get().UID), 10))
	alice.start()
	openGate(t, running.guest())
	running.exits(5, "Error")
	for _, p := range []pod{running, ending, deleted} {
		p.ranOnce(alice)
	}
	if logs := running.logs(); logs != "began\nended\n" {
		t.Errorf("got %q", logs)
	}
}

func TestAKubeletThatIsKilledAtAnyPointRunsNoTaskTwice(t *testing.T) {
	countRuns(t)
	s := newSpace(t)
	began := time.Now()
	s.pod("whole", alice, counted).exits(0, "Completed")
	whole := time.Since(began)
	for tenth := range 10 {
		p := s.pod(fmt.Sprint("killed-", tenth), alice, counted)
		time.Sleep(whole * time.Duration(tenth+1) / 10)
		alice.kill()
		alice.start()
		p.exits(0, "Completed")
		p.ranOnce(alice)
	}
}

func TestGuestsGoOnWithoutTheAPIServer(t *testing.T) {
	countRuns(t)
	s := newSpace(t)
	stays, ends := s.pod("stays", alice, gated).prints("began"), s.pod("ends", alice, gated).prints("began")
	staying, ending := stays.guest(), ends.guest()
	api.kill()
	alice.kill()
	alice.launch()
	openGate(t, ending)
	err := await("the guest of the task that has ended to go", func() bool { return len(guests()) == 1 })
	reach := paddock(t, "exec", staying, "--", "bash", "-c", connect(web)) + paddock(t, "policy", "show", staying)
	restartAPI()
	must.Do(t, err)
	wantText(t, reach, "open", apiServer.Addr().String())

	ends.exits(5, "Error")
	ends.ranOnce(alice)
	openGate(t, staying)
	stays.exits(5, "Error")
	stays.ranOnce(alice)
	waitFor(t, "the nodes", func() bool {
		return alice.ready().Status == corev1.ConditionTrue && bob.ready().Status == corev1.ConditionTrue
	})
}

func TestADeadlineHoldsWithNoKubelet(t *testing.T) {
	s := newSpace(t)
	s.pod("first", alice, "true").exits(0, "Completed") // so that the next has its snapshot
	p := s.pod("late", alice, "echo kept >/work/out/last; "+idle, "spec: {activeDeadlineSeconds: 20, terminationGracePeriodSeconds: 1}").prints("began")
	alice.kill()
	wantFailure(t, exec.Command("paddock", "job", "wait", p.guest()), 255, "stop")
	alice.start()
	p.isRefused("DeadlineExceeded")
	wantText(t, p.results(alice)("out/last"), "kept")
}

func TestAJobFinishesWhenANodeDies(t *testing.T) {
	s := newSpace(t)
	var job batchv1.Job
	must.Do(t, yaml.UnmarshalStrict(must.Get(os.ReadFile("kubelet/deploy/job.yaml")), &job))
	task := &job.Spec.Template.Spec
	task.Tolerations = append(task.Tolerations, corev1.Toleration{ // and not five minutes
		Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(1))})
	task.Containers[0].Args[0] += "sleep 3"
	must.Get(client.BatchV1().Jobs(s.name).Create(t.Context(), &job, metav1.CreateOptions{}))
	on := func(n *node, phase corev1.PodPhase) []corev1.Pod {
		selector := fmt.Sprintf("spec.nodeName=%s,status.phase=%s", n.name, phase)
		return must.Get(client.CoreV1().Pods(s.name).List(t.Context(), metav1.ListOptions{FieldSelector: selector})).Items
	}
	waitFor(t, "work on both nodes", func() bool {
		return len(on(alice, corev1.PodSucceeded)) > 0 && len(on(bob, corev1.PodSucceeded)) > 0 &&
			slices.ContainsFunc(on(bob, corev1.PodRunning), func(p corev1.Pod) bool { return p.Status.ContainerStatuses[0].Ready })
	})
	bob.kill()
	_, err := run(s.command("wait", "job", job.Name, "--for=condition=SuccessCriteriaMet", "--timeout=5m"))
	left := guests()
	bob.start()
	must.Do(t, err)
	s.kubectl("wait", "job", job.Name, "--for=condition=Complete", "--timeout=5m")
	if len(left) == 0 {
		t.Error("the node died with no guest, so nothing was left to clean up")
	}
	waitFor(t, "the dead node's guests to go", func() bool { return len(guests()) == 0 })

	// The cluster has deleted the dead node's Pods, the finished ones too, so the nodes are asked.
	done := map[string]bool{}
	for _, n := range nodes {
		before := len(done)
		for line := range strings.Lines(s.kubectl("get", "--raw", "/api/v1/nodes/"+n.name+"/proxy/results/")) {
			if parts := strings.Split(line, "/"); parts[0] == s.name {
				if read := (pod{s, parts[1]}).results(n); strings.Contains(read("result.json"), `"phase": "Succeeded"`) {
					wantText(t, read("out/page.html"), lab.Greeting)
					done[read("output.log")] = true
				}
			}
		}
		if t.Logf("%s adds %d", n.name, len(done)-before); len(done) == before {
			t.Errorf("%s has finished no task", n.name)
		}
	}
	for index := range 20 {
		if !done[fmt.Sprintf("Task %d\n", index)] {
			t.Errorf("task %d has no results", index)
		}
	}
}
