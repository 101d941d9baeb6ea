package main

import (
	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/probe"
)

func init() { register(groupInternal, newProbe) }

func newProbe(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "probe",
		Short: "Send the probes of `paddock check`, from inside a guest",
		Args:  asUsed,
		RunE:  func(cmd *cobra.Command, _ []string) error { return probe.Serve(cmd.Context(), a.stdin, a.stdout) },
	}
}
