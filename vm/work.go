package vm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
)

// WorkDisk is the path of a sparse raw file with an ext4 filesystem. It is
// formatted once, before any guest has seen it; from then on the host treats
// it as plain bytes.
type WorkDisk string

// Size returns the disk's size as the guest sees it.
func (w WorkDisk) Size() (int64, error) {
	info, err := os.Stat(string(w))
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Used returns how much of the host's disk it takes.
func (w WorkDisk) Used() int64 { return allocated(string(w)) }

// Create makes and formats the disk. It refuses to touch anything that is
// already at the path, be it only a link to a volume that is not mounted.
func (w WorkDisk) Create(ctx context.Context, size int64) error {
	if _, err := os.Lstat(string(w)); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("create %s: %w", w, fs.ErrExist)
	}
	err := writeAtomically(string(w), func(file *os.File) error {
		if err := file.Truncate(size); err != nil {
			return err
		}
		// A new sparse file reads as zeroes, so nothing need be written out.
		format := func(options string) error {
			return run(ctx, "mke2fs", "-q", "-F", "-t", "ext4", "-b", "4096", "-m", "0", "-L", "work", "-E", options, file.Name())
		}
		const lazy = "lazy_itable_init=1,lazy_journal_init=1"
		if format(lazy+",assume_storage_prezeroed=1") == nil {
			return nil
		}
		return format(lazy) // e2fsprogs before 1.47
	})
	if err != nil {
		return fmt.Errorf("create a /work disk of %s: %w", bytesize.Size(size), err)
	}
	return nil
}

// CopyStart cuts the disk to size, and copies it to a new file.
func (w WorkDisk) CopyStart(ctx context.Context, size int64, to string) error {
	if err := os.Truncate(string(w), size); err != nil {
		return err
	}
	return writeAtomically(to, copyOf(ctx, string(w)))
}

// Grow lengthens the disk. The guest grows the filesystem when it next mounts it.
func (w WorkDisk) Grow(size int64) error {
	have, err := w.Size()
	switch {
	case err != nil || size == have:
		return err
	case size < have:
		return errcode.Invalid.Errorf("/work is %s and cannot shrink to %s", bytesize.Size(have), bytesize.Size(size))
	}
	return os.Truncate(string(w), size)
}
