package spec

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/sandbox"
)

// A Loan is a Secret for the guest's broker. Where it may be sent is in the Secret itself,
// and not in the Pod.
type Loan struct {
	sandbox.Secret
	Value string
}

// Lent names the Secrets that the guest may use, and never holds.
func Lent(pod *corev1.Pod) []string { return words(pod.Annotations[lendAnnotation]) }

// Loan reads one of those.
func (r *Reader) Loan(ctx context.Context, name string) (Loan, error) {
	object, err := r.secrets.get(ctx, name, nil)
	if err != nil {
		return Loan{}, err
	}
	loan, err := newLoan(name, object.Data)
	if err != nil {
		return Loan{}, Invalid.Errorf("The Secret %s cannot be lent: %v", name, err)
	}
	return loan, nil
}

func newLoan(label string, data map[string][]byte) (Loan, error) {
	l := Loan{Secret: sandbox.Secret{Label: label}}
	text := func(to *string) func(string) error { return func(s string) error { *to = s; return nil } }
	list := func(to *[]string) func(string) error { return func(s string) error { *to = words(s); return nil } }
	number := func(to *int64) func(string) error {
		return func(s string) (err error) {
			if *to, err = strconv.ParseInt(s, 10, 64); err != nil || *to < 1 {
				return errors.New("it is no positive number")
			}
			return nil
		}
	}
	keys := map[string]func(string) error{
		"value": text(&l.Value), "preset": text(&l.Preset), "upstream": text(&l.Upstream), "header": text(&l.Header), "user": text(&l.User),
		"env": text(&l.Env), "url-env": text(&l.URLEnv), "methods": list(&l.Methods), "paths": list(&l.Paths),
		"max-requests": number(&l.Budget.Requests), "max-tokens": number(&l.Budget.Tokens), "max-rate": number(&l.Budget.Rate),
	}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		set, known := keys[key]
		if !known {
			return l, fmt.Errorf("its key %s is none of %s", key, strings.Join(slices.Sorted(maps.Keys(keys)), ", "))
		}
		// A file that an editor has saved may begin with a byte order mark.
		if err := set(strings.TrimSpace(strings.TrimPrefix(string(data[key]), "\ufeff"))); err != nil {
			return l, fmt.Errorf("%s: %w", key, err)
		}
	}
	if l.Value == "" {
		return l, errors.New("it needs the key value")
	}
	return l, l.Validate()
}
