package repo

import (
	"cmp"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/printable"
)

var errUnread = errors.New("the rest was not read")

// pipe runs produce and consume at once. The error is that of whichever failed first.
func pipe(produce func(io.Writer) error, consume func(io.Reader) error) error {
	r, w := io.Pipe()
	produced := make(chan error, 1)
	go func() {
		produced <- produce(w)
		_ = w.Close()
	}()
	err := consume(r)
	select {
	case first := <-produced:
		return cmp.Or(first, err)
	default:
	}
	_ = r.CloseWithError(errUnread)
	if last := <-produced; !errors.Is(last, errUnread) {
		return cmp.Or(err, last)
	}
	return err
}

// meter tells of what is written, and of a failure to write.
type meter struct {
	w     io.Writer
	moved func(n int)
	fail  func(error)
}

func (m *meter) Write(p []byte) (int, error) {
	n, err := m.w.Write(p)
	if m.moved != nil {
		m.moved(n)
	}
	if err != nil {
		m.fail(err)
	}
	return n, err
}

// A watchdog fails a command that moves less than a KiB within its limit, so that
// a trickle does not pass for work.
type watchdog struct {
	timer *time.Timer
	limit time.Duration
	moved atomic.Int64
}

func watch(limit time.Duration, fail func(error)) *watchdog {
	return &watchdog{limit: limit, timer: time.AfterFunc(limit, func() {
		fail(advice.WithOption(errcode.NoAnswer.Errorf("git in the guest made no progress for %s", limit), "Silence"))
	})}
}

func (w *watchdog) feed(n int) {
	if w.moved.Add(int64(n)) >= 1024 {
		w.moved.Store(0)
		w.timer.Reset(w.limit)
	}
}

// stderrHead keeps the start of a program's standard error, where the cause is.
type stderrHead struct{ printable.Head }

// String gives the first lines as one, safe to print.
func (h *stderrHead) String() string {
	lines := strings.FieldsFunc(string(h.Text), func(r rune) bool { return r == '\n' })
	return printable.Line(strings.Join(lines[:min(len(lines), 4)], "; "))
}
