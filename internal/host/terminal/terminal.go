// Package terminal lends the user's terminal to a program in a guest.
package terminal

import (
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/paddock/paddock/sandbox"
)

// Is reports whether stream is a terminal.
func Is(stream io.Reader) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Lend describes the terminal behind stdin, follows its size, and returns its keys.
// Once attached and in the foreground, it is in raw mode, so that every key, Ctrl-C
// included, goes to the guest. restore ends all that. If stdin is no terminal, the
// guest gets one of the classic size.
func Lend(stdin io.Reader) (t *sandbox.Terminal, keys io.Reader, restore func()) {
	t = &sandbox.Terminal{Term: os.Getenv("TERM"), Size: sandbox.WindowSize{Cols: 80, Rows: 24}}
	if !Is(stdin) {
		return t, stdin, func() {}
	}
	file := stdin.(*os.File)
	fd := int(file.Fd())
	changed, sizes, done := make(chan os.Signal, 1), make(chan sandbox.WindowSize), make(chan struct{})
	signal.Notify(changed, syscall.SIGWINCH)
	t.Size, t.Resized = size(fd, t.Size), sizes
	go func() {
		for {
			select {
			case <-done:
				return
			case <-changed:
			}
			select {
			case sizes <- size(fd, t.Size):
			case <-done:
			}
		}
	}()

	// Changing the modes in the background would stop this process.
	var raw sync.Once
	var before *term.State
	t.Attach = func() (err error) {
		if !inBackground(file) {
			raw.Do(func() {
				before, err = term.MakeRaw(fd)
				select {
				case changed <- syscall.SIGWINCH: // a background job gets none
				default:
				}
			})
		}
		return err
	}
	return t, newKeyboard(file, func() { _ = t.Attach() }), func() {
		signal.Stop(changed)
		close(done)
		raw.Do(func() {}) // it is too late for that now
		if before != nil && !inBackground(file) {
			_ = term.Restore(fd, before) // it fails only if the terminal has gone
		}
	}
}

func size(fd int, otherwise sandbox.WindowSize) sandbox.WindowSize {
	if cols, rows, err := term.GetSize(fd); err == nil && cols > 0 && rows > 0 {
		return sandbox.WindowSize{Cols: cols, Rows: rows}
	}
	return otherwise
}
