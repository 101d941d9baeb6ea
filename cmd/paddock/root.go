package main

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/format/progress"
	"github.com/paddock/paddock/internal/paths"
)

type constructor func(*app) *cobra.Command

// sections lists the commands as the help shows them.
var sections = []struct {
	title    string
	commands []constructor
}{
	{"Run guests:", []constructor{newRun, newUp, newLs, newStatus, newRevert, newCheckpoint, newFork, newSuspend, newStop, newDestroy, newWork}},
	{"Work in a guest:", []constructor{newExec, newJob, newShell, newPush, newPull, newRepo, newForward, newSSHConfig, newConsole, newBench}},
	{"Serve other programs:", []constructor{newServe, newMCP}},
	{"Watch and restrict:", []constructor{newCheck, newLog, newPolicy, newSecret}},
	{"Look after the host:", []constructor{newDoctor, newImage, newStandby, newUser, newVersion}},
}

// hidden lists what Paddock, its units and its packages run for themselves.
var hidden = []constructor{newWarden, newGateway, newGuestd, newProbe, newUnpack, newMirror, newStartAll, newStopAll, newRefill, newService}

// lasting are those of them that every guest keeps running.
var lasting = map[string]constructor{"warden": newWarden, "gateway": newGateway, "guestd": newGuestd}

// run executes one command line and returns its exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, progress: progress.New(stderr), advice: map[string]string{}}
	root := rootFor(a, args)
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	var err error
	if a.home, err = paths.Resolve(""); err != nil {
		return a.fail(root, args, err)
	}
	// Whatever cobra refuses before a command starts is wrong usage.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmd.ValidateRequiredFlags(); err != nil {
			return err
		}
		err := cmd.ValidateFlagGroups()
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	a.progress.Done()
	switch {
	case err == nil:
		return 0
	case !started:
		err = usageError{err}
	}
	return a.fail(cmd, args, err)
}

// rootFor spares a lasting process the memory of all the other commands.
func rootFor(a *app, args []string) *cobra.Command {
	if len(args) == 0 || lasting[args[0]] == nil {
		return newRoot(a)
	}
	root := newBareRoot(a)
	root.AddCommand(lasting[args[0]](a))
	return root
}

func newBareRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:           "paddock",
		Short:         "A Linux machine for a coding agent, with the Internet and nothing else",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().BoolVarP(&a.progress.Verbose, "verbose", "v", false, "show every step, with its time")
	root.SetFlagErrorFunc(explainFlagError)
	return root
}

func newRoot(a *app) *cobra.Command {
	root := newBareRoot(a)
	cobra.EnableCommandSorting = false
	for _, section := range sections {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title})
		for _, construct := range section.commands {
			cmd := construct(a)
			cmd.GroupID = section.title
			root.AddCommand(cmd)
		}
	}
	for _, construct := range hidden {
		cmd := construct(a)
		cmd.Hidden = true
		root.AddCommand(cmd)
	}
	a.complete(root)
	return root
}

// parent returns a command that only holds others. Left to itself, cobra
// answers a mistyped subcommand with the help text and status 0.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}

// asUsed checks the arguments against the command's usage line, where NAME is
// required, [NAME] is optional and NAME... repeats.
func asUsed(cmd *cobra.Command, args []string) error {
	words := strings.Fields(cmd.Use)[1:]
	for i, word := range words {
		if i >= len(args) && !strings.HasPrefix(word, "[") {
			return usagef("missing %s", strings.TrimSuffix(word, "..."))
		}
	}
	if len(args) > len(words) && !strings.Contains(cmd.Use, "...") {
		return usagef("unexpected argument %q", args[len(words)])
	}
	return nil
}
