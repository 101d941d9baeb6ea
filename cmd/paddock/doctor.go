package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/host/doctor"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/service"
)

func newDoctor(a *app) *cobra.Command {
	var opts doctor.Options
	var undo bool
	cmd := &cobra.Command{
		Use:   "doctor [CHECK...]",
		Short: "Say whether this host can run guests, and what to do if not",
		Long: `Say whether this host can run guests, and what to do if not.

--fix starts libvirt, lets guests' traffic through Docker's, ufw's,
firewalld's and plain iptables rules, and enables the unit that starts and
stops guests with the host. --undo stops every guest and takes those rules and
the unit away again. It deletes no guest, image or /work disk.`,
		Example: `  sudo paddock doctor
  sudo paddock doctor --fix firewalls
  sudo paddock doctor --undo            # before removing Paddock`,
		Args:      cobra.OnlyValidArgs,
		ValidArgs: doctor.IDs(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if undo && len(args) > 0 {
				return usagef("--undo takes no CHECK")
			}
			if err := operator.NeedRoot("change the host"); err != nil && (opts.Fix || undo) {
				return err
			}
			if undo {
				return errors.Join(service.End(cmd.Context(), a.home), doctor.Undo(cmd.Context(), a.wholeHost()))
			}
			opts.Only = args
			results, err := doctor.Run(cmd.Context(), a.home, opts)
			if err != nil {
				return err
			}
			return reportDoctor(a, results)
		},
	}
	cmd.Flags().BoolVar(&opts.Fix, "fix", false, "mend what can be mended safely")
	cmd.Flags().BoolVar(&undo, "undo", false, "stop every guest and take back Paddock's changes to the host")
	a.jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("fix", "undo")
	return cmd
}

func reportDoctor(a *app, results []doctor.Result) error {
	failed := slices.ContainsFunc(results, func(r doctor.Result) bool { return r.Status == doctor.Failed })
	err := report(a, struct {
		OK     bool            `json:"ok"`
		Checks []doctor.Result `json:"checks"`
	}{!failed, results}, func(w io.Writer) {
		for _, r := range results {
			if r.Fixed {
				r.Status = "fixed"
			}
			fmt.Fprintf(w, "%s\t%s\t%s\n", r.Status, r.ID, printable.Line(r.Detail))
			for line := range strings.Lines(r.Remedy) {
				fmt.Fprintf(w, "\t\t%s\n", printable.Line(strings.TrimSpace(line)))
			}
		}
	})
	if err == nil && failed {
		return a.notPassed("this host cannot run guests")
	}
	return err
}
