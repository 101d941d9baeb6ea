package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/errcode"
)

// A Cache is a private folder of layers as registries store them. The empty one keeps nothing.
type Cache string

// keepUnused is how long a layer stays after its last use.
const keepUnused = 30 * 24 * time.Hour

func (c Cache) tidy() {
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keepUnused {
			os.Remove(filepath.Join(string(c), entry.Name()))
		}
	}
}

// through hands use the layer as it is stored, and keeps it if use succeeds. A kept one
// that has been damaged is fetched again.
func (c Cache) through(ctx context.Context, l *layer, use func(io.Reader) error) error {
	path := filepath.Join(string(c), l.digest.Hex)
	if c != "" {
		if kept, err := os.Open(path); err == nil {
			defer kept.Close()
			_ = os.Chtimes(path, time.Time{}, time.Now())
			if err := use(kept); errcode.Of(err) != errcode.Invalid {
				return err
			}
			os.Remove(path)
		}
	}
	stored, err := l.open(ctx)
	if err != nil {
		return err
	}
	defer stored.Close()
	if c == "" {
		return use(stored)
	}
	file, err := c.TempFile()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := use(io.TeeReader(stored, file)); err != nil {
		return err
	}
	err = unix.Linkat(unix.AT_FDCWD, fmt.Sprintf("/proc/self/fd/%d", file.Fd()), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
	if errors.Is(err, unix.EEXIST) { // another import has been quicker
		return nil
	}
	return os.NewSyscallError("keep the layer in "+string(c), err)
}

// TempFile returns a file that has no name, so that no kill can leave it behind.
func (c Cache) TempFile() (*os.File, error) {
	err := os.MkdirAll(string(c), 0o700)
	file, errOpen := os.OpenFile(string(c), os.O_RDWR|unix.O_TMPFILE, 0o600)
	return file, cmp.Or(err, errOpen)
}
