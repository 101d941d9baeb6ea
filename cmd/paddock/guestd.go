package main

import (
	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/guest/server"
	"github.com/paddock/paddock/internal/guest/unpack"
	"github.com/paddock/paddock/internal/oci/mirror"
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

func newUnpack(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "unpack",
		Short: "Make a root filesystem of a container image's layers, inside a throwaway guest",
		Args:  asUsed,
		RunE:  func(cmd *cobra.Command, _ []string) error { return unpack.Run(cmd.Context(), a.stdin, a.stdout) },
	}
}

func newMirror(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "mirror",
		Short: "Pass a builder's requests for images to the host, from inside a guest",
		Args:  asUsed,
		RunE:  func(cmd *cobra.Command, _ []string) error { return mirror.Forward(cmd.Context(), a.stdin, a.stdout) },
	}
}
