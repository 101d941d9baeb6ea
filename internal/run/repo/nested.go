package repo

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/paddock/paddock/internal/errcode"
)

// collectInner fetches the submodules, other repositories and worktrees of f. One goes
// into a repository of its own only if the host, by its own account, has that.
func (p *pull) collectInner(ctx context.Context, f *find) error {
	var known map[string]bool
	if len(f.nested) > 0 && !f.isStray {
		var err error
		if known, err = f.into.nestedPaths(ctx); err != nil {
			return err
		}
	}
	var candidates []*find
	for _, n := range f.nested {
		from := p.guest.checkout(path.Join(f.from.dir, n.path))
		candidates = append(candidates, &find{path: path.Join(f.path, n.path), kind: n.kind, from: from, isStray: !known[n.path]})
	}
	for _, dir := range f.worktrees {
		if !path.IsAbs(dir) {
			return fmt.Errorf("cannot find the guest's worktree %q", shown(dir))
		}
		candidates = append(candidates, &find{path: dir, kind: overlaid, from: p.guest.checkout(dir), isStray: true})
	}
	for _, inner := range candidates {
		if p.visited[inner.from.dir] {
			continue
		}
		if !inner.isStray {
			var err error
			if inner.into, err = openRepository(ctx, p.top, inner.path); errors.Is(err, ErrOutsideGit) {
				inner.isStray = true
			} else if err != nil {
				return err
			}
		}
		if inner.isStray {
			inner.into = f.into
		}
		if err := p.collect(ctx, inner); err != nil {
			return err
		}
		if inner.survey != nil {
			f.inner = append(f.inner, inner)
		}
	}
	return p.collectModules(ctx, f)
}

// collectModules fetches the refs of submodules that are no longer checked out.
func (p *pull) collectModules(ctx context.Context, f *find) error {
	for _, dir := range f.modules {
		if p.gitDirs[dir] {
			continue
		}
		if err := p.visit(dir); err != nil {
			return err
		}
		module := &find{
			from: f.from.with("GIT_DIR=" + dir), survey: &survey{gitDir: dir, common: dir, refs: map[string]string{}},
			path: strings.TrimPrefix(dir, p.folder+"/"), kind: overlaid, into: f.into, isStray: true,
		}
		out, err := module.from.git(ctx, "", "show-ref", "--head")
		if errcode.ExitStatus(err) == 1 {
			continue // it has none
		}
		if module.readRefs(out); err == nil {
			err = module.checkIDs()
		}
		if err == nil {
			err = p.fetch(ctx, module)
		}
		if err != nil {
			return fmt.Errorf("bring back %s: %w", shown(dir), err)
		}
		p.gitDirs[dir], f.inner = true, append(f.inner, module)
	}
	return nil
}

func (p *pull) visit(dir string) error {
	if p.visited[dir] = true; len(p.visited) > maxRepos {
		return errcode.Limit.Errorf("the guest's checkout holds more than %d repositories", maxRepos)
	}
	return nil
}

// nestedPaths returns where a push looks for repositories inside this one. Unlike a
// survey it reads no file's contents, and so runs no filter.
func (r *repository) nestedPaths(ctx context.Context) (map[string]bool, error) {
	out, err := r.git(ctx, "", "ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard")
	paths := map[string]bool{}
	for _, line := range records(out) {
		if name, ok := strings.CutPrefix(line, "? "); ok && strings.HasSuffix(name, "/") {
			paths[strings.TrimSuffix(name, "/")] = true
		} else if _, name, _ := strings.Cut(line, "\t"); !ok && strings.HasPrefix(line[2:], gitlink) {
			paths[name] = true
		}
	}
	return paths, err
}
