// Package advice attaches to an error the next thing that a user should try.
package advice

import (
	"errors"
	"fmt"
)

type advised struct {
	error
	next string
}

func (a advised) Unwrap() error { return a.error }

// Wrap returns err with a sentence on what to do next, or nil if err is nil.
func Wrap(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return advised{err, fmt.Sprintf(format, args...)}
}

// Of returns the outermost advice in err's chain, or "".
func Of(err error) string {
	a, _ := errors.AsType[advised](err)
	return a.next
}
