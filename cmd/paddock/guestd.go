package main

import (
	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/guest/server"
)

func newGuestd(*app) *cobra.Command {
	return &cobra.Command{
		Use:    "guestd",
		Short:  "Serve the host from inside a guest",
		Args:   asUsed,
		PreRun: keepHeapSmall,
		RunE:   func(cmd *cobra.Command, _ []string) error { return server.Serve(cmd.Context()) },
	}
}
