package pods

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// status has a Pod end only once its results are there, and its quota is free.
func (t *task) status(r record) corev1.PodStatus {
	c, accepted := r.Container, metav1.NewTime(r.Accepted)
	c.Ready, c.Started = c.State.Running != nil, new(c.State.Running != nil)
	s := corev1.PodStatus{
		Phase: corev1.PodRunning, StartTime: &accepted, ContainerStatuses: []corev1.ContainerStatus{c},
		HostIP: t.Address.String(), HostIPs: []corev1.HostIP{{IP: t.Address.String()}},
	}
	switch {
	case r.Finished.IsZero() && c.ContainerID == "":
		s.Phase = corev1.PodPending
	case r.Finished.IsZero():
	case r.Failure != nil:
		s.Phase, s.Reason, s.Message = corev1.PodFailed, string(r.Failure.Reason), r.Failure.Message
	case c.State.Terminated.ExitCode != 0:
		s.Phase = corev1.PodFailed
	default:
		s.Phase = corev1.PodSucceeded
	}
	if r.Left != "" && !r.Finished.IsZero() {
		s.Message = strings.TrimPrefix(s.Message+". "+t.whatIsLeft(r), ". ")
	}

	ready := corev1.PodCondition{Status: corev1.ConditionFalse, LastTransitionTime: accepted}
	if end := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); c.Ready {
		ready.Status, ready.LastTransitionTime = corev1.ConditionTrue, c.State.Running.StartedAt
	} else if end != nil {
		ready.LastTransitionTime = end.FinishedAt
	}
	s.Conditions = []corev1.PodCondition{{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: accepted}, ready, ready}
	s.Conditions[1].Type, s.Conditions[2].Type = corev1.ContainersReady, corev1.PodReady
	return s
}

// keepReporting is apart from the task's own steps, so that none of them waits for the API server.
func (t *task) keepReporting(ctx context.Context) {
	for ctx.Err() == nil {
		r, changed := t.state.Watch()
		pod, seen := t.seen.Watch()
		if pod == nil {
			return
		}
		var retry <-chan time.Time
		if err := t.report(ctx, r, pod); err != nil && ctx.Err() == nil {
			slog.Warn("A Pod's status is not reported", "pod", pod.Name, "error", err)
			retry = time.After(2 * time.Second)
		} else if !r.Finished.IsZero() && hasEnded(pod) {
			return
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-seen:
		case <-retry:
		}
	}
}

// report also completes the deletion of a Pod whose guest has gone.
func (t *task) report(ctx context.Context, r record, pod *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	pods := t.Client.CoreV1().Pods(pod.Namespace)
	if hasEnded(pod) {
		if pod.DeletionTimestamp == nil || r.Finished.IsZero() {
			return nil
		}
		err := pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			return nil
		}
		return err
	}
	// With the UID, the patch fails on another Pod of that name.
	patch, err := json.Marshal(statusPatch{metav1.ObjectMeta{UID: pod.UID}, t.status(r)})
	var sent statusPatch // with its times as the cluster keeps them
	if err := cmp.Or(err, json.Unmarshal(patch, &sent)); err != nil || says(pod.Status, sent.Status) {
		return err
	}
	_, err = pods.Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

type statusPatch struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   corev1.PodStatus  `json:"status"`
}

// says also looks at the conditions, which the cluster changes while a node is not ready.
func says(stored, status corev1.PodStatus) bool {
	lacks := func(c corev1.PodCondition) bool {
		return !slices.ContainsFunc(stored.Conditions, func(has corev1.PodCondition) bool { return has.Type == c.Type && has.Status == c.Status })
	}
	return stored.Phase == status.Phase && !slices.ContainsFunc(status.Conditions, lacks) &&
		equality.Semantic.DeepEqual(stored.ContainerStatuses, status.ContainerStatuses)
}
