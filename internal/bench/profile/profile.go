// Package profile keeps a user's named runners. A profile holds no secret: for
// E2B it names the variable that does.
package profile

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/paddock/paddock/internal/bench/spec"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/names"
)

// Kind is a sort of runner.
type Kind string

// The runners.
const (
	Guest Kind = "guest"
	Local Kind = "local"
	SSH   Kind = "ssh"
	E2B   Kind = "e2b"
)

// Profile says where trials run.
type Profile struct {
	Name   string `toml:"-" json:"name"`
	Runner Kind   `toml:"runner" json:"runner"`
	Guest  string `toml:"guest,omitempty" json:"guest,omitempty"`
	Revert bool   `toml:"revert,omitempty" json:"revert,omitempty"`
	// With Image or From in place of Guest, each trial gets a fresh one.
	Image        string        `toml:"image,omitempty" json:"image,omitempty"`
	From         string        `toml:"from,omitempty" json:"from,omitempty"`
	CPUs         int           `toml:"cpus,omitempty" json:"cpus,omitempty"`
	Memory       bytesize.Size `toml:"memory,omitempty" json:"memory,omitempty"`
	Host         string        `toml:"host,omitempty" json:"host,omitempty"`
	Root         string        `toml:"root,omitempty" json:"root,omitempty"`
	Unprivileged bool          `toml:"unprivileged,omitempty" json:"unprivileged,omitempty"`
	Template     string        `toml:"template,omitempty" json:"template,omitempty"`
	KeyEnv       string        `toml:"key_env,omitempty" json:"key_env,omitempty"`
}

// Where describes the runner in a few words.
func (p Profile) Where() string {
	switch {
	case p.Runner == Local:
		return "this machine"
	case p.Runner == SSH:
		return fmt.Sprintf("ssh %s:%s", p.Host, p.Root)
	case p.Image != "":
		return "a fresh guest of the image " + p.Image
	case p.From != "":
		return "a fresh fork of the guest " + p.From
	case p.Revert:
		return fmt.Sprintf("guest %s, reverted before each trial", p.Guest)
	}
	return fmt.Sprintf("%s %s", p.Runner, cmp.Or(p.Guest, p.Template))
}

// Validate reports every mistake at once. errorf words an error about a key,
// which the user may have written in a file or as a flag.
func (p Profile) Validate(errorf func(key, format string, args ...any) error) error {
	if p.Runner != Guest && p.Runner != Local && p.Runner != SSH && p.Runner != E2B {
		return errorf("runner", "%q is not one of guest, local, ssh and e2b", p.Runner)
	}
	var all []error
	for _, f := range []struct {
		key      string
		of       Kind
		set      bool
		optional bool
		problem  error
	}{
		{"guest", Guest, p.Guest != "", p.Image+p.From != "", names.Check("guest", p.Guest)},
		{"revert", Guest, p.Revert, true, unless(p.Image+p.From == "", "a fresh guest needs none")},
		{"image", Guest, p.Image != "", true, unless(p.Guest == "" && isWord(p.Image), "must be an image's name or digest, and takes the place of guest")},
		{"from", Guest, p.From != "", true, cmp.Or(names.Check("guest", p.From), unless(p.Guest+p.Image == "", "takes the place of guest and image"))},
		{"cpus", Guest, p.CPUs != 0, true, unless(p.Image != "" && p.CPUs > 0, "goes with image, and must be above zero")},
		{"memory", Guest, p.Memory != 0, true, unless(p.Image != "" && p.Memory > 0, "goes with image, and must be above zero")},
		{"host", SSH, p.Host != "", false, unless(isWord(p.Host), "must be one word: an alias from your SSH configuration")},
		{"root", SSH, p.Root != "", false, unless(!strings.ContainsFunc(p.Root, unicode.IsControl), "must not hold control characters")},
		{"unprivileged", SSH, p.Unprivileged, true, nil},
		{"template", E2B, p.Template != "", false, unless(isWord(p.Template), "must be one word: a template's name or id")},
		{"key_env", E2B, p.KeyEnv != "", false, unless(spec.IsVariable(p.KeyEnv) && !strings.HasPrefix(p.KeyEnv, "e2b_"),
			"must be the name of the variable that holds the key, such as E2B_API_KEY, and never the key")},
	} {
		switch {
		case f.set && f.of != p.Runner:
			all = append(all, errorf(f.key, "belongs to the %s runner, not to %s", f.of, p.Runner))
		case f.set && f.problem != nil:
			all = append(all, errorf(f.key, "%v", f.problem))
		case !f.set && !f.optional && f.of == p.Runner:
			all = append(all, errorf(f.key, "the %s runner needs it", p.Runner))
		}
	}
	return errors.Join(all...)
}

func unless(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New(problem)
}

// isWord refuses what ssh could take for an option, or a ProxyCommand's shell
// for anything but a name.
func isWord(s string) bool {
	return !strings.HasPrefix(s, "-") && !strings.ContainsFunc(s, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("-_.@:/+", c)
	})
}
