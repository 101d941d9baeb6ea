package source

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock/paddock/internal/advice"
)

// submodule returns the repository at path, if one is checked out there.
func (r Repo) submodule(path string) (Repo, bool) {
	dir := filepath.Join(string(r), path)
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	real, _ := filepath.EvalSymlinks(dir)
	return Repo(dir), err == nil && real == dir
}

// gitlink returns the commit that the index has for a submodule, or "".
func (r Repo) gitlink(ctx context.Context, path string) string {
	entry, _ := r.line(ctx, "--literal-pathspecs", "ls-files", "--stage", "--", path)
	if fields := strings.Fields(entry); len(fields) > 1 && fields[0] == "160000" {
		return fields[1]
	}
	return ""
}

// walkSubmodule takes the commit from whichever of the project's worktrees has fetched it.
// A submodule that none has ever checked out is empty, as its owner sees it.
func (r Repo) walkSubmodule(ctx context.Context, path, commit string, visit visitor) error {
	var checkouts []Repo
	main, _ := r.Main(ctx)
	for _, top := range []Repo{r, main} {
		if sub, ok := top.submodule(path); ok {
			checkouts = append(checkouts, sub)
		}
	}
	known := len(checkouts) > 0
	for _, sub := range append(checkouts, r.modules(ctx)...) {
		known = known || strings.HasSuffix(string(sub), "/modules/"+path)
		if _, err := sub.commit(ctx, commit); err == nil {
			return sub.walkCommit(ctx, commit, visit.under(path))
		}
	}
	if !known {
		return ctx.Err()
	}
	return advice.Wrap(fmt.Errorf("the submodule %s lacks the commit %.12s", path, commit), "Fetch it: `git submodule update --init && git submodule foreach git fetch`.")
}

// modules lists the repositories that git keeps for submodules.
func (r Repo) modules(ctx context.Context) (all []Repo) {
	common, err := r.common(ctx)
	if err != nil {
		return nil
	}
	tops, _ := fs.Glob(os.DirFS(common), "worktrees/*/modules")
	for _, top := range append(tops, "modules") {
		filepath.WalkDir(filepath.Join(common, top), func(dir string, entry fs.DirEntry, err error) error {
			if _, missing := os.Stat(filepath.Join(dir, "HEAD")); err != nil || !entry.IsDir() || missing != nil {
				return nil
			}
			all = append(all, Repo(dir))
			return fs.SkipDir
		})
	}
	return all
}
