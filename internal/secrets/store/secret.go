package store

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/secrets"
	"github.com/paddock/paddock/internal/secrets/budget"
	"github.com/paddock/paddock/internal/warden/broker"
)

// Secret describes a brokered credential. It does not hold the value.
type Secret struct {
	broker.Target
	Env    string `json:"env,omitempty"`     // the guest's variable for the placeholder
	URLEnv string `json:"url_env,omitempty"` // the guest's variable for the base URL
	Git    bool   `json:"git,omitempty"`     // the guest's git goes to the upstream by way of the broker

	Budget budget.Limits `json:"budget,omitzero"`
	// ByUser says that a user added or lent it, and not root.
	ByUser bool `json:"by_user,omitempty"`

	// The store sets the rest.
	Fingerprint secrets.Fingerprint `json:"fingerprint"`
	Added       time.Time           `json:"added"`            // when it got this value
	Origin      secrets.Fingerprint `json:"origin,omitempty"` // of the value that was added, once that has been renewed
	ID          string              `json:"id,omitempty"`     // of an account's secret, until it is removed
	Loan        *Loan               `json:"loan,omitempty"`   // of an account's secret to a guest
}

// FirstValue returns the fingerprint of the value that was added, which renewing keeps.
func (s Secret) FirstValue() secrets.Fingerprint { return cmp.Or(s.Origin, s.Fingerprint) }

// StemsFrom fails if the secret has been given another value by hand. It may then
// have another upstream too, which must not get the old one's tokens.
func (s Secret) StemsFrom(origin secrets.Fingerprint) error {
	if s.FirstValue() != origin {
		return errcode.NotFound.Errorf("secret %q has been replaced", s.Label)
	}
	return nil
}

// Validate reports everything that is wrong with s, by field.
func (s Secret) Validate() error {
	problems := []error{s.Target.Validate(), s.Budget.Validate(), checkVariable("env", s.Env), checkVariable("url-env", s.URLEnv)}
	if s.Env != "" && s.Env == s.URLEnv {
		problems = append(problems, fmt.Errorf("env and url-env are both %s", s.Env))
	}
	// Git compares remotes as text, so /team would also capture /team-two.
	if s.Git && s.Upstream != "" && !strings.HasSuffix(s.Upstream, ".git") && !strings.HasSuffix(s.Upstream, "/") {
		problems = append(problems, errors.New("upstream: for git, end it in .git for one repository, or in / for all below"))
	}
	return errors.Join(problems...)
}

// Compiled at the start, it would cost every process 100 KiB.
var variableName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)
})

func checkVariable(field, name string) error {
	switch {
	case name == "":
		return nil
	case !variableName().MatchString(name):
		return fmt.Errorf("%s: must be the name of a variable, such as API_KEY, and nothing more", field)
	case slices.Contains([]string{"PATH", "HOME", "SHELL", "USER"}, name) || strings.HasPrefix(name, "GIT_CONFIG_"):
		return fmt.Errorf("%s: the guest needs %s for itself", field, name)
	}
	return nil
}

// clash names what s and other both want to set in the guest, if anything.
func (s Secret) clash(other Secret) string {
	for _, name := range []string{s.Env, s.URLEnv} {
		if name != "" && (name == other.Env || name == other.URLEnv) {
			return "the variable " + name
		}
	}
	if s.Git && other.Git && s.Upstream == other.Upstream {
		return "the git address " + s.Upstream
	}
	return ""
}

// BaseURL is what the guest uses in the upstream's place.
func (s Secret) BaseURL(at netip.AddrPort) string { return fmt.Sprintf("http://%s/%s", at, s.Label) }

// gitRemotes returns the starts of the remotes that the secret is for: over
// HTTPS, and over SSH, for which the guest has no key.
func (s Secret) gitRemotes() []string {
	remotes := []string{s.Upstream}
	if host, below, _ := strings.Cut(strings.TrimPrefix(s.Upstream, "https://"), "/"); !strings.Contains(host, ":") {
		remotes = append(remotes, "git@"+host+":"+below)
	}
	return remotes
}

// codexKey is where Codex looks for the key that OpenAI's SDKs take from OPENAI_API_KEY.
const codexKey = "CODEX_API_KEY"

func environment(list []Secret, at netip.AddrPort) []string {
	var env []string
	rewrites := 0
	for _, s := range list {
		base := s.BaseURL(at)
		if s.Env != "" {
			env = append(env, s.Env+"="+secrets.PlaceholderPrefix+s.Label)
		}
		if s.Env == "OPENAI_API_KEY" && !slices.ContainsFunc(list, func(s Secret) bool { return s.Env == codexKey }) {
			env = append(env, codexKey+"="+secrets.PlaceholderPrefix+s.Label)
		}
		if s.URLEnv != "" {
			env = append(env, s.URLEnv+"="+base)
		}
		if !s.Git {
			continue
		}
		if strings.HasSuffix(s.Upstream, "/") {
			base += "/"
		}
		for _, remote := range s.gitRemotes() {
			env = append(env,
				fmt.Sprintf("GIT_CONFIG_KEY_%d=url.%s.insteadOf", rewrites, base),
				fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", rewrites, remote))
			rewrites++
		}
	}
	if rewrites > 0 {
		env = append(env, fmt.Sprintf("GIT_CONFIG_COUNT=%d", rewrites))
	}
	return env
}
