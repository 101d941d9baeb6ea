package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/host/program"
	"github.com/paddock/paddock/internal/host/terminal"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/sandbox"
)

type runFlags struct {
	sandbox.RunOptions
	memory, disk, work bytesize.Size
	mode, resume       string
	allow, deny, env   []string
	detach, noDefaults bool
}

func newRun(a *app) *cobra.Command {
	var o runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- [COMMAND...]",
		Short: "Run one task in a new guest, and bring its work back as a branch",
		Long: `Run one task in a new guest, and bring its work back as a branch.

The guest gets this checkout as it stands, or outside git, this folder. The
command starts at its top. What it commits or leaves uncommitted becomes the
branch paddock/NAME, and /work/out goes to ` + paths.RunResults + `/NAME. Only then is
the guest removed. The exit status is the command's own, or 255 if it has none
or its work is still in the guest.

Ctrl-C and --timeout end the command, and still bring its work back. If the
terminal closes, the run carries on. What you leave out may come from
` + paths.ProjectFile + `, which needs your consent to do more than narrow.`,
		Example: `  paddock run -- make test
  paddock run --image agents --allow @npm --secret anthropic -- claude -p 'Make the tests pass' --dangerously-skip-permissions
  paddock run --from prepared -- make test
  paddock run --name nightly --detach -- ./long-job.sh
  paddock run --resume nightly`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Args = args; cmd.Flags().Changed("resume") {
				return o.resumeRun(a, cmd)
			}
			return o.start(a, cmd)
		},
	}
	f := cmd.Flags()
	f.StringVar(&o.Name, "name", "", "the `NAME` of the guest and the branch (default a random one)")
	f.StringVar(&o.Image, "image", "", `the guest's golden `+"`image`"+` (default "default")`)
	f.StringVar(&o.From, "from", "", "start from a fork of `GUEST`, with its /work, policy and secrets")
	f.StringSliceVar(&o.allow, "allow", nil, "let the guest reach only these `RULES`, and its secrets' upstreams")
	f.StringSliceVar(&o.deny, "deny", nil, "deny these `RULES` too")
	f.StringVar(&o.mode, "mode", "", "the policy's `mode` (default listed with --allow, and else internet)")
	f.StringSliceVar(&o.Secrets, "secret", nil, "lend the guest's broker your own secrets with these `LABELS`")
	durationVar(f, &o.Timeout, "timeout", 0, "end the command after this long, such as 90s, 2h or 3d")
	f.BoolVar(&o.Keep, "keep", false, "leave the guest running afterwards")
	f.BoolVarP(&o.detach, "detach", "d", false, "print the NAME once the command has started, and finish in the background")
	f.StringVar(&o.resume, "resume", "", "follow the run of that `NAME` and finish it, or show how it ended")
	f.IntVar(&o.CPUs, "cpus", 0, "virtual CPUs (default 4, or as many as the host has)")
	f.Var(&o.memory, "memory", "memory (default 4G, or half the host's)")
	f.Var(&o.disk, "disk", "size of the root disk (default 20G)")
	f.Var(&o.work, "work", "size of /work (default 100G)")
	for _, size := range []string{"memory", "disk", "work"} {
		f.Lookup(size).DefValue = ""
	}
	f.StringVarP(&o.User, "user", "u", "", "run as `USER` in the guest (default: the image's user, or root)")
	f.StringArrayVarP(&o.env, "env", "e", nil, "set `KEY[=VALUE]`; without a value, take it from this environment")
	f.StringArrayVar(&o.Exclude, "exclude", nil, "leave out the uncommitted files that match `PATTERN` (repeatable)")
	f.BoolVar(&o.AllowSecrets, "allow-secrets", false, "send files with credentials too, and note those as exposed")
	f.BoolVar(&o.noDefaults, "no-defaults", false, "do not read "+paths.ProjectFile)
	f.BoolVar(&a.json, "json", false, "print the report as JSON, and the command's output on standard error")
	f.SetInterspersed(false)
	cmd.MarkFlagsMutuallyExclusive("image", "from")
	return cmd
}

func (o *runFlags) options(a *app, cmd *cobra.Command) (opts sandbox.RunOptions, err error) {
	opts = o.RunOptions
	var errAllow, errDeny, errMode, errEnv error
	opts.Allow, errAllow = parseRules(o.allow)
	opts.Deny, errDeny = parseRules(o.deny)
	opts.Env, errEnv = resolveEnv(o.env)
	if cmd.Flags().Changed("mode") {
		opts.Mode, errMode = parseMode(o.mode)
	} else if cmd.Flags().Changed("allow") { // even if a script's list has come out empty
		opts.Mode = firewall.Listed
	}
	if opts.Timeout < 0 {
		err = usagef("--timeout cannot be negative")
	}
	err = errors.Join(err, errAllow, errDeny, errMode, errEnv,
		ifGiven(cmd, "name", &opts.Name, o.Name),
		ifGiven(cmd, "image", &opts.Image, o.Image),
		ifGiven(cmd, "from", &opts.From, o.From),
		ifGiven(cmd, "cpus", &opts.CPUs, o.CPUs),
		ifGiven(cmd, "memory", &opts.Memory, sandbox.Size(o.memory)),
		ifGiven(cmd, "disk", &opts.Disk, sandbox.Size(o.disk)),
		ifGiven(cmd, "work", &opts.Work, sandbox.Size(o.work)))
	if opts.Defaults = !o.noDefaults; terminal.Is(a.stdin) {
		opts.Consent = func(file string, settings []string) error { return a.askConsent(cmd.Context(), file, settings) }
	} else if !o.detach { // an agent would wait for a terminal's input to end
		opts.Stdin = a.stdin
	}
	return opts, err
}

func (a *app) askConsent(ctx context.Context, file string, settings []string) error {
	a.progress.Notef("%s is new or has changed, and an agent may have written it. It sets:\n  %s", printable.Line(file), strings.Join(settings, "\n  "))
	if !a.ask(ctx, "Use it, until it changes again?") {
		return cmp.Or(ctx.Err(), codeUnconfirmed.Errorf("nothing was run"))
	}
	return nil
}

func (o *runFlags) start(a *app, cmd *cobra.Command) error {
	opts, err := o.options(a, cmd)
	if err != nil {
		return err
	}
	a.advise("Consent", "An agent may have written it. Run this in a terminal to be asked, or pass --no-defaults.")
	a.advise("Secrets", "`paddock secret add --mine LABEL` adds one, and `paddock secret ls --mine` lists them.")
	a.advise("AllowSecrets", "Whatever enters a guest is public. Leave them out with --exclude PATTERN, or send them with --allow-secrets.")
	host, err := a.host(cmd.Context())
	if err != nil {
		return exitError{exitNoStatus, err}
	}
	run, err := host.StartRun(cmd.Context(), opts)
	switch {
	case advice.OptionOf(err) == "Args":
		return usagef("missing COMMAND")
	case err != nil:
		return exitError{exitNoStatus, err}
	case !o.detach || cmd.Context().Err() != nil:
		return a.finishRun(cmd.Context(), run)
	}
	name := run.Guest().Name()
	if err := a.finishInBackground(name); err != nil {
		return a.cutOff(name, err)
	}
	return report(a, struct {
		Name string `json:"name"`
	}{name}, func(w io.Writer) { fmt.Fprintln(w, name) })
}

func (o *runFlags) resumeRun(a *app, cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Name != "resume" && f.Name != "json" && f.Name != "verbose" {
			err = usagef("--resume finishes a run as it was begun, and takes no --%s", f.Name)
		}
	})
	if len(o.Args) > 0 {
		err = usagef("--resume takes no command")
	}
	if err != nil {
		return err
	}
	host, err := a.host(cmd.Context())
	if err != nil {
		return exitError{exitNoStatus, err}
	}
	run, err := host.FindRun(o.resume)
	if err != nil {
		return exitError{exitNoStatus, err}
	}
	return a.finishRun(cmd.Context(), run)
}

func (a *app) finishInBackground(name string) error {
	cmd := program.Detached(program.Self(), a.home, "run", "--resume", name)
	cmd.Env = append(os.Environ(), paths.HomeVariable+"="+string(a.home)) // git needs the caller's
	return cmd.Start()
}

// finishRun takes an interrupt to mean "end the command", and a hang-up to mean
// "carry on without me".
func (a *app) finishRun(interrupt context.Context, run *sandbox.Run) error {
	name := run.Guest().Name()
	ctx, leave := context.WithCancel(context.WithoutCancel(interrupt))
	defer leave()
	stop := make(chan struct{})
	end := sync.OnceFunc(func() { close(stop) })
	defer context.AfterFunc(interrupt, func() {
		if context.Cause(interrupt) == lifecycle.ErrHungUp && a.finishInBackground(name) == nil {
			leave()
			return
		}
		a.progress.Notef("Ending the command, and bringing its work back. If you interrupt that too, `%s` does it.", a.resumeCommand(name))
		end()
	})()

	stdout, stderr := &lineTracker{Writer: unfailing{a.stdout, end}}, &lineTracker{Writer: unfailing{a.stderr, end}}
	if a.json {
		stdout = stderr
	}
	a.progress.Done()
	result, err := run.Finish(ctx, sandbox.FinishOptions{Stdout: stdout, Stderr: stderr, Stop: stop})
	if stderr.midLine.Load() || stdout.midLine.Load() && terminal.Is(os.Stdout) {
		fmt.Fprintln(a.stderr)
	}
	if err != nil {
		return a.cutOff(name, err)
	}
	if err := a.printRun(result); err != nil {
		return exitError{exitNoStatus, err}
	}
	return runStatus(interrupt, result)
}

// An unfailing writer ends the command when its reader has left, as a pipe would.
type unfailing struct {
	io.Writer
	failed func()
}

func (u unfailing) Write(p []byte) (int, error) {
	if _, err := u.Writer.Write(p); errors.Is(err, syscall.EPIPE) {
		u.failed()
	}
	return len(p), nil
}

func runStatus(interrupt context.Context, r sandbox.RunReport) error {
	switch {
	case r.State == sandbox.JobKilled && interrupt.Err() != nil:
		return exitError{exitNoStatus, interrupt.Err()}
	case r.State == sandbox.JobTimedOut:
		return exitError{exitNoStatus, errcode.Timeout.Errorf("the command ran out of time")}
	case r.State == "":
		return exitError{exitNoStatus, errcode.Failed.Errorf("the run was cut off before its command began")}
	case r.Status == nil:
		return exitError{exitNoStatus, errcode.JobEnded.Errorf("the command has no status: its job ended as %q", r.State)}
	case *r.Status != 0:
		return exitError{status: *r.Status}
	}
	return nil
}

func (a *app) resumeCommand(name string) string {
	if os.Geteuid() == 0 && operator.Current().UID != 0 {
		return "sudo paddock run --resume " + name
	}
	return "paddock run --resume " + name
}

// cutOff is the failure of a run whose guest stays.
func (a *app) cutOff(name string, err error) error {
	next := fmt.Sprintf("The guest stays. `%s` tries again. By hand: `paddock repo pull %[2]s`, `paddock pull %[2]s DIR`, and then `sudo paddock destroy %[2]s --purge`.", a.resumeCommand(name), name)
	if next = strings.TrimSpace(a.adviceOn(err) + "\n" + next); errors.Is(err, sandbox.ErrNoGuest) {
		next = fmt.Sprintf("If `paddock work ls` still shows its /work, `sudo paddock up %s` and then `%s` bring the work back.", name, a.resumeCommand(name))
	}
	return exitError{exitNoStatus, advice.WithOption(advice.Wrap(err, "%s", next), "")}
}
