package spec

import (
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/bench/format"
	"github.com/paddock/paddock/internal/bench/source"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/tomlfile"
)

const (
	maxRepetitions = 1000
	maxTimeout     = 7 * 24 * time.Hour
	maxOutput      = 256 * bytesize.MiB
)

// validate reports every mistake at once.
func (s Spec) validate(file *tomlfile.File) error {
	var all []error
	need := func(ok bool, key, message string, args ...any) {
		if !ok {
			all = append(all, file.Errorf(key, message, args...))
		}
	}
	commands := func(key string, list ...[]string) {
		for _, args := range list {
			need(len(args) > 0 && args[0] != "", key, `needs a program and its arguments, such as ["make", "bench"]`)
			need(!strings.Contains(strings.Join(args, ""), "\x00"), key, "an argument cannot hold a NUL character")
		}
	}
	patterns := func(key string, list []string) {
		for _, p := range list {
			need(source.ValidPattern(p) && !strings.ContainsAny(p, "\\\x00"), key, "%q is not a valid pattern: use / between folders, and close each [", p)
			inside := p
			if key == "frozen" {
				inside = strings.TrimPrefix(strings.TrimPrefix(p, "!"), "/")
			}
			need(filepath.IsLocal(inside) && !strings.HasPrefix(p, "~/") && path.Clean(inside) != ".", key, "%q must name something inside the spec's folder, starting from there", p)
		}
	}

	commands("setup", s.Setup...)
	commands("checks", s.Checks...)
	commands("run", s.Run)
	commands("probes", s.Probes...)
	need(s.Format.Known(), "format", "%q is not one of %s", s.Format, format.Names)
	need(s.Repetitions >= 1 && s.Repetitions <= maxRepetitions, "repetitions", "must be from 1 to %d", maxRepetitions)
	need(s.MaxRepetitions == 0 || s.MaxRepetitions >= s.Repetitions && s.MaxRepetitions <= maxRepetitions,
		"max_repetitions", "must be from repetitions, which is %d, to %d", s.Repetitions, maxRepetitions)
	need(s.Timeout.Duration > 0 && s.Timeout.Duration <= maxTimeout, "timeout", "must be more than 0s and at most 7d")
	need(s.MaxOutput >= bytesize.KiB && s.MaxOutput <= maxOutput, "max_output", `must be from 1 KiB to %s, written with its unit, such as "16M"`, maxOutput)
	patterns("frozen", s.Frozen)
	patterns("inputs", s.Inputs)
	patterns("artifacts", s.Artifacts)
	for i, name := range s.Env {
		// The entry is not quoted: the usual mistake is to write a secret in it.
		need(IsVariable(name), "env", "entry %d is not the name of a variable: give names, never values", i+1)
		need(!strings.HasPrefix(name, "PADDOCK_") && name != "CRITERION_HOME", "env", "entry %d names a variable that Paddock sets itself", i+1)
	}
	for _, pattern := range slices.Sorted(maps.Keys(s.Metrics)) {
		better := s.Metrics[pattern].Better
		need(better == "" || better == format.Lower || better == format.Higher,
			"metrics."+pattern+".better", `%q is neither "lower" nor "higher"`, better)
	}
	return errors.Join(all...)
}

// IsVariable reports whether a shell would take name as a variable's.
func IsVariable(name string) bool {
	for i, c := range name {
		letter := c == '_' || c >= 'A' && c <= 'Z' || c >= 'a' && c <= 'z'
		if !letter && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return name != ""
}
