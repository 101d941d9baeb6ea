package main

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/host/program"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/warden"
	"github.com/paddock/paddock/internal/warden/gateway"
)

// keepHeapSmall suits the processes that every guest keeps. They hold little,
// so collecting often is cheap, and by default each would let 4 MiB pile up.
func keepHeapSmall(*cobra.Command, []string) { debug.SetGCPercent(35) }

func newWarden(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    "warden NAME",
		Short:  "Verify a guest's guard, renew its lease and write its chronicle",
		Args:   asUsed,
		PreRun: keepHeapSmall,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := names.ParseGuest(args[0])
			if err != nil {
				return usageError{err}
			}
			host := lifecycle.Host{Home: a.home, Program: program.Self()}
			err = warden.Run(cmd.Context(), a.home.Guest(name), func(ctx context.Context) bool { return host.Guest(name).CheckMachine(ctx) })
			if errors.Is(err, warden.ErrNotNeeded) {
				// An `up` that holds the guest's lock may be waiting for this unit to end.
				ctx, cancel := context.WithTimeout(cmd.Context(), 10*time.Second)
				defer cancel()
				return exitError{warden.ExitNotNeeded, errors.Join(err, host.Guest(name).CleanUpStopped(ctx))}
			}
			return err
		},
	}
}

func newGateway(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    "gateway NAME",
		Short:  "Serve a guest's DNS and credential broker, for its warden",
		Args:   asUsed,
		PreRun: keepHeapSmall,
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := names.ParseGuest(args[0])
			if err != nil {
				return usageError{err}
			}
			return gateway.Run(cmd.Context(), a.home.Guest(name))
		},
	}
}
