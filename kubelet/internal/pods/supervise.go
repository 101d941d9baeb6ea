package pods

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"regexp"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/sandbox"
)

// supervise returns when the job has ended, and the record says so.
func (t *task) supervise(ctx context.Context, job *sandbox.Job) {
	if t.state.Get().Container.State.Waiting != nil {
		t.noteStart(ctx, job)
	}
	running, stop := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { t.stopWhenDue(running, job) })
	helpers.Go(func() { t.keepSupplying(running) })
	helpers.Go(func() { t.keepTellingRefusals(running) })

	var info sandbox.JobInfo
	var err error
	persist(ctx, "Follow a container", func() error {
		if err = t.timeOutput(ctx, job); err == nil {
			info, err = job.Info(ctx)
		}
		if isAny(err, sandbox.ErrNotFound, sandbox.ErrNoGuest) { // it has been purged
			return nil
		}
		return err
	})
	stop()
	helpers.Wait()
	if ctx.Err() != nil {
		return
	}
	end := lost(t.state.Get())
	if err == nil {
		end = t.describeEnd(ctx, info)
	}
	t.change(func(r *record) { r.ended(end, time.Now()) })
	if r := t.state.Get(); !r.Over {
		t.warn("BackOff", "The container exited with %d, and starts again in %s", end.ExitCode, r.Backoff)
	}
}

func (t *task) noteStart(ctx context.Context, job *sandbox.Job) {
	info, _ := job.Info(ctx) // following it finds what is wrong
	image, _ := t.guest.Image(ctx)
	t.change(func(r *record) {
		c := &r.Container
		c.ContainerID, c.ImageID, c.RestartCount = containerID(t.guest.Name(), job.ID()), imageID(image), r.Attempt
		c.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(info.Started)}}
	})
	t.tell("Started", "Started the container in the guest %s", t.guest.Name())
}

func (t *task) describeEnd(ctx context.Context, info sandbox.JobInfo) corev1.ContainerStateTerminated {
	end := corev1.ContainerStateTerminated{
		ExitCode: 137, Reason: "Error", ContainerID: containerID(t.guest.Name(), info.ID),
		StartedAt: metav1.NewTime(info.Started), FinishedAt: metav1.NewTime(cmp.Or(info.Ended, time.Now())),
	}
	if info.Status == nil {
		end.Message = "The command has no exit code of its own. Its end was: " + string(info.State)
		return end
	}
	if end.ExitCode = int32(min(uint(*info.Status), 255)); end.ExitCode == 0 {
		end.Reason = "Completed"
	} else if end.ExitCode == 137 && info.State == sandbox.JobExited && t.ranOutOfMemory(ctx) {
		end.Reason = "OOMKilled"
	}
	return end
}

var oomKills = regexp.MustCompile(`(?m)^oom_kill [1-9]`)

// ranOutOfMemory asks the guest's kernel, which has seen no other run.
func (t *task) ranOutOfMemory(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, killTime)
	defer cancel()
	file, err := t.guest.ReadFile(ctx, "/proc/vmstat", sandbox.ReadOptions{FileOptions: asRoot, Length: 64 << 10})
	if err != nil {
		return false
	}
	defer file.Close()
	counters, _ := io.ReadAll(file)
	return oomKills.Match(counters)
}

// killTime is how long a guest has to act on SIGKILL.
const killTime = 10 * time.Second

// stopWhenDue asks the guest to end the job. The agent is root there and can ignore that,
// so the last step is the host's.
func (t *task) stopWhenDue(ctx context.Context, job *sandbox.Job) {
	if !t.await(ctx, func(r record) time.Time { return r.StopAt }) {
		return
	}
	t.tell("Killing", "Stopping the container")
	go t.signal(ctx, job, syscall.SIGTERM)
	// Kubernetes leaves a container two seconds even when it has no grace period.
	if sleep(ctx, 2*time.Second, nil); !t.await(ctx, func(r record) time.Time { return r.KillAt }) {
		return
	}
	go t.signal(ctx, job, syscall.SIGKILL)
	sleep(ctx, killTime, nil)
	persist(ctx, "End a container by force", func() error {
		return t.judge(t.guest.Stop(context.WithoutCancel(ctx))) // the job's end must not cut off what it has to say
	})
}

func (t *task) signal(ctx context.Context, job *sandbox.Job, signal syscall.Signal) {
	process, err := t.guest.Attach(ctx, 0, job.ID())
	if err == nil {
		defer process.Close()
		err = process.Signal(ctx, signal)
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, sandbox.ErrNotFound) {
		slog.Warn("A container did not get its signal", "pod", t.pod.Name, "signal", signal, "error", err)
	}
}
