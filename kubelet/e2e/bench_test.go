//go:build slow

package e2e

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/sandbox"
)

var sizeFlags = []string{"--cpus", "1", "--memory", "1G"} // as a Pod gets them

// inTurns times two ways of doing a thing, and returns their medians in seconds. Each sample
// begins with the standbys as the limits call for, and no guest.
func inTurns(b *testing.B, samples int, limits sandbox.StandbyLimits, ways ...func() time.Duration) (medians []float64) {
	host := must.Get(sandbox.Open(b.Context(), sandbox.Options{}))
	times := make([][]time.Duration, len(ways))
	for range samples {
		for i, way := range ways {
			waitFor(b, "the guests to go", func() bool { return len(guests()) == 0 })
			must.Do(b, host.LimitStandbys(b.Context(), limits))
			time.Sleep(2 * time.Second)
			times[i] = append(times[i], way().Round(time.Millisecond))
		}
	}
	for _, each := range times {
		slices.Sort(each)
		b.Log(each)
		medians = append(medians, each[samples/2].Seconds())
	}
	return medians
}

var (
	noStandby    = sandbox.StandbyLimits{}
	usualStandby = sandbox.StandbyLimits{Count: 1, Memory: sandbox.GiB}
	keptStandby  = sandbox.StandbyLimits{Count: 1, Memory: sandbox.GiB, Keep: true}
)

// BenchmarkFirstOutput goes from the request that creates a Pod, by way of the scheduler, to
// its first line as the API server hands it on.
func BenchmarkFirstOutput(b *testing.B) {
	s := newSpace(b)
	pods := client.CoreV1().Pods(s.name)
	asPod := func() time.Duration {
		name := lab.UniqueName("p")
		changes := must.Get(pods.Watch(b.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + name, ResourceVersion: "0"}))
		defer changes.Stop()
		began := time.Now()
		p := s.pod(name, alice, "", "container: {command: [echo, hello]}")
		for change := range changes.ResultChan() {
			if change.Object.(*corev1.Pod).Status.Phase != corev1.PodPending {
				break
			}
		}
		logs := must.Get(pods.GetLogs(name, &corev1.PodLogOptions{Follow: true}).Stream(b.Context()))
		defer logs.Close()
		line, _ := bufio.NewReader(logs).ReadString('\n')
		took := time.Since(began)
		wantText(b, line, "hello")
		p.exits(0, "Completed")
		return took
	}
	byCommands := func() time.Duration {
		name, began := lab.UniqueName("g"), time.Now()
		output(b, alice.command("paddock", append([]string{"up", name}, sizeFlags...)...))
		wantText(b, output(b, alice.command("paddock", "exec", name, "--", "echo", "hello")), "hello")
		defer paddock(b, "destroy", name, "--purge", "--yes")
		return time.Since(began)
	}
	asPod() // makes the snapshot
	for name, limits := range map[string]sandbox.StandbyLimits{"with": keptStandby, "without": noStandby} {
		seconds := inTurns(b, 11, limits, asPod, byCommands)
		b.ReportMetric(seconds[0], "s/pod-"+name+"-standby")
		b.ReportMetric(seconds[1], "s/commands-"+name+"-standby")
		b.ReportMetric(seconds[0]-seconds[1], "s/more-"+name+"-standby")
	}
	b.ReportMetric(float64(alice.get().Size()), "bytes/node")
}

// BenchmarkPodsAMinute has each task leave one file. `run` has a repository of one file.
func BenchmarkPodsAMinute(b *testing.B) {
	const tasks, script = 12, "echo hello >/work/out/file"
	s := newSpace(b)
	s.pod("first", alice, script).exits(0, "Completed")
	for _, atOnce := range []int32{1, 3} {
		asJob := func() time.Duration {
			job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: lab.UniqueName("j")}, Spec: batchv1.JobSpec{
				Completions: new(int32(tasks)), Parallelism: &atOnce, BackoffLimit: new(int32(0)),
				Template: corev1.PodTemplateSpec{Spec: manifest("", alice, script).Spec},
			}}
			began := time.Now()
			must.Get(client.BatchV1().Jobs(s.name).Create(b.Context(), job, metav1.CreateOptions{}))
			s.kubectl("wait", "job", job.Name, "--for=condition=Complete", "--timeout=5m")
			return time.Since(began)
		}
		asRuns := func() time.Duration {
			project := lab.UniqueName("project")
			output(b, alice.command("sh", "-ec", `git init -q $0; cd $0; echo >file; git add .; git -c user.name=Alice -c user.email=alice@example.com commit -qm First`, project))
			began := time.Now()
			output(b, alice.command("sh", "-ec", fmt.Sprintf(`cd %s; seq %d | xargs -P %d -I @ paddock run %s -- bash -ec '%s'`,
				project, tasks, atOnce, strings.Join(sizeFlags, " "), script)))
			return time.Since(began)
		}
		seconds := inTurns(b, 3, usualStandby, asJob, asRuns)
		b.ReportMetric(60*tasks/seconds[0], fmt.Sprintf("pods/min-%d-at-once", atOnce))
		b.ReportMetric(60*tasks/seconds[1], fmt.Sprintf("runs/min-%d-at-once", atOnce))
		b.ReportMetric(seconds[1]/seconds[0], fmt.Sprintf("ratio-%d-at-once", atOnce))
	}
}
