package main

import (
	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/host/terminal"
)

func newShell(a *app) *cobra.Command {
	var s sessionFlags
	cmd := &cobra.Command{
		Use:   "shell NAME",
		Short: "Open a shell in a guest",
		Long: `Open a login shell in a guest, as root in /work. Closing the terminal hangs up
on the shell, as ssh would; a tmux session started from it lives on.`,
		Example: `  paddock shell dev
  paddock shell dev --user agent`,
		Args: asUsed,
		RunE: func(cmd *cobra.Command, args []string) error {
			s.tty = terminal.Is(a.stdin)
			return s.run(cmd.Context(), a, args[0])
		},
	}
	s.addTo(a, cmd)
	return cmd
}
