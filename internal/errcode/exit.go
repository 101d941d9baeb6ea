package errcode

import "errors"

type exited struct {
	error
	status int
}

func (e exited) Unwrap() error { return e.error }

// Exited marks err as that of a command which ran to its end, and failed with the status.
func Exited(err error, status int) error { return exited{err, status} }

// ExitStatus returns the status of the command that err is about, or 0.
func ExitStatus(err error) int {
	e, _ := errors.AsType[exited](err)
	return e.status
}
