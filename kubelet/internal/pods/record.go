package pods

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/kubelet/internal/spec"
)

// The names in a Pod's folder.
const (
	recordFile  = "record.json"
	timesPrefix = "times-" // and a job's ID
	resultsDir  = "results"
)

const recordVersion = 1

// A record is what a Pod has come to. It holds no Secret's value.
type record struct {
	Version  int         `json:"version"`
	Pod      *corev1.Pod `json:"pod"` // as it was accepted
	Accepted time.Time   `json:"accepted"`

	Deadline time.Time `json:"deadline,omitzero"`
	// From StopAt on nothing starts, and the container gets SIGTERM. At KillAt it gets SIGKILL.
	StopAt time.Time `json:"stop_at,omitzero"`
	KillAt time.Time `json:"kill_at,omitzero"`

	// Attempt counts the runs that have ended and are to be followed by another.
	Attempt   int32                  `json:"attempt"`
	Backoff   time.Duration          `json:"backoff,omitempty"` // from the end of the last to the next
	Container corev1.ContainerStatus `json:"container"`
	Renewable []string               `json:"renewable,omitempty"` // the files that follow their volumes

	// Over says that the container will not run again. With a Failure, the Pod has failed
	// whatever the exit code.
	Over    bool          `json:"over,omitempty"`
	Failure *spec.Refusal `json:"failure,omitempty"`
	// Pulled says that /work/out is on the host, unless Left says why not all of it is.
	Pulled   bool      `json:"pulled,omitempty"`
	Left     string    `json:"left,omitempty"`
	Links    []string  `json:"links,omitempty"` // the first that were left out, since they lead elsewhere
	Finished time.Time `json:"finished,omitzero"`
}

func load(dir string) (record, error) {
	r, err := jsonfile.Read[record](filepath.Join(dir, recordFile), recordVersion)
	if err == nil && (r.Pod == nil || len(r.Pod.Spec.Containers) == 0) {
		err = fmt.Errorf("the record in %s has no Pod", dir)
	}
	return r, err
}

// accept goes on from what the cluster has been told, in case a record was lost.
func accept(pod *corev1.Pod) record {
	c := spec.Container(pod)
	r := record{Version: recordVersion, Pod: pod.DeepCopy(), Accepted: cmp.Or(pod.Status.StartTime, new(metav1.Now())).Time}
	r.Pod.ManagedFields, r.Pod.Status = nil, corev1.PodStatus{}
	r.Container = corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: waiting("ContainerCreating", "")}
	if told := pod.Status.ContainerStatuses; len(told) > 0 && told[0].ContainerID != "" {
		r.Container, r.Attempt = told[0], told[0].RestartCount
	}
	r.heed(pod, time.Now())
	return r
}

// heed takes in what can change in a running Pod: its deadline, and the wish to end it.
func (r *record) heed(pod *corev1.Pod, now time.Time) {
	if seconds := pod.Spec.ActiveDeadlineSeconds; seconds != nil {
		r.Deadline = r.Accepted.Add(time.Duration(*seconds) * time.Second)
		r.endBy(r.Deadline, gracePeriod(r.Pod))
	}
	if pod.DeletionTimestamp != nil || hasEnded(pod) {
		r.endBy(now, gracePeriod(pod))
	}
}

// endBy never puts an end off.
func (r *record) endBy(stop time.Time, grace time.Duration) {
	if r.StopAt.IsZero() || stop.Before(r.StopAt) {
		r.StopAt = stop
	}
	if kill := stop.Add(grace); r.KillAt.IsZero() || kill.Before(r.KillAt) {
		r.KillAt = kill
	}
}

func gracePeriod(pod *corev1.Pod) time.Duration {
	const century = 100 * 365 * 24 * 3600 // more would overflow
	seconds := cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	return time.Duration(min(*seconds, century)) * time.Second
}

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func hasCome(moment, now time.Time) bool { return !moment.IsZero() && !now.Before(moment) }

func waiting(reason spec.Reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: string(reason), Message: message}}
}

// jobID is the same after a restart of the kubelet, and a guest takes each only once.
func (r record) jobID() string { return fmt.Sprintf("%08x", r.Attempt) }

// containerID is what `paddock job` needs to find a run, and jobIn takes it apart.
func containerID(guest, job string) string { return "paddock://" + guest + "/" + job }
func jobIn(containerID string) string      { return path.Base(containerID) }

// The pauses between runs, as Kubernetes has them.
const (
	firstBackoff, lastBackoff = 10 * time.Second, 5 * time.Minute
	healthyRun                = 10 * time.Minute // after which they start anew
)

// ended takes in the end of a run, and decides whether another follows.
func (r *record) ended(end corev1.ContainerStateTerminated, now time.Time) {
	r.Container.State = corev1.ContainerState{Terminated: &end}
	policy := r.Pod.Spec.RestartPolicy
	if policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && end.ExitCode == 0 {
		r.over(end.FinishedAt.Time)
		return
	} else if hasCome(r.StopAt, now) {
		r.over(now)
		return
	}
	if end.FinishedAt.Sub(end.StartedAt.Time) >= healthyRun {
		r.Backoff = 0
	}
	r.Attempt, r.Backoff = r.Attempt+1, min(max(2*r.Backoff, firstBackoff), lastBackoff)
	r.Container.LastTerminationState = r.Container.State
	r.Container.State = waiting("CrashLoopBackOff", fmt.Sprintf("back-off %s restarting the container", r.Backoff))
}

// gaveUp is for a Pod that ends while its container is waiting.
func (r *record) gaveUp(why *spec.Refusal, now time.Time) {
	last := r.Container.LastTerminationState
	if why == nil && last.Terminated == nil {
		why = spec.Reason("NeverStarted").Errorf("The Pod was ended before its container had started")
	}
	r.Failure = why
	r.over(now)
	if last.Terminated != nil {
		r.Container.State, r.Container.LastTerminationState = last, corev1.ContainerState{}
	} else {
		r.Container.State = waiting(r.Failure.Reason, r.Failure.Message)
	}
}

func (r *record) over(at time.Time) {
	if r.Over = true; hasCome(r.Deadline, at) {
		r.Failure = spec.Reason("DeadlineExceeded").Errorf("The Pod was active for longer than its deadline")
	}
}
