package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/guest/wire"
)

// The most that a listing may hold.
const (
	maxListed      = 50_000
	maxListedBytes = 16 << 20
)

// How many times a simple request's timeout a guest gets.
const (
	forDisk = 4  // for one piece of a file, or a whole listing
	forTree = 20 // to move or remove a folder
)

// FileAccess says as whom something is done to a file.
type FileAccess struct {
	User       string
	Privileged bool
}

// FileInfo is the guest's word on a file. Package sandbox documents the fields.
type FileInfo struct {
	Path         string
	Size         int64
	Mode         fs.FileMode
	ModTime      time.Time
	Owner, Group string
	Target       string
	TargetMode   fs.FileMode
	Attributes   map[string]string
}

func decodeInfo(body []byte, err error) (FileInfo, error) {
	w, err := decoded[wire.FileInfo](body, err)
	if err != nil {
		return FileInfo{}, err
	}
	attributes, err := url.ParseQuery(w.Attributes)
	if err != nil || !path.IsAbs(w.Path) || w.Size > math.MaxInt64 || max(len(w.Path), len(w.Target), len(w.Owner), len(w.Group)) > wire.MaxPath {
		return FileInfo{}, fmt.Errorf("the guest sent a %w", wire.ErrMalformed)
	}
	info := FileInfo{w.Path, int64(w.Size), fs.FileMode(w.Mode), time.Unix(0, int64(w.UnixNano)), w.Owner, w.Group, w.Target, fs.FileMode(w.TargetMode), nil}
	for name := range attributes {
		if info.Attributes == nil {
			info.Attributes = map[string]string{}
		}
		info.Attributes[name] = attributes.Get(name)
	}
	return info, nil
}

// A fileCall is one operation's channel.
type fileCall struct {
	conn    *Conn
	ctx     context.Context
	close   context.CancelFunc
	channel ssh.Channel
	in      *bufio.Reader
}

func checkPath(path string) error {
	if path == "" || len(path) > wire.MaxPath || strings.ContainsRune(path, 0) {
		return errcode.Invalid.Errorf("a path takes from 1 to %d bytes, and no NUL", wire.MaxPath)
	}
	return nil
}

func (c *Conn) callAboutFile(ctx context.Context, as FileAccess, request wire.FileRequest) (*fileCall, error) {
	if err := checkPath(request.Path); err != nil {
		return nil, err
	}
	request.User, request.Privileged = as.User, as.Privileged
	ctx, end := context.WithCancel(ctx)
	opening, cancel := within(ctx, c.timeout)
	defer cancel()
	channel, err := c.open(opening, ctx, wire.File, nil, ssh.DiscardRequests)
	if err != nil {
		if end(); isUnknownChannel(err) {
			err = advice.Wrap(errcode.Protocol.Errorf("the guest was started by an earlier release, and cannot serve files"), "Stop the guest and start it again.")
		}
		return nil, err
	}
	go wire.WriteFrame(channel, request)
	return &fileCall{c, ctx, end, channel, bufio.NewReader(channel)}, nil
}

// next returns the body of the next reply, and waits for it as long as ctx lasts.
func (f *fileCall) next(ctx context.Context, limit uint32) ([]byte, error) {
	body, err := await(ctx, func() ([]byte, error) {
		reply, err := wire.ReadFrame[wire.FileReply](f.in, limit)
		switch {
		case errors.Is(err, wire.ErrMalformed):
			return nil, fmt.Errorf("the guest sent a %w", err)
		case err != nil:
			return nil, f.conn.lost(ctx)
		case reply.Failure != "":
			return nil, newFileError(reply)
		}
		return reply.Body, nil
	})
	if err != nil {
		f.close()
	}
	return body, err
}

// nextWithin waits for that many times a simple request's timeout.
func (f *fileCall) nextWithin(times time.Duration, limit uint32) ([]byte, error) {
	ctx, cancel := within(f.ctx, times*f.conn.timeout)
	defer cancel()
	return f.next(ctx, limit)
}

type fileError struct {
	text  string
	errno syscall.Errno
}

func (e fileError) Error() string { return e.text }
func (e fileError) Unwrap() error { return e.errno }

func newFileError(reply wire.FileReply) error {
	err := fileError{sanitize(reply.Failure), syscall.Errno(reply.Errno)}
	switch err.errno {
	case wire.NoSuchUser:
		return advice.WithOption(errcode.Invalid.Wrap(err), "User")
	case syscall.EINVAL, syscall.EISDIR, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.ELOOP, syscall.ENXIO, syscall.ERANGE, syscall.ENOTSUP:
		return errcode.Invalid.Wrap(err)
	case syscall.EROFS:
		return errcode.Permission.Wrap(err)
	case wire.OverLimit, syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG: // errcode.DiskFull is for the host's disk
		return errcode.Limit.Wrap(err)
	}
	return err
}

// askAboutFile makes a request that has one reply.
func (c *Conn) askAboutFile(ctx context.Context, as FileAccess, request wire.FileRequest, times time.Duration) ([]byte, error) {
	call, err := c.callAboutFile(ctx, as, request)
	if err != nil {
		return nil, err
	}
	defer call.close()
	return call.nextWithin(times, wire.MaxFileFrame)
}

// StatFile describes a file, and does not follow a link.
func (c *Conn) StatFile(ctx context.Context, as FileAccess, path string) (FileInfo, error) {
	return decodeInfo(c.askAboutFile(ctx, as, wire.FileRequest{Op: wire.StatFile, Path: path}, 1))
}

// MakeFolder makes a folder and its parents.
func (c *Conn) MakeFolder(ctx context.Context, as FileAccess, path string) (FileInfo, error) {
	return decodeInfo(c.askAboutFile(ctx, as, wire.FileRequest{Op: wire.MakeFolder, Path: path}, forDisk))
}

// MoveFile gives a file or folder another path.
func (c *Conn) MoveFile(ctx context.Context, as FileAccess, from, to string) (FileInfo, error) {
	if err := checkPath(to); err != nil {
		return FileInfo{}, err
	}
	return decodeInfo(c.askAboutFile(ctx, as, wire.FileRequest{Op: wire.MoveFile, Path: from, To: to}, forTree))
}

// ChangeMode sets the permissions of a file or folder.
func (c *Conn) ChangeMode(ctx context.Context, as FileAccess, path string, perm fs.FileMode) (FileInfo, error) {
	return decodeInfo(c.askAboutFile(ctx, as, wire.FileRequest{Op: wire.ChangeMode, Path: path, To: fmt.Sprintf("%o", perm)}, forDisk))
}

// RemoveFile removes a file, or a folder with all that it holds.
func (c *Conn) RemoveFile(ctx context.Context, as FileAccess, path string) error {
	_, err := c.askAboutFile(ctx, as, wire.FileRequest{Op: wire.RemoveFile, Path: path}, forTree)
	return err
}

// ListFiles describes what a folder holds, down to a depth.
func (c *Conn) ListFiles(ctx context.Context, as FileAccess, path string, depth int) ([]FileInfo, error) {
	ctx, cancel := within(ctx, forDisk*c.timeout)
	defer cancel()
	call, err := c.callAboutFile(ctx, as, wire.FileRequest{Op: wire.ListFiles, Path: path, Depth: uint32(min(max(depth, 1), wire.MaxPath))})
	if err != nil {
		return nil, err
	}
	var list []FileInfo
	for size := 0; len(list) <= maxListed && size <= maxListedBytes; {
		body, err := call.next(ctx, wire.MaxFileFrame)
		if err == nil && len(body) == 0 {
			return list, nil
		}
		info, err := decodeInfo(body, err)
		if err != nil {
			return nil, err
		}
		list, size = append(list, info), size+len(body)
	}
	return nil, advice.Wrap(errcode.Limit.Errorf("the listing has more than %d files or %d MiB of names", maxListed, maxListedBytes>>20), "List a folder further down, or to a lesser depth.")
}
