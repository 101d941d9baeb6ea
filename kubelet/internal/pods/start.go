package pods

import (
	"cmp"
	"context"
	"errors"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/kubelet/internal/node"
	"github.com/paddock/paddock/kubelet/internal/spec"
	"github.com/paddock/paddock/sandbox"
	"github.com/paddock/paddock/transfer"
)

// A delay is a failure that may pass, so the container waits.
type delay struct {
	reason spec.Reason
	error
}

// The reasons for a delay.
const (
	noConfig  spec.Reason = "CreateContainerConfigError"
	noImage   spec.Reason = "ErrImagePull"
	neverPull spec.Reason = "ErrImageNeverPull"
	noRoom    spec.Reason = "WaitingForRoom"
	noGuest   spec.Reason = "CreateContainerError"
)

// delays gives an error that reason, unless it is a refusal or has one.
func delays(reason spec.Reason, err error) error {
	if err == nil || errors.As(err, new(*spec.Refusal)) || errors.As(err, new(delay)) {
		return err
	}
	return delay{reason, err}
}

// refusing turns what Paddock will never accept into a refusal.
func refusing(err error) error {
	switch {
	case isAny(err, sandbox.ErrInvalid, sandbox.ErrExists):
		return spec.Invalid.Errorf("%v", err)
	case errors.Is(err, sandbox.ErrPermission):
		return spec.Forbidden.Errorf("%v", err)
	}
	return err
}

// begin returns the job of the current attempt, which it starts unless that has been done.
// With no job, the record says what has happened instead, or ctx has ended.
func (t *task) begin(ctx, ending context.Context) *sandbox.Job {
	var failure error
	for pause := time.Second; ctx.Err() == nil; pause = min(2*pause, lastBackoff) {
		r := t.state.Get()
		job, err := t.guest.Job(r.jobID())
		refusal, refused := errors.AsType[*spec.Refusal](failure)
		switch {
		case err == nil:
			return job
		case !isAny(err, sandbox.ErrNotFound, sandbox.ErrNoGuest):
			t.wait(ctx, delay{noGuest, err}, pause, nil)
			continue
		case r.Container.State.Waiting == nil:
			t.change(func(r *record) { r.ended(lost(*r), time.Now()) })
			return nil
		case refused:
			refusal.Message = line(refusal.Message)
			t.change(func(r *record) { r.gaveUp(refusal, time.Now()) })
			return nil
		case hasCome(r.StopAt, time.Now()):
			t.change(func(r *record) { r.gaveUp(nil, time.Now()) })
			return nil
		}
		_, removed := t.removed.Watch()
		failure = delays(noGuest, t.start(ending, r))
		if d, ok := errors.AsType[delay](failure); ok && ending.Err() == nil {
			t.wait(ending, d, pause, removed)
		}
	}
	return nil
}

// lost is the end of a run of which the host has no trace.
func lost(r record) corev1.ContainerStateTerminated {
	if told := r.Container.State.Terminated; told != nil {
		return *told
	}
	return corev1.ContainerStateTerminated{
		ExitCode: 137, Reason: "ContainerStatusUnknown", Message: "The guest and its records are gone",
		ContainerID: r.Container.ContainerID, StartedAt: metav1.Now(), FinishedAt: metav1.Now(),
	}
}

func (t *task) wait(ctx context.Context, d delay, pause time.Duration, removed <-chan struct{}) {
	t.warn(d.reason, "%v", d.error)
	t.change(func(r *record) {
		if r.Container.State.Waiting != nil {
			r.Container.State = waiting(d.reason, line(d.Error()))
		}
	})
	if d.reason != noImage { // only a registry has to be spared
		pause = min(pause, firstBackoff)
	}
	if d.reason != noRoom {
		removed = nil
	}
	sleep(ctx, pause, removed)
}

func (t *task) reader() *spec.Reader {
	core := t.Client.CoreV1()
	return spec.NewReader(t.pod, t.Address, core.ConfigMaps(t.pod.Namespace), core.Secrets(t.pod.Namespace))
}

func (t *task) start(ctx context.Context, r record) error {
	if err := spec.Check(t.pod); err != nil {
		return err
	}
	if last := r.Container.LastTerminationState.Terminated; last != nil && t.cleanFor != r.Attempt {
		if err := t.clean(ctx); err != nil && !errors.Is(err, sandbox.ErrNoGuest) {
			return err
		}
		t.cleanFor = r.Attempt
		sleep(ctx, time.Until(last.FinishedAt.Add(r.Backoff)), nil)
	}
	reader := t.reader()
	variables, err := reader.Variables(ctx)
	if err != nil {
		return delays(noConfig, err)
	}
	files, err := reader.Files(ctx)
	for _, name := range spec.Lent(t.pod) { // so that no guest waits for it
		if err == nil {
			_, err = reader.Loan(ctx, name)
		}
	}
	if err != nil {
		return delays(noConfig, err)
	}
	image, err := t.guest.Image(ctx)
	isNew := errors.Is(err, sandbox.ErrNoGuest)
	if isNew {
		image, err = t.findImage(ctx)
	}
	if err != nil {
		return err
	}
	cmd, err := spec.Command(t.pod, image, variables)
	if err != nil {
		return err
	}
	if err := t.up(ctx, image, isNew); err != nil {
		return err
	}
	clear(t.lent)
	if err := t.lend(ctx, reader); err != nil {
		return refusing(err)
	}
	if err := t.placeAll(ctx, files, true); err != nil {
		return refusing(err)
	}
	if err := t.prepareFolders(ctx, cmd); err != nil {
		return refusing(err)
	}
	if err := t.declareAll(ctx, variables); err != nil {
		return err
	}
	return t.launch(ctx, cmd)
}

// clean gives a guest a new root, and so ends whatever the last run left running.
func (t *task) clean(ctx context.Context) error {
	if err := t.deny(ctx); err != nil {
		return err
	}
	return t.judge(t.guest.Revert(ctx, sandbox.RevertOptions{}))
}

// judge tells of what a change to the guest has cost, and fails if /work is not there.
func (t *task) judge(outcome sandbox.Outcome, err error) error {
	if outcome.Forced != "" {
		t.warn("Forced", "%s", outcome.Forced)
	}
	if err == nil && outcome.Degraded != "" {
		return spec.Reason("FailedMount").Errorf("%s", outcome.Degraded)
	}
	return err
}

// up has the guest running, with the cluster denied from its first packet on.
func (t *task) up(ctx context.Context, image sandbox.Image, isNew bool) error {
	denies, err := t.awaitDenies(ctx)
	if err != nil {
		return err
	}
	var config sandbox.Config
	if isNew {
		grant, err := node.Grant(ctx, t.Host)
		if err != nil {
			return err
		}
		policy, err := spec.Policy(t.pod, grant, denies...)
		config = spec.Guest(t.pod, image)
		if err := cmp.Or(err, spec.Fits(config, image, grant.Quota)); err != nil {
			return err
		}
		config.Policy = &policy // UpOptions.Allow would withdraw a deny
	} else if err := t.deny(ctx); err != nil {
		return err
	}
	opts := sandbox.UpOptions{Config: config}
	if kill := t.state.Get().KillAt; !kill.IsZero() { // so that a deadline holds with no kubelet too
		opts.TTL = max(time.Until(kill), 0) + killTime
	}
	if err := t.judge(t.guest.Up(ctx, opts)); errors.Is(err, sandbox.ErrLimit) {
		return delay{noRoom, err}
	} else if err != nil {
		return refusing(err)
	}
	if isNew {
		t.denying.Lock()
		t.denied = denies
		t.denying.Unlock()
	}
	return t.deny(ctx) // they may have changed meanwhile
}

// prepareFolders makes the working folder, and lets a user of the Pod's choice leave results.
func (t *task) prepareFolders(ctx context.Context, cmd sandbox.Command) (err error) {
	if cmd.Dir != "" {
		err = t.makeFolder(ctx, cmd.Dir, sandbox.FileOptions{User: cmd.User, Privileged: true})
	}
	for _, dir := range []string{path.Dir(transfer.Out), transfer.Out} {
		if err == nil && cmd.User != "" {
			_, err = t.guest.ChangeMode(ctx, dir, 0o777, asRoot)
		}
	}
	return err
}

func (t *task) launch(ctx context.Context, cmd sandbox.Command) error {
	t.command.Set(new(cmd))
	cmd.Tag = t.state.Get().jobID()
	switch _, err := t.guest.StartAs(ctx, cmd.Tag, cmd); {
	case errors.Is(err, sandbox.ErrInvalid):
		return spec.Reason("StartError").Errorf("%v", err)
	case errors.Is(err, sandbox.ErrExists): // an earlier kubelet's call has got there
		return nil
	default:
		return err
	}
}
