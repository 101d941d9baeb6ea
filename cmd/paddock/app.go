package main

import (
	"encoding/json"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/format/progress"
	"github.com/paddock/paddock/internal/paths"
)

// app is what every command works with.
type app struct {
	home     paths.Home
	stdin    io.Reader
	stdout   io.Writer // results
	stderr   io.Writer // progress and errors
	progress *progress.Reporter
	json     bool
	advice   map[string]string // by the library's option; see advise
}

// jsonFlag gives cmd the --json flag, which report obeys.
func (a *app) jsonFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print the result as JSON")
}

// jsonFailureFlag is jsonFlag for a command that has no result to print.
func (a *app) jsonFailureFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print a failure as JSON")
}

// report prints a result: value under --json, and otherwise whatever text
// writes, with tab-separated cells lined up in columns.
func report[T any](a *app, value T, text func(w io.Writer)) error {
	a.progress.Done()
	if a.json {
		enc := json.NewEncoder(a.stdout)
		enc.SetIndent("", "  ")
		enc.SetEscapeHTML(false)
		return enc.Encode(value)
	}
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	text(w)
	return w.Flush()
}
