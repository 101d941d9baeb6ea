package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/bench"
	"github.com/paddock/paddock/internal/bench/compare"
	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/profile"
	"github.com/paddock/paddock/internal/bench/spec"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/paths"
)

func newBench(a *app) *cobra.Command {
	cmd := parent("bench", "Measure changes against a frozen baseline, in a guest, here, over SSH or on E2B",
		newBenchInit(a), newBenchProfile(a), newBenchInputs(a), newBenchBaseline(a), newBenchTry(a),
		newBenchResume(a), newBenchCompare(a), newBenchList(a), newBenchDashboard(a))
	cmd.Example = `  paddock bench init
  paddock bench profile set vm --runner guest --guest default
  paddock bench baseline parser --profile vm
  paddock bench try parser ../agent-worktree`
	return cmd
}

// inProject adapts a command that works on the repository around the current folder.
func (a *app) inProject(run func(cmd *cobra.Command, p *bench.Project, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		p, err := bench.Open(cmd.Context(), ".", a.home, a.progress)
		if err != nil {
			return err
		}
		return run(cmd, p, args)
	}
}

// asUsedWithRun is asUsed for a command whose first argument names a run.
func asUsedWithRun(cmd *cobra.Command, args []string) error {
	if err := asUsed(cmd, args); err != nil {
		return err
	}
	return names.Check("run", args[0])
}

func newBenchInit(a *app) *cobra.Command {
	var here bool
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Write a commented paddock-bench.toml",
		Example: "  paddock bench init\n  paddock bench init --here",
		Args:    asUsed,
		RunE: a.inProject(func(_ *cobra.Command, p *bench.Project, _ []string) error {
			file := p.SpecFile()
			if here {
				file = paths.BenchSpec
			}
			if err := spec.Init(file); err != nil {
				return err
			}
			a.progress.Notef("Wrote %s. Set `run` in it, then make a baseline.", file)
			return nil
		}),
	}
	cmd.Flags().BoolVar(&here, "here", false, "write it in this folder, and not at the top of the repository")
	return cmd
}

func newBenchInputs(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "inputs [REF|WORKTREE]",
		Short:   "List what a trial would take off this machine, and run nothing",
		Example: "  paddock bench inputs\n  paddock bench inputs main",
		Args:    asUsed,
		RunE: a.inProject(func(cmd *cobra.Command, p *bench.Project, args []string) error {
			d, err := p.Inputs(cmd.Context(), append(args, ".")[0])
			if err != nil {
				return err
			}
			return report(a, d, func(w io.Writer) {
				notes := map[string]string{}
				for _, f := range d.Inputs {
					notes[f.Path] = "  (declared in inputs)"
				}
				for _, f := range d.Files {
					fmt.Fprintf(w, "%s\t%s%s\n", f.Size, printable.Line(f.Path), notes[f.Path])
				}
				for _, name := range d.Env {
					fmt.Fprintf(w, "variable\t%s\n", name)
				}
				fmt.Fprintf(w, "\n%d files, %s, from %s at %s\n", len(d.Files), d.Files.Size(), printable.Line(d.Source.Name), d.Source.Revision())
			})
		}),
	}
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) trialFlags(cmd *cobra.Command, o *bench.Options) {
	cmd.Flags().BoolVar(&o.AllowSecrets, "allow-secrets", false, "send the source to a guest even if it seems to hold credentials")
	a.jsonFlag(cmd)
}

func newBenchBaseline(a *app) *cobra.Command {
	var o bench.Options
	var profileName string
	cmd := &cobra.Command{
		Use:   "baseline RUN",
		Short: "Start a run: freeze the profile, spec, inputs and seeds, and measure a commit",
		Example: `  paddock bench baseline parser --profile vm
  paddock bench baseline parser --profile local --ref v1.2.0`,
		Args: asUsedWithRun,
		RunE: a.inProject(func(cmd *cobra.Command, p *bench.Project, args []string) error {
			on, err := profile.Get(profileName)
			if err != nil {
				return err
			}
			return a.reportTrials(p.Baseline(cmd.Context(), args[0], on, o))
		}),
	}
	cmd.Flags().StringVar(&profileName, "profile", "", "where to run: a `name` from \"bench profile ls\", or local")
	cmd.Flags().StringVar(&o.Source, "ref", "HEAD", "the `commit` to measure, or . for this worktree as it is")
	cmd.MarkFlagRequired("profile")
	a.trialFlags(cmd, &o)
	return cmd
}

func newBenchTry(a *app) *cobra.Command {
	var o bench.Options
	cmd := &cobra.Command{
		Use:   "try RUN REF|WORKTREE",
		Short: "Measure a candidate in pairs with the run's baseline, and compare them",
		Example: `  paddock bench try parser faster-lexer
  paddock bench try parser . --label uncommitted`,
		Args: asUsedWithRun,
		RunE: a.inProject(func(cmd *cobra.Command, p *bench.Project, args []string) error {
			o.Source = args[1]
			return a.reportTrials(p.Try(cmd.Context(), args[0], o))
		}),
	}
	cmd.Flags().StringVar(&o.Label, "label", "", "the candidate's `name` in reports (default: the ref's or the folder's)")
	a.trialFlags(cmd, &o)
	return cmd
}

func newBenchResume(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "resume RUN",
		Short:   "Collect a trial that was left on its runner, without running it again",
		Example: "  paddock bench resume parser",
		Args:    asUsedWithRun,
		RunE: a.inProject(func(cmd *cobra.Command, p *bench.Project, args []string) error {
			result, err := p.Resume(cmd.Context(), args[0])
			if err == nil && len(result.Trials) == 0 {
				a.progress.Notef("Run %s has no trial to collect.", args[0])
			}
			return a.reportTrials(result, err)
		}),
	}
	a.jsonFlag(cmd)
	return cmd
}

// reportTrials prints the comparison of the trials that a command measured.
// Under --json a failed trial is printed too, with its state and cause.
func (a *app) reportTrials(result bench.Result, failure error) error {
	if result.Run == nil {
		return failure
	}
	value := struct {
		Trials     []*evidence.Trial `json:"trials"`
		Comparison *compare.Report   `json:"comparison,omitempty"`
	}{Trials: append([]*evidence.Trial{}, result.Trials...)}
	if all, err := compare.Of(result.Run); err == nil && failure == nil && len(result.Trials) > 0 {
		value.Comparison = new(all.Only(result.Trials))
	}
	return cmp.Or(failure, report(a, value, func(w io.Writer) {
		if value.Comparison != nil {
			value.Comparison.WriteText(w)
		}
	}))
}
