// Package source takes snapshots of a ref or a worktree, and never changes the
// checkout. An agent may have written the repository, so only git's plumbing is
// used, which runs no hook or filter, and no link is followed out of the tree.
package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/advice"
)

// Repo is the top folder of a git worktree.
type Repo string

// Find returns the worktree that holds dir.
func Find(ctx context.Context, dir string) (Repo, error) {
	top, err := Repo(dir).line(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return "", advice.Wrap(fmt.Errorf("%s is not in a git worktree: %w", dir, err),
			"Benchmarks are tied to commits: work in a git checkout.")
	}
	return Repo(top), nil
}

// Main returns the checkout that r was added to, which is r itself unless r is
// a linked worktree of a repository that has one.
func (r Repo) Main(ctx context.Context) (Repo, error) {
	common, err := r.common(ctx)
	if filepath.Base(common) != ".git" {
		return r, err
	}
	return Repo(filepath.Dir(common)), err
}

// Prefix returns where r, which may be any folder, lies in its worktree: "." at the top.
func (r Repo) Prefix(ctx context.Context) (string, error) {
	prefix, err := r.line(ctx, "rev-parse", "--show-prefix")
	return path.Clean(prefix), err
}

func (r Repo) common(ctx context.Context) (string, error) {
	return r.line(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
}

func (r Repo) commit(ctx context.Context, ref string) (string, error) {
	return r.line(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", ref+"^{commit}")
}

func (r Repo) git(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", string(r), "-c", "core.fsmonitor=false"}, args...)...)
	// Inside a hook these are set, and would override -C.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return name == "GIT_DIR" || name == "GIT_WORK_TREE" || name == "GIT_INDEX_FILE"
	})
	cmd.Env = append(cmd.Env, "GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1")
	return cmd
}

func (r Repo) line(ctx context.Context, args ...string) (string, error) {
	out, err := r.git(ctx, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		err = errors.New(string(bytes.TrimSpace(exit.Stderr)))
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

// list runs a command that was given -z.
func (r Repo) list(ctx context.Context, args ...string) ([]string, error) {
	out, err := r.line(ctx, args...)
	return strings.FieldsFunc(out, func(c rune) bool { return c == 0 }), err
}
