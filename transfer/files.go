package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock/paddock/internal/format/userpath"
)

// openToRead neither follows a link nor waits on a pipe.
const openToRead = os.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK

type chunk [128 << 10]byte

var (
	chunks = sync.Pool{New: func() any { return new(chunk) }}
	zeros  chunk
)

// describe turns what Lstat found into an entry, without a link's target.
func describe(path string, info fs.FileInfo) entry {
	e := entry{
		path: path, kind: special, perm: info.Mode().Perm(), modified: info.ModTime(),
		size: info.Size(), onDisk: statOf(info).Blocks * blockSize, changed: time.Unix(statOf(info).Ctim.Unix()),
	}
	switch info.Mode().Type() {
	case 0:
		e.kind = regular
	case fs.ModeDir:
		e.kind = folder
	case fs.ModeSymlink:
		e.kind = link
	}
	return e
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// sameContent is rsync's quick check, to the nanosecond.
func (e entry) sameContent(other entry) bool {
	return e.kind == other.kind && e.size == other.size && e.modified.Equal(other.modified)
}

// isCopyOf reports whether e, on the host, is the guest's file as it is now. An
// edit may keep the size and time, so the copy must also be the younger.
func (e entry) isCopyOf(original entry) bool {
	return e.sameContent(original) && !original.changed.After(e.changed)
}

// realPath returns the absolute path, free of links, of something that exists.
func realPath(name string) (string, error) {
	name, err := userpath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

// digest reads r to its end, and returns its size and SHA-256. If copyTo is not
// nil, it is an empty file that receives a copy, with holes in place of zeros.
func digest(ctx context.Context, r io.Reader, copyTo *os.File) (size int64, sum string, err error) {
	buf := chunks.Get().(*chunk)
	defer chunks.Put(buf)
	hash := sha256.New()
	for ctx.Err() == nil {
		n, err := r.Read(buf[:])
		hash.Write(buf[:n])
		if copyTo != nil && !bytes.Equal(buf[:n], zeros[:n]) {
			if _, err := copyTo.WriteAt(buf[:n], size); err != nil {
				return 0, "", err
			}
		}
		if size += int64(n); err == io.EOF {
			if err = nil; copyTo != nil {
				err = copyTo.Truncate(size)
			}
			return size, hex.EncodeToString(hash.Sum(nil)), err
		} else if err != nil {
			return 0, "", err
		}
	}
	return 0, "", context.Cause(ctx)
}

// inParallel calls f for 0 to n-1 on every processor, until a call fails.
func inParallel(ctx context.Context, n int, f func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(n, runtime.GOMAXPROCS(0)) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if err := f(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
