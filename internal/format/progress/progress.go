// Package progress tells the user what a long command is doing.
package progress

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/paddock/paddock/internal/format/printable"
)

// Reporter writes steps and notes. On a terminal the current step is one line
// that counts its seconds; elsewhere each step is a line of its own. A nil
// Reporter says nothing.
type Reporter struct {
	// Verbose makes the Reporter show every step, the quick ones too, each on
	// a line of its own with the time since the command began.
	Verbose bool

	w        io.Writer
	terminal bool
	created  time.Time

	mu    sync.Mutex
	step  string
	began time.Time
	tick  *time.Timer
}

// New returns a Reporter that writes to w.
func New(w io.Writer) *Reporter {
	f, ok := w.(*os.File)
	return &Reporter{w: w, created: time.Now(), terminal: ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"}
}

// Step replaces the current step.
func (r *Reporter) Step(step string) {
	if r == nil || r.Verbose {
		r.Trace(step)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.terminal {
		fmt.Fprintf(r.w, "%s...\n", printable.Line(step))
		return
	}
	r.erase()
	r.step, r.began = printable.Line(step), time.Now()
	r.draw()
}

// Trace marks the start of a step that is too quick to show unless asked for.
func (r *Reporter) Trace(step string) {
	if r != nil && r.Verbose {
		r.Notef("%7.3fs %s", time.Since(r.created).Seconds(), printable.Line(step))
	}
}

// Notef writes a line that stays on the screen.
func (r *Reporter) Notef(format string, args ...any) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.erase()
	fmt.Fprintln(r.w, printable.Text(fmt.Sprintf(format, args...)))
	r.draw()
}

// Done clears the current step, so that results can be printed.
func (r *Reporter) Done() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.erase()
	r.step = ""
}

func (r *Reporter) draw() {
	if r.step == "" {
		return
	}
	fmt.Fprintf(r.w, "%.68s... %s", r.step, time.Since(r.began).Round(time.Second))
	r.tick = time.AfterFunc(time.Second, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.erase()
		r.draw()
	})
}

func (r *Reporter) erase() {
	if r.step != "" {
		r.tick.Stop()
		fmt.Fprint(r.w, "\r\x1b[K")
	}
}
