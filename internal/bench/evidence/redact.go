package evidence

import (
	"slices"
	"strings"
)

// minSecret is the length below which a value is not redacted: hiding every
// "8" because THREADS=8 would ruin the evidence and protect nothing.
const minSecret = 4

// Redactor hides the values of environment variables.
type Redactor struct{ secrets []secret }

type secret struct{ value, mark string }

// NewRedactor takes entries of the form NAME=VALUE.
func NewRedactor(env []string) Redactor {
	var r Redactor
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); len(value) >= minSecret {
			r.secrets = append(r.secrets, secret{value, "[redacted " + name + "]"})
		}
	}
	// A value that starts with another must be replaced whole.
	slices.SortStableFunc(r.secrets, func(a, b secret) int { return len(b.value) - len(a.value) })
	return r
}

// Text replaces every value in s.
func (r Redactor) Text(s string) string {
	var pairs []string
	for _, secret := range r.secrets {
		pairs = append(pairs, secret.value, secret.mark)
	}
	return strings.NewReplacer(pairs...).Replace(s)
}

// Excerpt is Text for output that may have been cut, at either end, in the
// middle of a value.
func (r Redactor) Excerpt(s string) string {
	s = r.Text(s)
	for _, secret := range r.secrets {
		for n := len(secret.value) - 1; n >= minSecret; n-- {
			if rest, ok := strings.CutPrefix(s, secret.value[len(secret.value)-n:]); ok {
				s = secret.mark + rest
			}
			if rest, ok := strings.CutSuffix(s, secret.value[:n]); ok {
				s = rest + secret.mark
			}
		}
	}
	return s
}
