package pods

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/kubelet/internal/spec"
)

var began = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return began.Add(time.Duration(seconds) * time.Second) }

func podWith(policy corev1.RestartPolicy, deadline *int64) *corev1.Pod {
	return &corev1.Pod{
		Spec:   corev1.PodSpec{RestartPolicy: policy, ActiveDeadlineSeconds: deadline, Containers: []corev1.Container{{Name: "task"}}},
		Status: corev1.PodStatus{StartTime: &metav1.Time{Time: began}},
	}
}

func exit(code int32, from, to int) corev1.ContainerStateTerminated {
	return corev1.ContainerStateTerminated{ExitCode: code, StartedAt: metav1.NewTime(at(from)), FinishedAt: metav1.NewTime(at(to))}
}

// fate is what a Pod comes to.
func fate(r record) string {
	if !r.Over {
		return "restarts"
	}
	r.Finished = began
	s := (&task{Manager: &Manager{}}).status(r)
	return fmt.Sprint(s.Phase, s.Reason)
}

func TestWhatFollowsAnExit(t *testing.T) {
	never, onFailure, always := corev1.RestartPolicyNever, corev1.RestartPolicyOnFailure, corev1.RestartPolicyAlways
	for _, c := range []struct {
		policy      corev1.RestartPolicy
		code        int32
		end, learnt int // the deadline is at 100
		want        string
	}{
		{never, 0, 1, 1, "Succeeded"}, {never, 1, 1, 1, "Failed"},
		{onFailure, 0, 1, 1, "Succeeded"}, {onFailure, 1, 1, 1, "restarts"}, {always, 0, 1, 1, "restarts"},
		{never, 0, 101, 101, "FailedDeadlineExceeded"}, {always, 0, 101, 101, "FailedDeadlineExceeded"},
		// The kubelet was away.
		{never, 0, 1, 200, "Succeeded"}, {onFailure, 1, 1, 200, "FailedDeadlineExceeded"},
	} {
		r := accept(podWith(c.policy, new(int64(100))))
		if r.ended(exit(c.code, 0, c.end), at(c.learnt)); fate(r) != c.want {
			t.Errorf("%+v: got %s", c, fate(r))
		}
	}
}

func TestBackoffDoublesAndStartsAnew(t *testing.T) {
	r := accept(podWith(corev1.RestartPolicyAlways, nil))
	var got []string
	for _, length := range []int{1, 1, 1, 1, 1, 1, 1, 600, 599} {
		r.ended(exit(1, 0, length), began)
		got = append(got, r.Backoff.String())
	}
	if want := "[10s 20s 40s 1m20s 2m40s 5m0s 5m0s 10s 20s]"; fmt.Sprint(got) != want || r.jobID() != "00000009" {
		t.Errorf("got %v and the job %s", got, r.jobID())
	}
	if r.gaveUp(nil, began); fate(r) != "Failed" || r.Container.State.Terminated.ExitCode != 1 {
		t.Errorf("ended between runs, it has %s and %+v", fate(r), r.Container)
	}
}

func TestAPodThatNeverStartsFails(t *testing.T) {
	for want, why := range map[string]*spec.Refusal{"FailedNeverStarted": nil, "FailedUnsupported": spec.Unsupported.Errorf("no")} {
		r := accept(podWith(corev1.RestartPolicyAlways, nil))
		if r.gaveUp(why, began); fate(r) != want {
			t.Errorf("got %s, want %s", fate(r), want)
		}
	}
}

func TestAnEndIsNeverPutOff(t *testing.T) {
	pod := podWith(corev1.RestartPolicyNever, new(int64(100)))
	r := accept(pod)
	for _, c := range []struct {
		now        int
		grace      int64
		stop, kill int
	}{{200, 30, 100, 130}, {50, math.MaxInt64, 50, 130}, {60, 10, 50, 70}, {65, 10, 50, 70}} {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{}, &c.grace
		if r.heed(pod, at(c.now)); !r.StopAt.Equal(at(c.stop)) || !r.KillAt.Equal(at(c.kill)) {
			t.Errorf("%+v: got %v and %v", c, r.StopAt, r.KillAt)
		}
	}
}

func TestAPodWithNoRecordGoesOnFromItsStatus(t *testing.T) {
	pod := podWith(corev1.RestartPolicyOnFailure, nil)
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{ContainerID: containerID("pod-a", "00000002"), RestartCount: 2, State: running}}
	if r := accept(pod); r.jobID() != jobIn(r.Container.ContainerID) || r.Container.State.Waiting != nil {
		t.Errorf("it would start the job %s: %+v", r.jobID(), r.Container)
	}
}

func TestARecordOfFormat1Opens(t *testing.T) {
	r := must.Get(load("testdata"))
	if r.Pod.Name != "task" || fate(r) != "Failed" || r.Container.State.Terminated.ExitCode != 7 || !r.Pulled || r.Finished.IsZero() {
		t.Errorf("got %+v", r)
	}
	dir := t.TempDir()
	must.Do(t, os.WriteFile(filepath.Join(dir, recordFile), []byte(`{"version": 2}`), 0o600))
	if _, err := load(dir); !errors.Is(err, jsonfile.ErrTooNew) {
		t.Errorf("a later format gives %v", err)
	}
}
