package source

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/paths"
)

// Snapshot copies the tree into the folder dest, and lists it. With an empty
// dest it only lists.
func (t Tree) Snapshot(ctx context.Context, dest string) (Manifest, error) {
	return gather(ctx, dest, func(visit visitor) error {
		if t.Worktree {
			return t.repo.walkWorktree(ctx, visit)
		}
		return t.repo.walkCommit(ctx, t.Commit, visit)
	})
}

// Restore is Snapshot for a tar of an earlier one.
func Restore(ctx context.Context, archive io.Reader, dest string) (Manifest, error) {
	return gather(ctx, dest, func(visit visitor) error {
		for members := tar.NewReader(archive); ; {
			header, err := members.Next()
			switch {
			case err == io.EOF:
				return nil
			case err != nil:
			case header.Typeflag == tar.TypeSymlink:
				err = visit(header.Name, Link, strings.NewReader(header.Linkname))
			case header.Typeflag == tar.TypeReg:
				err = visit(header.Name, kindOf(fs.FileMode(header.Mode)), members)
			}
			if err != nil {
				return err
			}
		}
	})
}

// Dirty reports whether files, a snapshot of the tree, differ from its commit.
func (t Tree) Dirty(ctx context.Context, files Manifest) (bool, error) {
	if !t.Worktree || t.Commit == "" {
		return t.Worktree, nil
	}
	committed, err := Tree{Commit: t.Commit, repo: t.repo}.Snapshot(ctx, "")
	return committed.Digest() != files.Digest(), err
}

// ErrNoInput means that a pattern matches nothing.
var ErrNoInput = errors.New("no such input")

// Inputs is Snapshot for the files of dir that a pattern names from folder on, whether
// git ignores them or not. They replace any that dest has. Links are followed here:
// the user named them, and data often lies on another disk.
func Inputs(ctx context.Context, dir, folder, pattern, dest string) (Manifest, error) {
	files := os.DirFS(dir)
	found, _ := doublestar.Glob(files, path.Join(literal(folder), plain(pattern))) // the spec has checked it
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: nothing in %s matches %q", ErrNoInput, path.Join(dir, folder), pattern)
	}
	return gather(ctx, dest, func(visit visitor) error {
		for _, top := range found {
			if err := walkThroughLinks(files, top, visit); err != nil {
				return fmt.Errorf("input %q: %w", pattern, err)
			}
		}
		return nil
	})
}

// walkThroughLinks visits the regular files under top. A loop of links ends in
// the kernel's error.
func walkThroughLinks(files fs.FS, top string, visit visitor) error {
	return fs.WalkDir(files, top, func(name string, entry fs.DirEntry, err error) error {
		info, errStat := fs.Stat(files, name)
		switch err = cmp.Or(err, errStat); {
		case err != nil:
			return err
		case info.IsDir() && !entry.IsDir():
			return walkThroughLinks(files, name, visit)
		case info.Mode().IsRegular():
			return visitFile(files, name, info.Mode(), visit)
		}
		return nil
	})
}

func gather(ctx context.Context, dest string, walk func(visitor) error) (Manifest, error) {
	var root *os.Root
	if dest != "" {
		err := os.MkdirAll(dest, 0o755)
		if err == nil {
			root, err = os.OpenRoot(dest)
		}
		if err != nil {
			return nil, err
		}
		defer root.Close()
	}
	var files Manifest
	err := walk(func(name string, kind Kind, contents io.Reader) error {
		parts := strings.Split(name, "/")
		if ctx.Err() != nil || parts[0] == paths.BenchEvidence || slices.Contains(parts, ".git") {
			return ctx.Err()
		}
		digest := sha256.New()
		size, err := store(root, name, kind, io.TeeReader(contents, digest))
		if err != nil {
			return fmt.Errorf("copy %s: %w", name, err)
		}
		files = append(files, File{name, kind, bytesize.Size(size), hex.EncodeToString(digest.Sum(nil))})
		return nil
	})
	return files.With(nil), err
}

func store(root *os.Root, name string, kind Kind, contents io.Reader) (int64, error) {
	if root == nil {
		return io.Copy(io.Discard, contents)
	}
	if err := errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.RemoveAll(name)); err != nil {
		return 0, err
	}
	if kind == Link {
		target, err := io.ReadAll(io.LimitReader(contents, 1<<16))
		return int64(len(target)), errors.Join(err, root.Symlink(string(target), name))
	}
	perm := fs.FileMode(0o644)
	if kind == Executable {
		perm = 0o755
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return 0, err
	}
	size, err := io.Copy(f, contents)
	return size, errors.Join(err, f.Close())
}
