package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const persistDir = workDir + "/.persist"

// persist binds a folder on /work over each of dirs.
func persist(ctx context.Context, dirs []string) error {
	var failures []error
	for _, dir := range outermost(dirs) {
		if err := persistOne(ctx, dir); err != nil {
			failures = append(failures, fmt.Errorf("persist %s: %w", dir, err))
		}
	}
	return errors.Join(failures...)
}

// outermost drops the folders that lie inside others, and so are kept already.
func outermost(dirs []string) []string {
	var kept []string
	for _, dir := range dirs {
		kept = append(kept, filepath.Clean(dir))
	}
	slices.Sort(kept)
	kept = slices.Compact(kept)
	return slices.DeleteFunc(slices.Clone(kept), func(dir string) bool {
		return slices.ContainsFunc(kept, func(outer string) bool { return strings.HasPrefix(dir, outer+"/") })
	})
}

func persistOne(ctx context.Context, dir string) error {
	// Use one flat name for each folder. If they were nested, the store of
	// /home/agent would look like a finished copy of /home.
	store := filepath.Join(persistDir, url.PathEscape(dir[1:]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	stored, err := os.Stat(store)
	if errors.Is(err, os.ErrNotExist) {
		err = firstCopy(ctx, dir, store)
	}
	if err != nil {
		return err
	}
	if current, err := os.Stat(dir); err == nil && os.SameFile(current, stored) {
		return nil
	}
	return unix.Mount(store, dir, "", unix.MS_BIND, "")
}

// firstCopy starts the store off with what the image has in dir. The store gets
// its name only once it is whole and on the disk.
func firstCopy(ctx context.Context, dir, store string) error {
	partial := filepath.Join(persistDir, "%partial") // no escaped name starts so
	if err := errors.Join(os.MkdirAll(persistDir, 0o700), os.RemoveAll(partial)); err != nil {
		return err
	}
	if output, err := exec.CommandContext(ctx, tool("/bin/cp"), "--archive", "--one-file-system", dir+"/.", partial).CombinedOutput(); err != nil {
		return fmt.Errorf("copy its contents: %w: %.300s", err, bytes.TrimSpace(output))
	}
	if err := withOpen(partial, 0, unix.Syncfs); err != nil {
		return err
	}
	return os.Rename(partial, store)
}
