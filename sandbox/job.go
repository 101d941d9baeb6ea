package sandbox

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/paddock/paddock/internal/chronicle/jobs"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/guest/client"
)

// Job is a command that outlives whoever started it. Its output and its end are kept
// on the host, where root and the owner can read them until the guest is purged.
type Job struct {
	guest *Guest
	id    jobs.ID
	pid   int
}

// Start starts a command as a job. It is like [Guest.Exec], but for these:
//
//   - Args cannot be empty, and Stdout and Stderr must be nil. See [Job.Logs].
//   - A Terminal has no Resized or Attach. See [Process.Resize].
//   - A Dir that is ~, or begins with ~/, is in the user's home.
//   - The guest keeps the Timeout, and does not count time spent suspended.
//   - Stdin is passed on in the background, until ctx ends, this process ends or the
//     guest is suspended. The job then sees the end of its input, and runs on.
//
// It fails with [ErrLimit] if 128 jobs are running. If ctx ends during the call, the
// job may have started all the same; [Guest.Jobs] then lists it.
func (g *Guest) Start(ctx context.Context, cmd Command) (_ *Job, err error) {
	defer export(ctx, &err)
	return g.start(ctx, jobs.NewID(), cmd)
}

// StartAs is [Guest.Start] for a job whose ID the caller chooses: eight of 0-9 and a-f. It
// fails with [ErrExists] while a job of that ID is kept. So a program that was killed in the
// call can make it again, and the command runs once.
func (g *Guest) StartAs(ctx context.Context, id string, cmd Command) (_ *Job, err error) {
	defer export(ctx, &err)
	valid, err := jobs.ParseID(id)
	if err != nil {
		return nil, errcode.Invalid.Wrap(err)
	}
	return g.start(ctx, valid, cmd)
}

func (g *Guest) start(ctx context.Context, id jobs.ID, cmd Command) (*Job, error) {
	switch {
	case len(cmd.Args) == 0:
		return nil, errcode.Invalid.Errorf("a job needs a command")
	case cmd.Timeout < 0:
		return nil, errcode.Invalid.Errorf("a timeout cannot be negative")
	case cmd.Stdout != nil || cmd.Stderr != nil:
		return nil, errcode.Invalid.Errorf("a job's output goes only to its logs")
	case cmd.OpenInput && cmd.Stdin != nil:
		return nil, errcode.Invalid.Errorf("a job's input comes from a reader or stays open, not both")
	case cmd.Terminal != nil && (cmd.Terminal.Resized != nil || cmd.Terminal.Attach != nil):
		return nil, errcode.Invalid.Errorf("a job's terminal takes only a type and a size")
	}
	inner, err := g.open()
	if err != nil {
		return nil, err
	}
	request := client.Command{Args: cmd.Args, User: cmd.User, Dir: cmd.Dir, Env: cmd.Env, Private: cmd.Private, Stdin: cmd.Stdin, OpenInput: cmd.OpenInput, Tag: cmd.Tag}
	if t := cmd.Terminal; t != nil {
		request.Terminal = &client.Terminal{Term: t.Term, Size: client.Size(t.Size)}
	}
	pid, err := inner.StartJob(ctx, id, request, cmd.Timeout)
	if err != nil {
		return nil, err
	}
	return &Job{g, id, pid}, nil
}

// Job returns the job with that ID, or fails with [ErrNotFound].
func (g *Guest) Job(id string) (*Job, error) {
	valid, err := jobs.ParseID(id)
	if err == nil {
		err = g.named().FindJob(valid)
	}
	if err != nil {
		return nil, exported(err)
	}
	return &Job{guest: g, id: valid}, nil
}

// JobState says whether a job is running, or else what ended it.
type JobState string

// The states. A job of a suspended guest counts as running.
const (
	JobRunning   JobState = "running"
	JobExited    JobState = "exited"    // by itself, or by a signal from inside the guest
	JobKilled    JobState = "killed"    // by [Job.Kill]
	JobTimedOut  JobState = "timeout"   // by its Timeout
	JobReverted  JobState = "reverted"  // by a revert
	JobStopped   JobState = "stopped"   // by a stop, or the guest's time limit
	JobDestroyed JobState = "destroyed" // with the guest
	JobRebooted  JobState = "rebooted"  // by a reboot of the guest, or a restart of its server
	JobCrashed   JobState = "crashed"   // by a crash of the guest or the host, or a poweroff from inside
)

// JobInfo describes a job.
type JobInfo struct {
	ID      string    `json:"id"`
	Args    []string  `json:"args"` // the first KiB, with credentials redacted
	User    string    `json:"user"` // who started it, on the host
	State   JobState  `json:"state"`
	Status  *int      `json:"status,omitempty"` // if it exited or was killed
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"` // when the host learned of it
}

// Jobs lists the guest's jobs, oldest first: those that are running, and the last
// 100 that have ended, or as many as have 256 MiB of output.
func (g *Guest) Jobs(ctx context.Context) (_ []JobInfo, err error) {
	defer export(ctx, &err)
	list, err := g.named().Jobs(ctx)
	return convert(list, newJobInfo), err
}

func newJobInfo(i jobs.Info) JobInfo {
	return JobInfo{string(i.ID), i.Start.Args, i.Start.User, JobState(i.End.State), i.End.Status, i.Start.Started, i.End.Ended}
}

// Info describes the job as it is now.
func (j *Job) Info(ctx context.Context) (_ JobInfo, err error) {
	defer export(ctx, &err)
	info, err := j.guest.named().JobInfo(ctx, j.id)
	return newJobInfo(info), err
}

// ID returns what [Guest.Job] finds the job by.
func (j *Job) ID() string { return string(j.id) }

// PID returns the number in the guest of the job's first process. It is zero if the
// program could not be run, and for a job that [Guest.Job] returned.
func (j *Job) PID() int { return j.pid }

// LogsOptions are the options of [Job.Logs].
type LogsOptions struct {
	// A nil stream is discarded. Both may be the same writer.
	Stdout, Stderr io.Writer
	// Follow goes on until the job has ended, also while the guest is suspended.
	Follow bool
	// Skip leaves out that many bytes from the start of the output, of both streams together.
	Skip uint64
	// Dropped, if set, is told of missing output, in place of the line on Stderr.
	Dropped func(bytes uint64)
}

// Logs writes out the job's output, of which the last 16 MiB are kept. Where any is
// missing, a line on Stderr says how much. Nothing goes missing after the call has
// begun, unless a write blocks for 30 seconds: the job waits for a slow reader.
//
// How the job ended is no error here; [Job.Wait] tells that.
func (j *Job) Logs(ctx context.Context, opts LogsOptions) (err error) {
	defer export(ctx, &err)
	out := jobs.Output{Stdout: opts.Stdout, Stderr: opts.Stderr, Skip: opts.Skip, Dropped: func(bytes uint64) {
		if opts.Dropped != nil {
			opts.Dropped(bytes)
		} else if opts.Stderr != nil {
			fmt.Fprintf(opts.Stderr, "[paddock: %d bytes of output were dropped here]\n", bytes)
		}
	}}
	return j.guest.named().JobLogs(ctx, j.id, out, opts.Follow)
}

// Wait returns the job's exit status once it has ended, as [Guest.Exec] would. A job
// that was killed has one too. It fails with [ErrTimeout] if the job's Timeout ended
// it, and with [ErrJobEnded] if a revert, stop, reboot or crash did. The end of ctx
// leaves the job running.
func (j *Job) Wait(ctx context.Context) (status int, err error) {
	defer export(ctx, &err)
	info, err := j.guest.named().WaitJob(ctx, j.id)
	if err != nil {
		return 0, err
	}
	return info.Result()
}

// Kill sends SIGTERM to all that the job started, and SIGKILL two seconds later, and
// returns when they are gone. A job that has ended is left as it is. While the guest
// is suspended, it fails with [ErrNotRunning].
func (j *Job) Kill(ctx context.Context) (err error) {
	defer export(ctx, &err)
	return j.guest.named().KillJob(ctx, j.id)
}
