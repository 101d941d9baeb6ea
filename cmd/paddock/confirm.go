package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/host/terminal"
)

func yesFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().BoolP("yes", "y", false, "do not ask before the disk's contents are lost")
}

// confirm asks the person at the terminal whether something may be deleted.
func (a *app) confirm(ctx context.Context, loss string) error {
	if !terminal.Is(a.stdin) {
		return advice.Wrap(codeUnconfirmed.Errorf("this would delete %s", loss), "Pass --yes if you mean it.")
	}
	if !a.ask(ctx, "Delete "+loss+"?") {
		return cmp.Or(ctx.Err(), codeUnconfirmed.Errorf("nothing was deleted"))
	}
	return nil
}

// ask reports whether the person at the terminal says yes.
func (a *app) ask(ctx context.Context, question string) bool {
	fmt.Fprintf(a.stderr, "%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- line
	}()
	var line string
	select {
	case <-ctx.Done():
	case line = <-answers:
	}
	if a.json || !strings.HasSuffix(line, "\n") { // the terminal's echo may not go where stderr does
		fmt.Fprintln(a.stderr)
	}
	answer := strings.ToLower(strings.TrimSpace(line))
	return answer == "y" || answer == "yes"
}
