package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/guest/wire"
)

// fileCalls are the operations on files that are under way.
type fileCalls struct {
	channels sync.Map // of ssh.Channel
	watches  atomic.Int32
}

// endAll makes them let go of their files, which would keep /work from being unmounted.
func (f *fileCalls) endAll() {
	for channel := range f.channels.Range {
		go channel.(ssh.Channel).Close()
	}
}

// A fileCall is one of them. It runs in the server itself, so it needs no program
// of the image's and starts no process.
type fileCall struct {
	wire.FileRequest
	user  account
	names *ownerNames
	in    io.Reader
	out   *bufio.Writer
}

func (s *server) serveFile(ctx context.Context, _ *ssh.ServerConn, offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	s.files.channels.Store(channel, nil)
	defer s.files.channels.Delete(channel)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		ssh.DiscardRequests(requests)
		cancel()
	}()

	c := &fileCall{names: newOwnerNames(s.launcher.etc), in: channel, out: bufio.NewWriterSize(channel, wire.MaxFileFrame)}
	defer c.out.Flush()
	if c.FileRequest, err = wire.ReadFrame[wire.FileRequest](channel, wire.MaxFileFrame); err == nil {
		err = s.answerAboutFile(ctx, c)
	}
	if err != nil {
		errno, _ := errors.AsType[syscall.Errno](err)
		_ = wire.WriteFrame(c.out, wire.FileReply{Failure: err.Error(), Errno: uint32(errno)}) // a host that has gone needs none
	}
}

func (s *server) answerAboutFile(ctx context.Context, c *fileCall) (err error) {
	if c.user, err = s.launcher.account(c.User); err != nil {
		return refusal(wire.NoSuchUser, "%v", err)
	}
	path := s.launcher.resolve(c.Path, c.user)
	defer withUmask(usualUmask)()
	if !c.Privileged && int(c.user.uid) != os.Geteuid() {
		restore, err := accessAs(c.user)
		if err != nil {
			return err
		}
		defer restore()
	}
	switch c.Op {
	case wire.StatFile:
		return c.sendInfo(path)
	case wire.ListFiles:
		return c.list(path)
	case wire.ReadFile:
		return c.read(ctx, path)
	case wire.WriteFile:
		return c.write(path)
	case wire.MakeFolder:
		return c.makeFolder(path)
	case wire.MoveFile:
		return c.move(path, s.launcher.resolve(c.To, c.user))
	case wire.ChangeMode:
		return c.changeMode(path)
	case wire.RemoveFile:
		return c.remove(path)
	case wire.WatchFiles:
		defer s.files.watches.Add(-1)
		if s.files.watches.Add(1) > maxWatches {
			return refusal(wire.OverLimit, "the guest has %d watches already", maxWatches)
		}
		return c.watch(ctx, path)
	}
	return refusal(unix.EINVAL, "the guest knows no operation %q", c.Op)
}

func (l *launcher) resolve(path string, user account) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join(user.home, path[1:])
	}
	work, _ := l.work()
	return filepath.Clean(inDir(work, path))
}

// accessAs makes the kernel judge this thread's use of files as the user's. The
// caller has locked its goroutine to the thread.
func accessAs(user account) (restore func(), err error) {
	before, err := unix.Getgroups()
	if err != nil {
		return nil, err
	}
	var groups []int
	for _, id := range user.groups {
		groups = append(groups, int(id))
	}
	// Unlike package syscall's, this one leaves the other threads alone.
	if err := unix.Setgroups(groups); err != nil {
		return nil, fmt.Errorf("act as %s: %w", user.name, err)
	}
	_, _ = unix.Setfsgid(int(user.gid)), unix.Setfsuid(int(user.uid)) // these never report a failure
	return func() { _, _, _ = unix.Setfsuid(os.Geteuid()), unix.Setfsgid(os.Getegid()), unix.Setgroups(before) }, nil
}

// refusedError has words of its own, and an errno from which the host takes its code.
type refusedError struct {
	text  string
	errno syscall.Errno
}

func (e refusedError) Error() string { return e.text }
func (e refusedError) Unwrap() error { return e.errno }

func refusal(errno syscall.Errno, format string, args ...any) error {
	return refusedError{fmt.Sprintf(format, args...), errno}
}

// orMissing counts a path that leads through a file as one that is not there.
func orMissing(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return refusal(unix.ENOENT, "%s does not exist", path)
	}
	return err
}

func (c *fileCall) send(body []byte) error { return wire.WriteFrame(c.out, wire.FileReply{Body: body}) }

func (c *fileCall) sendNow(body []byte) error { return errors.Join(c.send(body), c.out.Flush()) }

// openRegular does not wait for the other end of a pipe, and takes no terminal.
func openRegular(path string, flag int) (*os.File, fs.FileInfo, error) {
	f, err := os.OpenFile(path, flag|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	stat, err := f.Stat()
	switch {
	case err != nil:
	case stat.IsDir():
		err = refusal(unix.EISDIR, "%s is a directory", path)
	case !stat.Mode().IsRegular():
		err = refusal(unix.EINVAL, "%s is not a regular file", path)
	default:
		return f, stat, nil
	}
	f.Close()
	return nil, nil, err
}

func (c *fileCall) read(ctx context.Context, path string) error {
	f, stat, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return orMissing(path, err)
	}
	defer f.Close()
	context.AfterFunc(ctx, func() { f.Close() }) // some files in /proc make a reader wait
	if c.Offset > 0 {
		if _, err := f.Seek(int64(c.Offset), io.SeekStart); err != nil {
			return err
		}
	}
	var content io.Reader = f
	if c.Length > 0 {
		content = io.LimitReader(f, int64(c.Length))
	}
	err = c.send(c.describe(path, stat))
	for piece := make([]byte, wire.MaxPiece); err == nil; {
		var n int
		if n, err = content.Read(piece); n > 0 {
			err = c.send(piece[:n])
		}
	}
	if err != io.EOF {
		return err
	}
	return c.send(nil)
}
