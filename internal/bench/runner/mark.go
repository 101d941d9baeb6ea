package runner

import (
	"bytes"
	"io"
)

// Mark is printed ahead of a command that runs in a login shell, to separate
// its output from whatever the account's login scripts print.
const Mark = "paddock-output-follows:"

// AfterMark returns a writer that passes on only what follows the Mark.
func AfterMark(w io.Writer) io.Writer { return &afterMark{w: w} }

type afterMark struct {
	w      io.Writer
	passed bool
	recent []byte
}

func (a *afterMark) Write(p []byte) (int, error) {
	rest := p
	if !a.passed {
		a.recent = append(a.recent, p...)
		if _, rest, a.passed = bytes.Cut(a.recent, []byte(Mark)); !a.passed {
			a.recent = a.recent[max(0, len(a.recent)-len(Mark)):]
			return len(p), nil
		}
	}
	_, err := a.w.Write(rest)
	return len(p), err
}
