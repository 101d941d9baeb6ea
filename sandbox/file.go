package sandbox

import (
	"context"
	"io"
	"io/fs"
	"time"

	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/lifecycle"
)

// FileOptions say as whom something is done to a guest's files.
//
// A path in a guest is absolute, or below /work, or starts with ~/ for the user's home.
// Failures have the codes [ErrNotFound], [ErrExists], [ErrPermission] and [ErrInvalid],
// and [ErrLimit] if the guest's disk is full.
type FileOptions struct {
	// User is the account in the guest whose permissions apply, and who owns what is
	// made. If empty, it is an imported image's user, or else root.
	User string
	// Privileged applies root's permissions instead. User still owns what is made.
	Privileged bool
}

// FileInfo is the guest's word on a file. Its text may hold any bytes, so escape it
// before it goes to a terminal.
type FileInfo struct {
	Path         string // absolute
	Size         int64
	Mode         fs.FileMode
	ModTime      time.Time
	Owner, Group string
	// Target is the absolute path that a symbolic link leads to, and TargetMode the mode
	// of what is there, or zero if nothing is.
	Target     string
	TargetMode fs.FileMode
	// Attributes are the extended attributes user.*, named without that prefix.
	Attributes map[string]string
}

// ReadOptions are the options of [Guest.ReadFile].
type ReadOptions struct {
	FileOptions
	Offset int64
	Length int64 // the most to read; zero means all
}

// FileReader is a file's content, on its way from a guest.
type FileReader struct {
	// Info describes the file as it was opened. Its size does not bound what Read returns:
	// files grow, and those in /proc claim to be empty.
	Info FileInfo

	ctx   context.Context
	inner *lifecycle.FileReader
}

// Read returns [io.EOF] only if nothing was lost.
func (r *FileReader) Read(p []byte) (n int, err error) {
	if n, err = r.inner.Read(p); err != io.EOF {
		export(r.ctx, &err)
	}
	return n, err
}

// Close ends the read, and records it in the guest's log.
func (r *FileReader) Close() error {
	r.inner.Close()
	return nil
}

// ReadFile opens a regular file. The reader lasts until it is closed or ctx ends.
func (g *Guest) ReadFile(ctx context.Context, path string, opts ReadOptions) (_ *FileReader, err error) {
	defer export(ctx, &err)
	inner, err := g.open()
	if err != nil {
		return nil, err
	}
	r, err := inner.ReadFile(ctx, client.FileAccess(opts.FileOptions), path, opts.Offset, opts.Length)
	if err != nil {
		return nil, err
	}
	return &FileReader{FileInfo(r.Info), ctx, r}, nil
}

// WriteOptions are the options of [Guest.WriteFile].
type WriteOptions struct {
	FileOptions
	// Attributes replace all that the file had. They take at most 4 KiB.
	Attributes map[string]string
}

// WriteFile makes or replaces a regular file, and makes its parents. It follows links,
// and an existing file keeps its owner and mode. That file is not touched until all
// the content has arrived.
//
// The size and the digest are recorded in the guest's log. A credential is not refused,
// but is listed as exposed before it enters.
func (g *Guest) WriteFile(ctx context.Context, path string, content io.Reader, opts WriteOptions) (_ FileInfo, err error) {
	defer export(ctx, &err)
	inner, err := g.open()
	if err != nil {
		return FileInfo{}, err
	}
	info, err := inner.WriteFile(ctx, client.FileAccess(opts.FileOptions), path, opts.Attributes, content)
	return FileInfo(info), err
}

// StatFile describes a file, a folder or a link.
func (g *Guest) StatFile(ctx context.Context, path string, opts FileOptions) (_ FileInfo, err error) {
	defer export(ctx, &err)
	conn, err := g.dialForFiles(ctx)
	if err != nil {
		return FileInfo{}, err
	}
	defer conn.Close()
	info, err := conn.StatFile(ctx, client.FileAccess(opts), path)
	return FileInfo(info), err
}

// ListOptions are the options of [Guest.ListFiles].
type ListOptions struct {
	FileOptions
	Depth int // how many levels to list; one if zero
}

// ListFiles describes what a folder holds, by name, with each folder followed by its
// own content. It follows no link below path. Past 50,000 files the error is [ErrLimit].
func (g *Guest) ListFiles(ctx context.Context, path string, opts ListOptions) (_ []FileInfo, err error) {
	defer export(ctx, &err)
	conn, err := g.dialForFiles(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	list, err := conn.ListFiles(ctx, client.FileAccess(opts.FileOptions), path, opts.Depth)
	return convert(list, func(info client.FileInfo) FileInfo { return FileInfo(info) }), err
}

// MakeFolder makes a folder and its parents, and records that in the guest's log. If the
// folder is there already, the error is [ErrExists].
func (g *Guest) MakeFolder(ctx context.Context, path string, opts FileOptions) (_ FileInfo, err error) {
	defer export(ctx, &err)
	inner, err := g.open()
	if err != nil {
		return FileInfo{}, err
	}
	info, err := inner.MakeFolder(ctx, client.FileAccess(opts), path)
	return FileInfo(info), err
}

// MoveFile gives a file or folder a new path, and records that in the guest's log. It
// makes the parents, and replaces a file or an empty folder that has that path.
func (g *Guest) MoveFile(ctx context.Context, from, to string, opts FileOptions) (_ FileInfo, err error) {
	defer export(ctx, &err)
	inner, err := g.open()
	if err != nil {
		return FileInfo{}, err
	}
	info, err := inner.MoveFile(ctx, client.FileAccess(opts), from, to)
	return FileInfo(info), err
}

// ChangeMode sets the permissions of a file or folder, at most 0o777, and records that
// in the guest's log. It follows links.
func (g *Guest) ChangeMode(ctx context.Context, path string, perm fs.FileMode, opts FileOptions) (_ FileInfo, err error) {
	defer export(ctx, &err)
	inner, err := g.open()
	if err != nil {
		return FileInfo{}, err
	}
	info, err := inner.ChangeMode(ctx, client.FileAccess(opts), path, perm)
	return FileInfo(info), err
}

// RemoveFile removes a file, or a folder with all that it holds, and records that in
// the guest's log.
func (g *Guest) RemoveFile(ctx context.Context, path string, opts FileOptions) (err error) {
	defer export(ctx, &err)
	inner, err := g.open()
	if err != nil {
		return err
	}
	return inner.RemoveFile(ctx, client.FileAccess(opts), path)
}

// dialForFiles logs in for what moves no content and changes nothing, and so is not recorded.
func (g *Guest) dialForFiles(ctx context.Context) (*client.Conn, error) {
	inner, err := g.open()
	if err != nil {
		return nil, err
	}
	return inner.Dial(ctx)
}
