//go:build manual

// Only packaging needs this, so the released binary goes without the Markdown
// converter that it brings in.

package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func init() { hidden = append(hidden, newManual) }

func newManual(*app) *cobra.Command {
	return &cobra.Command{
		Use:   "manual DIR",
		Short: "Write a man page for each command",
		Args:  asUsed,
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.Root().DisableAutoGenTag = true
			escapeMarkdown(cmd.Root())
			return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Section: "1", Source: "Paddock " + version(), Manual: "Paddock"}, args[0])
		},
	}
}

// escapeMarkdown protects help text, which is plain, from being read as markup.
func escapeMarkdown(cmd *cobra.Command) {
	cmd.Long = strings.NewReplacer("<", `\<`, "*", `\*`, "_", `\_`).Replace(cmd.Long)
	for _, child := range cmd.Commands() {
		escapeMarkdown(child)
	}
}
