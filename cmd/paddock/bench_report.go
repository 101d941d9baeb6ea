package main

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/bench"
	"github.com/paddock/paddock/internal/bench/compare"
	"github.com/paddock/paddock/internal/bench/dashboard"
	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/format/printable"
)

func newBenchCompare(a *app) *cobra.Command {
	var markdown, gate bool
	cmd := &cobra.Command{
		Use:   "compare RUN",
		Short: "Compare every candidate of a run with its baseline",
		Example: `  paddock bench compare parser
  paddock bench compare parser --markdown --fail-on-regression`,
		Args: asUsedWithRun,
		RunE: a.inProject(func(_ *cobra.Command, p *bench.Project, args []string) error {
			run, err := p.Evidence.Run(args[0])
			if err != nil {
				return err
			}
			comparison, err := compare.Of(run)
			if err != nil {
				return err
			}
			write := comparison.WriteText
			if markdown {
				write = comparison.WriteMarkdown
			}
			if err := report(a, comparison, write); err != nil || !gate {
				return err
			}
			return codeNotPassed.Wrap(comparison.Gate())
		}),
	}
	cmd.Flags().BoolVar(&markdown, "markdown", false, "print the result as Markdown")
	cmd.Flags().BoolVar(&gate, "fail-on-regression", false, "exit with status 1 unless the latest trial under each label shows no regression, and rules a large one out")
	a.jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("markdown", "json")
	return cmd
}

func newBenchList(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List this repository's runs and their trials",
		Example: "  paddock bench ls",
		Args:    asUsed,
		RunE: a.inProject(func(_ *cobra.Command, p *bench.Project, _ []string) error {
			type listed struct {
				*evidence.Run
				Trials []*evidence.Trial `json:"trials"`
			}
			runs, unreadable := p.Evidence.Runs()
			list := []listed{}
			for _, run := range runs {
				list = append(list, listed{run, append([]*evidence.Trial{}, run.Trials...)})
			}
			return cmp.Or(report(a, list, func(w io.Writer) {
				fmt.Fprintln(w, "RUN\tPROFILE\tTRIAL\tLABEL\tSOURCE\tSTARTED\tSTATE")
				for _, run := range runs {
					for _, t := range run.Trials {
						state := strings.TrimSuffix(fmt.Sprintf("%s: %.100s", t.State, t.Cause), ": ")
						if t.Unsettled() && t.State != evidence.Running {
							state += " (resume collects it)"
						}
						fmt.Fprintf(w, "%s\t%s\t%d\t%s\t%s\t%s\t%s\n", run.Name, run.Profile.Name, t.Number, printable.Line(t.Label),
							t.Source.Revision(), t.Started.Local().Format("2006-01-02 15:04"), printable.Line(state))
					}
				}
			}), unreadable)
		}),
	}
	a.jsonFlag(cmd)
	return cmd
}

func newBenchDashboard(a *app) *cobra.Command {
	var out string
	var port uint16
	cmd := &cobra.Command{
		Use:     "dashboard",
		Short:   "Show this repository's runs in a browser",
		Example: "  paddock bench dashboard\n  paddock bench dashboard --out report.html",
		Args:    asUsed,
		RunE: a.inProject(func(cmd *cobra.Command, p *bench.Project, _ []string) error {
			if out != "" {
				return os.WriteFile(out, []byte(dashboard.Render(p.Evidence)), 0o666)
			}
			listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port)))
			if err != nil {
				return err
			}
			fmt.Fprintf(a.stdout, "http://%s/\n", listener.Addr())
			a.progress.Notef("Serving until Ctrl-C.")
			return dashboard.Serve(cmd.Context(), listener, p.Evidence)
		}),
	}
	pathVar(cmd.Flags(), &out, "out", "write one self-contained page to this `file`, and serve nothing")
	cmd.Flags().Uint16Var(&port, "port", 0, "the loopback `port` to serve on (default: any that is free)")
	cmd.MarkFlagsMutuallyExclusive("out", "port")
	return cmd
}
