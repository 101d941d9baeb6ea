package source

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/paths"
)

// A Cache is a private folder of layers as registries store them. The empty one keeps nothing.
type Cache string

// keepUnused is how long a layer stays after its last use.
const keepUnused = 30 * 24 * time.Hour

// tidy also removes what a killed import was fetching.
func (c Cache) tidy() {
	entries, _ := os.ReadDir(string(c))
	for _, entry := range entries {
		limit := keepUnused
		if strings.HasSuffix(entry.Name(), paths.PartialSuffix) {
			limit = 10 * silence
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > limit {
			os.Remove(filepath.Join(string(c), entry.Name()))
		}
	}
}

// through hands use the layer as it is stored, and keeps it if use succeeds. With mend, a
// kept one that has been damaged is fetched again, and use is called a second time.
func (c Cache) through(ctx context.Context, l *layer, mend bool, use func(io.Reader) error) error {
	path := filepath.Join(string(c), l.digest.Hex)
	if c != "" {
		if kept, err := os.Open(path); err == nil {
			defer kept.Close()
			_ = os.Chtimes(path, time.Time{}, time.Now())
			if err := use(kept); !mend || errcode.Of(err) != errcode.Invalid {
				return err
			}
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
	file, err := c.create()
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := cmp.Or(use(io.TeeReader(stored, file)), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (c Cache) create() (*os.File, error) {
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return nil, err
	}
	return os.CreateTemp(string(c), "*"+paths.PartialSuffix)
}

// TempFile returns a file that has no name, so that no kill can leave it behind.
func (c Cache) TempFile() (*os.File, error) {
	file, err := c.create()
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
