package main

import (
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock/paddock/internal/format/progress"
)

func TestEveryFlagOfAKindTakesTheSameForms(t *testing.T) {
	t.Setenv("HOME", "/own")
	t.Setenv("SUDO_UID", "")
	forms := map[string]struct{ text, want string }{
		"duration": {"2 days", "48h0m0s"}, "size": {"1.5 gb", "1.5 GiB"}, "path": {"~/a", "/own/a"},
	}
	hostPath := regexp.MustCompile("(?i)`(file|folder)`")
	seen := map[string]bool{}
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			kind := flag.Value.Type()
			if hostPath.MatchString(flag.Usage) && flag.Name != "root" { // which is on another machine
				kind = "path"
			}
			if form, ok := forms[kind]; ok {
				seen[kind] = true
				if err := flag.Value.Set(form.text); err != nil || flag.Value.String() != form.want {
					t.Errorf("%s --%s %q: got %s, %v", cmd.CommandPath(), flag.Name, form.text, flag.Value, err)
				}
			}
		})
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRoot(&app{progress: progress.New(io.Discard)}))
	if len(seen) != len(forms) {
		t.Errorf("found flags of only these kinds: %v", seen)
	}
}

func TestBadFlagValuesShowTheRightForm(t *testing.T) {
	t.Setenv("PADDOCK_HOME", t.TempDir())
	for line, want := range map[string]string{
		"up g --cpus four":                   `--cpus: "four" is not a whole number`,
		"up g --autostart=yes":               `--autostart: "yes" is neither true nor false`,
		"up g --memory 4096":                 `--memory: "4096" is not a size: write a number and a unit`,
		"pull g d --max-files 1,000":         "digits only",
		"bench dashboard --port 70000":       `--port: "70000" is out of range`,
		"secret add g openai --max-tokens 0": "--max-tokens must be at least 1",
		"exec g --timeout 30 -- true":        `--timeout: "30" is not a duration: write a number and a unit`,
	} {
		var stderr strings.Builder
		if status := run(t.Context(), strings.Fields(line), strings.NewReader(""), io.Discard, &stderr); status != exitUsage || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: status %d, %s", line, status, &stderr)
		}
	}
}
