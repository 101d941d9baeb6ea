package terminal

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Input returns stdin for a command that may never read it. If that is a terminal,
// it is read only while this process is in the foreground, since the kernel stops
// a background job that tries.
func Input(stdin io.Reader) io.Reader {
	if !Is(stdin) {
		return stdin
	}
	return newKeyboard(stdin.(*os.File), func() {})
}

type keyboard struct {
	terminal *os.File
	arrived  func() // called before each read in the foreground
}

func newKeyboard(terminal *os.File, arrived func()) keyboard {
	// A job can also be sent to the background in the middle of a read. That now fails instead.
	signal.Ignore(syscall.SIGTTIN)
	return keyboard{terminal, arrived}
}

func (k keyboard) Read(p []byte) (int, error) {
	for {
		// No signal tells a running job that it has been brought to the foreground.
		for inBackground(k.terminal) {
			time.Sleep(100 * time.Millisecond)
		}
		k.arrived()
		if n, err := k.terminal.Read(p); !errors.Is(err, syscall.EIO) || !inBackground(k.terminal) {
			return n, err
		}
	}
}

func inBackground(terminal *os.File) bool {
	foreground, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && foreground != 0 && int(foreground) != unix.Getpgrp()
}
