package lifecycle

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/secrets"
	"github.com/paddock/paddock/internal/secrets/ledger"
)

// A fileSession is a login for one recorded operation on files.
type fileSession struct {
	*client.Conn
	record chronicle.Record
	purged func() bool
	// finish logs out and writes the record, of a failure too.
	finish func(error)
}

func (g *Guest) beginOnFiles(ctx context.Context, action string, as client.FileAccess, paths ...string) (*fileSession, error) {
	conn, err := g.Dial(ctx)
	if err != nil {
		return nil, err
	}
	purged, stopWatching := g.watchForPurge()
	s := &fileSession{Conn: conn, purged: purged, record: chronicle.Record{Kind: chronicle.Transfer, Action: action}}
	for _, path := range paths {
		s.record.Args = append(s.record.Args, shortPath(path))
	}
	if as.User != "" {
		s.note("as %.64s", as.User)
	}
	began := time.Now()
	s.finish = func(err error) {
		conn.Close()
		defer stopWatching()
		if s.record.Seconds = secondsSince(began); err != nil {
			s.note("failed: %.500s", printable.Line(secrets.Redact(err.Error())))
		}
		if purged() {
			return
		}
		// A full host disk must not keep the operator from removing what filled it.
		if err := g.Record(s.record); err != nil {
			g.warnf("this %s is not in the chronicle: %w", action, err)
		}
	}
	return s, nil
}

// shortPath is a path for the records: without a credential, and with only the ends of a
// long one, since each credential in a file repeats it.
func shortPath(path string) string {
	const kept = 128
	if path = secrets.Redact(path[:min(len(path), wire.MaxPath)]); len(path) > 2*kept {
		return path[:kept] + "[...]" + path[len(path)-kept:]
	}
	return path
}

func (s *fileSession) note(format string, args ...any) {
	s.record.Detail = strings.TrimPrefix(s.record.Detail+", "+fmt.Sprintf(format, args...), ", ")
}

// FileReader is a file's content. Closing it records the read.
type FileReader struct {
	Info    client.FileInfo
	content io.Reader
	size    atomic.Int64
	failure atomic.Pointer[error]
	close   func()
}

// ReadFile is client.Conn.ReadFile, with a record.
func (g *Guest) ReadFile(ctx context.Context, as client.FileAccess, path string, offset, length int64) (*FileReader, error) {
	s, err := g.beginOnFiles(ctx, "read", as, path)
	if err != nil {
		return nil, err
	}
	if offset > 0 {
		s.note("from byte %d", offset)
	}
	file, err := s.ReadFile(ctx, as, path, offset, length)
	if err != nil {
		s.finish(err)
		return nil, err
	}
	if length == 0 {
		length = math.MaxInt64
	}
	r := &FileReader{Info: file.Info, content: io.LimitReader(file, length)}
	r.failure.Store(new(error))
	finish := sync.OnceFunc(func() {
		s.record.Files, s.record.Bytes = 1, r.size.Load()
		s.finish(*r.failure.Load())
	})
	stop := context.AfterFunc(ctx, finish)
	r.close = func() {
		stop()
		finish()
	}
	return r, nil
}

func (r *FileReader) Read(p []byte) (int, error) {
	n, err := r.content.Read(p)
	if r.size.Add(int64(n)); err != nil && err != io.EOF {
		r.failure.Store(&err)
	}
	return n, err
}

// Close ends the read.
func (r *FileReader) Close() { r.close() }

// WriteFile is client.Conn.WriteFile, with a record of the size and the digest.
// Credentials go into the guest's ledger before they go into the guest.
func (g *Guest) WriteFile(ctx context.Context, as client.FileAccess, path string, attributes map[string]string, content io.Reader) (info client.FileInfo, err error) {
	s, err := g.beginOnFiles(ctx, "write", as, path)
	if err != nil {
		return info, err
	}
	defer func() { s.finish(err) }()
	expose := func(found []secrets.Finding) error {
		if s.purged() {
			return errors.New("the guest has been purged")
		}
		for i := range found {
			found[i].Path = shortPath(found[i].Path)
		}
		return ledger.Expose(g.Files, ledger.ViaWrite, found)
	}
	var pairs []string
	for name, value := range attributes {
		pairs = append(pairs, name+"="+value)
	}
	if err := expose(secrets.ScanEnv(pairs)); err != nil {
		return info, err
	}
	digest, size := sha256.New(), byteCount(0)
	info, err = s.WriteFile(ctx, as, path, attributes, func(file io.Writer) error {
		return secrets.Copy(io.MultiWriter(file, digest, &size), path, content, expose)
	})
	// What was sent of a write that failed has still entered the guest.
	if err == nil || size > 0 {
		s.record.Files, s.record.Bytes = 1, int64(size)
		s.note("sha256 %x", digest.Sum(nil))
	}
	return info, err
}

type byteCount int64

func (c *byteCount) Write(p []byte) (int, error) {
	*c += byteCount(len(p))
	return len(p), nil
}

// MakeFolder is client.Conn.MakeFolder, with a record.
func (g *Guest) MakeFolder(ctx context.Context, as client.FileAccess, path string) (info client.FileInfo, err error) {
	s, err := g.beginOnFiles(ctx, "mkdir", as, path)
	if err == nil {
		info, err = s.MakeFolder(ctx, as, path)
		s.finish(err)
	}
	return info, err
}

// MoveFile is client.Conn.MoveFile, with a record.
func (g *Guest) MoveFile(ctx context.Context, as client.FileAccess, from, to string) (info client.FileInfo, err error) {
	s, err := g.beginOnFiles(ctx, "move", as, from, to)
	if err == nil {
		info, err = s.MoveFile(ctx, as, from, to)
		s.finish(err)
	}
	return info, err
}

// ChangeMode is client.Conn.ChangeMode, with a record.
func (g *Guest) ChangeMode(ctx context.Context, as client.FileAccess, path string, perm fs.FileMode) (info client.FileInfo, err error) {
	s, err := g.beginOnFiles(ctx, "chmod", as, path)
	if err == nil {
		s.note("to %o", perm)
		info, err = s.ChangeMode(ctx, as, path, perm)
		s.finish(err)
	}
	return info, err
}

// RemoveFile is client.Conn.RemoveFile, with a record.
func (g *Guest) RemoveFile(ctx context.Context, as client.FileAccess, path string) error {
	s, err := g.beginOnFiles(ctx, "remove", as, path)
	if err == nil {
		err = s.RemoveFile(ctx, as, path)
		s.finish(err)
	}
	return err
}
