package main

import (
	"flag"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/dev/clirecord"
	"github.com/paddock/paddock/internal/format/progress"
)

var recordRelease = flag.Bool("record-release", false, "rewrite the release's record of the command line")

// Commands, arguments, flags and JSON fields may be added, but those of the
// release stay as they are.
func TestCommandLineKeepsToTheRelease(t *testing.T) {
	const record = "../../api/commands.txt"
	now, err := clirecord.Lines(newRoot(&app{progress: progress.New(io.Discard)}))
	if err != nil {
		t.Fatal(err)
	}
	if *recordRelease {
		if err := os.WriteFile(record, []byte(strings.Join(now, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(record)
	if err != nil {
		t.Fatal(err)
	}
	released := strings.Split(strings.TrimSpace(string(text)), "\n")
	for _, line := range released {
		if !slices.Contains(now, line) {
			t.Errorf("gone or changed: %s", line)
		}
	}
	for _, line := range now {
		if !slices.Contains(released, line) {
			t.Logf("new: %s", line)
		}
	}
}
