package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock/paddock/internal/advice"
)

// Tree is a ref or a worktree.
type Tree struct {
	Name     string `json:"name"` // the ref, or the folder's name
	Commit   string `json:"commit"`
	Worktree bool   `json:"worktree,omitempty"`

	repo Repo
}

// Resolve finds what a user means by REF|WORKTREE. A ref wins over a folder of
// the same name, which ./NAME selects.
func (r Repo) Resolve(ctx context.Context, arg string) (Tree, error) {
	if commit, err := r.commit(ctx, arg); err == nil {
		return Tree{Name: arg, Commit: commit, repo: r}, nil
	}
	if info, err := os.Stat(arg); err != nil || !info.IsDir() {
		return Tree{}, advice.Wrap(fmt.Errorf("%q is neither a commit of this repository nor a folder", arg),
			"Name a branch, a tag, a commit or a worktree; `.` is this worktree, with its uncommitted changes.")
	}
	worktree, err := Find(ctx, arg)
	if err != nil {
		return Tree{}, err
	}
	commit, _ := worktree.commit(ctx, "HEAD") // a new repository has none
	return Tree{filepath.Base(string(worktree)), commit, true, worktree}, nil
}

// A visitor receives a file's contents, or a link's target.
type visitor func(name string, kind Kind, contents io.Reader) error

func (v visitor) under(dir string) visitor {
	return func(name string, kind Kind, contents io.Reader) error { return v(dir+"/"+name, kind, contents) }
}

// walkCommit is not `git archive`, which lets attributes drop and rewrite files.
func (r Repo) walkCommit(ctx context.Context, commit string, visit visitor) error {
	entries, err := r.list(ctx, "ls-tree", "-rz", "--full-tree", commit)
	if err != nil {
		return fmt.Errorf("list %s in %s: %w", commit, r, err)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cat := r.git(ctx, "cat-file", "--batch")
	ask, errIn := cat.StdinPipe()
	out, errOut := cat.StdoutPipe()
	if err := errors.Join(errIn, errOut, cat.Start()); err != nil {
		return err
	}
	defer func() { cancel(); cat.Wait() }()

	names := make([]string, len(entries))
	for i, entry := range entries {
		_, names[i], _ = strings.Cut(entry, "\t")
	}
	answers, own := bufio.NewReader(out), r.withLFS(ctx, commit, names, visit)
	for _, entry := range entries {
		var mode, objectType, id string
		var size int64
		header, name, _ := strings.Cut(entry, "\t")
		fmt.Sscan(header, &mode, &objectType, &id)
		if objectType == "commit" {
			err = r.walkSubmodule(ctx, name, id, visit)
		} else {
			fmt.Fprintln(ask, id)
			if _, err := fmt.Fscanln(answers, &id, &objectType, &size); err != nil {
				return errors.Join(ctx.Err(), fmt.Errorf("git cannot read %s of commit %.12s", name, commit))
			}
			contents := io.LimitReader(answers, size)
			err = own(name, map[string]Kind{"100755": Executable, "120000": Link}[mode], contents)
			if err == nil {
				io.Copy(io.Discard, contents)
				_, err = answers.Discard(1) // fails if git stopped short
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r Repo) walkWorktree(ctx context.Context, visit visitor) error {
	names, err := r.list(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return fmt.Errorf("list %s: %w", r, err)
	}
	root, err := os.OpenRoot(string(r))
	if err != nil {
		return err
	}
	defer root.Close()
	slices.Sort(names)
	names = slices.Compact(names)
	links, own := map[string]bool{}, r.withLFS(ctx, "", names, visit)
	for _, name := range names {
		// A trailing slash marks a repository that merely lies inside this one.
		// Below a link, the index names files of a folder that the link replaced.
		if strings.HasSuffix(name, "/") || below(name, func(dir string) bool { return links[dir] }) {
			continue
		}
		info, err := root.Lstat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
			continue // deleted, but still in the index
		case err != nil:
		case info.IsDir():
			if sub, ok := r.submodule(name); ok {
				err = sub.walkWorktree(ctx, visit.under(name))
			} else if id := r.gitlink(ctx, name); id != "" { // as in a linked worktree
				err = r.walkSubmodule(ctx, name, id, visit)
			}
		case info.Mode()&fs.ModeSymlink != 0:
			links[name] = true
			var target string
			if target, err = root.Readlink(name); err == nil {
				err = visit(name, Link, strings.NewReader(target))
			}
		case info.Mode().IsRegular():
			err = visitFile(root.FS(), name, info.Mode(), own)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func visitFile(dir fs.FS, name string, mode fs.FileMode, visit visitor) error {
	f, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	return visit(name, kindOf(mode), f)
}

func kindOf(mode fs.FileMode) Kind {
	if mode&0o100 != 0 {
		return Executable
	}
	return Plain
}

// below reports whether name, or a folder above it, satisfies is.
func below(name string, is func(string) bool) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if is(name) {
			return true
		}
	}
	return false
}
