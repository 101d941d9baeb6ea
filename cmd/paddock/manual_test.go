package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/format/progress"
)

// pages returns the text of the README and of each page of the manual.
func pages(t *testing.T) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob("../../docs/*.md")
	all := map[string]string{}
	for _, path := range append(paths, "../../README.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all[path] = string(text)
	}
	return all
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	all := pages(t)
	for page, text := range all {
		for _, m := range link.FindAllStringSubmatch(text, -1) {
			target, anchor := page, m[2]
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			_, err := os.Stat(target)
			found := err == nil && anchor == ""
			for _, h := range heading.FindAllStringSubmatch(all[target], -1) {
				found = found || anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
			}
			if !found {
				t.Errorf("%s: %s leads nowhere", page, m[0])
			}
		}
	}
}

// Examples in the manual and in the help name only commands and flags that exist.
func TestExamplesMatchTheCommands(t *testing.T) {
	root := newRoot(&app{progress: progress.New(io.Discard)})
	root.InitDefaultCompletionCmd()
	texts := pages(t)
	var collect func(*cobra.Command)
	collect = func(cmd *cobra.Command) {
		texts[cmd.CommandPath()] = cmd.Long + "\n" + cmd.Example
		for _, child := range cmd.Commands() {
			collect(child)
		}
	}
	collect(root)

	example := regexp.MustCompile("(?m)(?:^ *|`|\\$ |sudo )paddock ([a-z][^`|#;>&'\"\n]*)")
	seen := 0
	for place, text := range texts {
		for _, m := range example.FindAllStringSubmatch(text, -1) {
			seen++
			line, _, _ := strings.Cut(m[1], " -- ")
			cmd, rest, err := root.Find(strings.Fields(line))
			if err != nil || cmd.HasSubCommands() && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
				t.Errorf("%s: `paddock %s` is no command", place, line)
				continue
			}
			for _, word := range rest {
				name, isFlag := strings.CutPrefix(word, "--")
				if name, _, _ = strings.Cut(name, "="); isFlag && name != "help" && cmd.Flag(name) == nil {
					t.Errorf("%s: `%s` has no %s", place, cmd.CommandPath(), word)
				}
			}
		}
	}
	if seen < len(root.Commands()) {
		t.Errorf("found only %d examples", seen)
	}
}
