package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/host/confine"
)

// A source is one of the things that the caller asked to push.
type source struct {
	real  string // absolute, and free of links
	name  string // in the guest; "." for the contents of a folder
	isDir bool

	// rsync finds the source's files in the folder base, and puts them in the
	// guest's folder under.
	base, under string
}

// An item is a file, folder or link that a push offers.
type item struct {
	entry
	source   *source
	host     string // its absolute path
	identity [2]uint64
	// direct says that rsync can read it where it is, by the right name. If not,
	// rsync gets a copy.
	direct bool
	// gone marks a file that has left the host since the walk.
	gone atomic.Bool
	// hashed is a file's line in the manifest, once it has been read.
	hashed File
	// unsettled marks a file of which the guest may have got another version than that.
	unsettled bool
}

// isUntouched reports whether the file, as it is now, is as the walk found it.
func (it *item) isUntouched(now entry) bool {
	return !it.gone.Load() && it.sameContent(now) && it.changed.Equal(now.changed)
}

// Outgoing is a regular file that a push sends.
type Outgoing struct {
	Path   string // in the guest's folder
	Source string // on the host: absolute, and free of links
	// Sent marks a file that changed while it was being sent, and is being shown
	// for the second time.
	Sent bool

	item *item
}

// Open returns the file's contents. One that has vanished is empty, and is not sent.
func (o Outgoing) Open() (io.ReadCloser, error) {
	f, err := o.item.open()
	if errors.Is(err, errGone) {
		return io.NopCloser(strings.NewReader("")), nil
	} else if err != nil {
		return nil, err
	}
	return f, nil
}

var (
	errGone     = errors.New("vanished during the push")
	errReplaced = advice.Wrap(errors.New("was replaced during the push"), "Push again, or exclude files that are still being written.")
)

// isAbsent reports whether err says that a file, or a folder above it, is not there.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// open opens the very file that the walk found.
func (it *item) open() (*os.File, error) {
	f, err := os.OpenFile(it.host, openToRead, 0)
	switch {
	case isAbsent(err):
		it.gone.Store(true)
		return nil, fmt.Errorf("%s %w", it.host, errGone)
	case errors.Is(err, syscall.ELOOP):
		return nil, fmt.Errorf("%s %w", it.host, errReplaced)
	case err != nil:
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && identityOf(info) != it.identity {
		err = fmt.Errorf("%s %w", it.host, errReplaced)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// read hands use the file, unless it has vanished.
func (it *item) read(use func(*os.File) error) error {
	f, err := it.open()
	if errors.Is(err, errGone) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}

func (it *item) hash(ctx context.Context) error {
	return it.read(func(f *os.File) error {
		size, sum, err := digest(ctx, f, nil)
		if err == nil {
			it.hashed = File{it.path, size, sum}
		}
		return err
	})
}

func identityOf(info fs.FileInfo) [2]uint64 { return [2]uint64{statOf(info).Dev, statOf(info).Ino} }

// newSource follows a link that is named outright, which in the guest would
// lead nowhere.
func newSource(given, as string, account confine.Account) (*source, error) {
	info, err := os.Stat(given)
	if err != nil {
		return nil, fmt.Errorf("cannot push %q: %w", given, cmp.Or(errors.Unwrap(err), err))
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot push %q: it is a %s", given, IsSpecial)
	}
	src := &source{name: filepath.Base(given), isDir: info.IsDir(), under: "."}
	if strings.HasSuffix(given, "/") || src.name == ".." {
		src.name = "."
	}
	src.name = cmp.Or(as, src.name)
	if src.real, err = realPath(given); err != nil {
		return nil, err
	}
	src.base = filepath.Dir(src.real)
	if src.isDir && !src.fitsParent(account) {
		src.base, src.under = src.real, src.name
	}
	return src, nil
}

// fitsParent reports whether rsync can find the source in its parent, under the
// name that it is to have.
func (src *source) fitsParent(account confine.Account) bool {
	parent, err := os.Stat(filepath.Dir(src.real))
	return err == nil && src.name == filepath.Base(src.real) && mayRead(account, parent)
}

// mayRead reports whether account may read a file, or pass through a folder.
func mayRead(account confine.Account, info fs.FileInfo) bool {
	if account.UID == os.Geteuid() {
		return true // or else this process cannot either, and will say so
	}
	bit := fs.FileMode(0o4)
	if info.IsDir() {
		bit = 0o1
	}
	if st := statOf(info); int(st.Uid) == account.UID {
		bit <<= 6
	} else if int(st.Gid) == account.GID {
		bit <<= 3
	}
	return info.Mode()&bit != 0
}

// walk returns what the source holds, a folder before its contents. What vanishes
// under it is taken never to have been there.
func (src *source) walk(ctx context.Context, s *push) ([]*item, error) {
	var items []*item
	open := map[string]bool{filepath.Dir(src.real): src.base == src.real || src.fitsParent(s.account)}
	err := filepath.WalkDir(src.real, func(host string, d fs.DirEntry, err error) error {
		if isAbsent(err) && host != src.real {
			return nil
		}
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		name := path.Join(src.name, strings.TrimPrefix(host, src.real))
		if name != "." && (s.excluded.Match(name, d.IsDir()) || s.omit != nil && s.omit(name, d.IsDir())) {
			if d.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		info, err := d.Info()
		if isAbsent(err) {
			return nil
		} else if err != nil {
			return err
		}
		it := &item{entry: describe(name, info), source: src, host: host, identity: identityOf(info)}
		it.direct = open[filepath.Dir(host)] && (it.kind == link || mayRead(s.account, info))
		switch it.kind {
		case folder:
			open[host] = it.direct
		case link:
			if it.target, err = os.Readlink(host); isAbsent(err) {
				return nil
			}
		}
		if name != "." {
			items = append(items, it)
		}
		return err
	})
	return items, err
}
