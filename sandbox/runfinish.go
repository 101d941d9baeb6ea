package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/transfer"
)

// RunReport is what became of a run.
type RunReport struct {
	Name string `json:"name"`
	// State says what ended the command, and is empty if it never began.
	State   JobState `json:"state"`
	Status  *int     `json:"status,omitempty"` // if it exited or was killed
	Seconds float64  `json:"seconds"`

	// PulledRepo is zero outside git.
	PulledRepo
	// Out is the folder that has the guest's /work/out, if there was anything in it.
	// Outside git, the project as the command left it is in there too.
	Out string `json:"out,omitempty"`
	// Dropped lists what the command left in /work beside the project and /work/out,
	// and the project's links that lead outside it. Those are not brought back.
	Dropped []string `json:"dropped,omitempty"`

	Reached []Peer         `json:"reached"`
	Refused []Peer         `json:"refused"`
	Secrets map[string]Use `json:"secrets"` // by label
	Exposed []Exposure     `json:"exposed"`

	// Kept says that the guest is still there.
	Kept bool `json:"kept"`
	// RecordsUntil is how long its log, its output and its exposed secrets stay otherwise.
	RecordsUntil time.Time `json:"records_until,omitzero"`
}

// FinishOptions are the options of [Run.Finish].
type FinishOptions struct {
	// These get the command's output from its start. A nil stream is discarded.
	Stdout, Stderr io.Writer
	// Stop, once it is closed, kills the command. Its work is still brought back.
	Stop <-chan struct{}
}

// Finish waits for the command, brings its work back, and only then removes the guest.
// It never moves a branch that exists. How the command ended is in the report, and is
// no error. After an error, or if ctx ends, the guest stays and Finish can be called
// again, by any process of the same account.
func (r *Run) Finish(ctx context.Context, opts FinishOptions) (report RunReport, err error) {
	defer export(ctx, &err)
	report = RunReport{Name: r.guest.Name(), Kept: true}
	var begun runRecord
	err = r.withRecord(ctx, func(record runRecord) error {
		if begun = record; record.Report != nil {
			return nil
		}
		return r.wake(ctx)
	})
	if err == nil {
		err = r.follow(ctx, opts, begun, &report)
	}
	if err != nil {
		return report, err
	}
	err = r.withRecord(ctx, func(record runRecord) (err error) {
		if record.Report == nil {
			if err := r.collect(ctx, record, &report); err != nil {
				return fmt.Errorf("the work is still in %s: %w", r.guest.Name(), err)
			}
			record.Report = &report
			_ = r.save(record) // without it, a second Finish only makes a second branch
		}
		report, err = r.end(ctx, record)
		return err
	})
	return report, err
}

// wake starts a guest that was suspended, or that has stopped since the run began.
func (r *Run) wake(ctx context.Context) error {
	inner, err := r.guest.open()
	if err != nil {
		return err
	}
	conn, err := inner.Dial(ctx)
	if code := errcode.Of(err); code == errcode.NotRunning || code == errcode.Unfinished {
		_, err = r.guest.Up(ctx, UpOptions{})
		return err
	} else if err == nil {
		conn.Close()
	}
	return nil // whatever else is wrong, the command may still end
}

// follow returns when the command has ended.
func (r *Run) follow(ctx context.Context, opts FinishOptions, record runRecord, report *RunReport) error {
	job, err := r.job(record)
	if job == nil {
		return err
	}
	following, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		if err := r.watch(following, job, opts.Stop, record.Timeout); err != nil {
			cancel(fmt.Errorf("end the command: %w", err))
		}
	}()
	r.trace("follow the command")
	err = job.Logs(following, LogsOptions{Stdout: opts.Stdout, Stderr: opts.Stderr, Follow: true})
	if err != nil {
		return cmp.Or(context.Cause(following), err)
	}
	all, err := r.guest.Jobs(ctx)
	if i := slices.IndexFunc(all, func(info JobInfo) bool { return info.ID == job.ID() }); i >= 0 {
		report.State, report.Status = all[i].State, all[i].Status
	}
	return err
}

// timeoutGrace is how long a guest has to end a command whose time has run out.
const timeoutGrace = 30 * time.Second

// watch ends the command when it is told to. The guest keeps the timeout itself, and
// one that ignores it is stopped.
func (r *Run) watch(ctx context.Context, job *Job, stop <-chan struct{}, timeout time.Duration) error {
	var overdue <-chan time.Time
	if timeout > 0 {
		overdue = time.Tick(timeout + timeoutGrace)
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-stop:
			return job.Kill(ctx)
		case <-overdue:
			if status, err := r.guest.Status(ctx); err != nil || !status.Suspended {
				_, err := r.guest.Stop(ctx)
				return err
			}
		}
	}
}

// collect succeeds only if all the work is on the host.
func (r *Run) collect(ctx context.Context, record runRecord, report *RunReport) (err error) {
	if record.Folder == "" { // the project never got there
		return nil
	}
	r.trace("look for the work")
	found, err := r.survey(ctx, record)
	if errors.Is(err, ErrNotRunning) { // the command has switched the guest off
		if _, err = r.guest.Up(ctx, UpOptions{}); err == nil {
			found, err = r.survey(ctx, record)
		}
	}
	if err != nil {
		return err
	}
	report.Dropped = slices.DeleteFunc(slices.Clone(found), func(name string) bool { return name == transfer.Out })
	// The files come first, since pulling them twice makes nothing twice.
	if slices.Contains(found, transfer.Out) {
		r.trace("bring back the files")
		if err := r.pullFiles(ctx, record, report); err != nil {
			return err
		}
	}
	if record.IsRepo {
		r.trace("bring back the branch")
		report.PulledRepo, err = r.guest.PullRepo(ctx, PullRepoOptions{Dir: record.Top, NewBranch: true})
	}
	return err
}

// surveyScript prints /work/out if that holds anything, and what else has changed in
// /work and /work/in since $1, but for the project $2. It first links the project into
// /work/out as $3, unless that is empty, and packs each .git there, which no pull takes.
const surveyScript = `
if [ -n "$3" ]; then
	[ -d "$2" ] || { printf '%s is gone: move it back, or make it anew' "$2" >&2; exit 1; }
	rm -rf "/work/out/$3"
	mkdir -p "/work/out/$3"
	cp -al -- "$2/." "/work/out/$3"
	find "/work/out/$3" -name .git -prune -exec sh -ec '
		for each; do [ -e "$each.tar" ] || { tar -cf "$each.tar" -C "${each%/*}" .git; rm -rf "$each"; }; done' sh {} +
fi
if [ -L /work/out ] || [ -e /work/out ]; then find /work/out \( -path /work/out -type d \) -o -printf '/work/out\0' -quit; fi
for each in /work/.[!.]* /work/* /work/in/.[!.]* /work/in/*; do
	case $each in
	/work/in | /work/out | /work/lost+found | /work/.paddock* | "$2") ;;
	*) if [ -e "$each" ]; then set -- "$@" "$each"; fi ;;
	esac
done
since=$1
shift 3
for each; do
	[ -z "$(find "$each" ! -type d -newerct "@$since" -print -quit)" ] || printf '%s\0' "$each"
done
`

// projectCopy is the folder in /work/out by which a project outside git comes back.
const projectCopy = "paddock-project"

func (r *Run) survey(ctx context.Context, record runRecord) (found []string, _ error) {
	const mostNames = 64 << 10
	link := projectCopy
	if record.IsRepo {
		link = ""
	}
	inner, err := r.guest.open()
	if err != nil {
		return nil, err
	}
	out, err := inner.Ask(ctx, mostNames, "sh", "-ec", surveyScript, "sh", fmt.Sprint(record.Began.Unix()), record.Folder, link)
	for name := range bytes.SplitSeq(out, []byte{0}) {
		if len(name) > 0 {
			found = append(found, printable.Line(string(name)))
		}
	}
	return found, exported(err)
}

func (r *Run) pullFiles(ctx context.Context, record runRecord, report *RunReport) error {
	if err := makeResultsFolder(record.Top); err != nil {
		return err
	}
	report.Out = filepath.Join(record.Top, record.Out)
	pulled, err := r.guest.Pull(ctx, PullOptions{Dest: report.Out, Links: true, Sync: true})
	for _, left := range pulled.Skipped {
		name := path.Join(transfer.Out, printable.Line(left.Path))
		below, inProject := strings.CutPrefix(name, path.Join(transfer.Out, projectCopy)+"/")
		if inProject = inProject && !record.IsRepo; inProject {
			name = path.Join(record.Folder, below)
		}
		switch {
		case left.Reason == transfer.IsSpecial || left.Reason == transfer.Vanished: // it holds nothing
		case left.Reason == transfer.UnsafeLink && inProject:
			report.Dropped = append(report.Dropped, name)
		case err == nil:
			err = advice.Wrap(fmt.Errorf("%s was not pulled (%s)", name, left.Reason), "Pack it into an archive in the guest, or remove it there.")
		}
	}
	return err
}

// end removes a guest whose work is safe, and completes the report.
func (r *Run) end(ctx context.Context, record runRecord) (RunReport, error) {
	report := *record.Report
	if !report.RecordsUntil.IsZero() {
		return report, nil // another process has done it
	}
	var errRemove error
	if !record.Keep && !r.nameHasPassed(record) {
		r.trace("remove the guest")
		if errRemove = r.guest.Retire(ctx); errRemove == nil || errors.Is(errRemove, ErrNoGuest) {
			report.Kept, report.RecordsUntil, errRemove = false, time.Now().Add(lifecycle.KeepRecords).UTC().Truncate(time.Second), nil
		} else {
			errRemove = fmt.Errorf("the work is safe, but %s could not be removed: %w", r.guest.Name(), errRemove)
		}
	}
	report.Seconds = cmp.Or(report.Seconds, time.Since(record.Began).Round(time.Millisecond).Seconds())
	if err := r.sumUp(ctx, &report); err != nil {
		r.guest.host.warn(r.guest.name, fmt.Errorf("the report is incomplete: %w", err))
	}
	record.Report = &report
	_ = r.save(record) // it can be made again
	return report, errRemove
}

// nameHasPassed reports whether the run's guest was destroyed, and another made under its name.
func (r *Run) nameHasPassed(record runRecord) bool {
	inner, err := r.guest.open()
	return err == nil && !inner.Settings.Created.Equal(record.Created)
}

func (r *Run) sumUp(ctx context.Context, report *RunReport) error {
	summary, errHosts := r.guest.Summary(ctx, Filter{Since: r.began})
	report.Reached = slices.DeleteFunc(slices.Clone(summary.Hosts), func(p Peer) bool { return p.Allowed+p.Requests == 0 })
	report.Refused = slices.DeleteFunc(summary.Hosts, func(p Peer) bool { return p.Denied == 0 })
	var errUse, errExposed error
	report.Secrets, errUse = r.guest.SecretUse(ctx)
	report.Exposed, errExposed = r.guest.Exposed(ctx)
	return errors.Join(errHosts, errUse, errExposed)
}
