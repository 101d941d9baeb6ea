package repo

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/printable"
)

// PullOptions say where the work goes.
type PullOptions struct {
	// Dir is any folder of the checkout on the host.
	Dir string
	// NewBranch moves no branch that exists, and takes the next free name.
	NewBranch bool
	// MaxSize bounds all that is new to the host: DefaultSize if 0.
	MaxSize int64
}

// Branch is one repository's work, on the host. Its text is printable.
type Branch struct {
	Repo string // from the top of the checkout
	// Name and Commit are empty if there is neither a commit nor a file.
	Name, Commit string
	// Diffstat compares the branch with what was last pushed.
	Diffstat                     string
	Files, Insertions, Deletions int
}

// Pulled is what a pull did. Its text is printable.
type Pulled struct {
	Branch
	// Changed says that the guest has done anything since the last push.
	Changed bool
	Nested  []Branch // of the submodules and other repositories of the host's that have changed
	Saved   []Saved  // work that is not on those branches
	// LeftBehind lists ignored files and folders, and LFS objects that nobody has.
	LeftBehind []string
	Notes      []string
	// Received lists the packs and LFS objects.
	Received []File
}

type pull struct {
	PullOptions
	guest  Guest
	top    checkout
	folder string // in the guest
	// visited has the guest's checkouts, and gitDirs their git folders.
	visited, gitDirs map[string]bool
	// packed and unpacked count what has arrived.
	packed, unpacked int64
	unlisted         int // of LeftBehind
	result           Pulled
}

// A find is one of the guest's checkouts, once its objects are on the host.
type find struct {
	from checkout
	*survey
	path string // from the top, or absolute for a worktree elsewhere
	kind nesting
	// into has the objects. If the host has no repository at path, this is a stray,
	// and into is the nearest one that holds it.
	into    *repository
	isStray bool

	snap      snapshot
	committed string   // the tree of snap's commit
	pushed    snapshot // zero if unknown
	inner     []*find
}

// Pull brings the guest's commits and uncommitted files back as a branch. If it
// succeeds, all but what the result lists as left behind is on the host's disk. No
// ref moves until everything has arrived and been checked.
func Pull(ctx context.Context, guest Guest, opts PullOptions) (_ Pulled, err error) {
	opts.MaxSize = cmp.Or(opts.MaxSize, DefaultSize)
	p := &pull{PullOptions: opts, guest: guest, visited: map[string]bool{}, gitDirs: map[string]bool{}}
	if p.top, err = findTop(ctx, opts.Dir); err != nil {
		return Pulled{}, err
	}
	// The guest may be deleted next, so what is written must outlast a crash.
	p.top = p.top.with(settings+" 'core.fsync=all'", "GIT_ALLOC_LIMIT=1g")
	if p.folder, err = guest.folderFor(p.top.dir); err != nil {
		return Pulled{}, err
	}
	r, err := openRepository(ctx, p.top, ".")
	if err != nil {
		return Pulled{}, err
	}
	top := &find{path: ".", from: guest.checkout(p.folder), into: r}
	if err = p.collect(ctx, top); err == nil {
		_, err = p.land(ctx, top)
	}
	if p.unlisted > 0 {
		p.result.LeftBehind = append(p.result.LeftBehind, fmt.Sprintf("and %d more", p.unlisted))
	}
	return p.result, p.explain(err)
}

// explain tells how to get the files if git cannot bring them.
func (p *pull) explain(err error) error {
	if advice.Of(err) != "" || errcode.Of(err) != errcode.Failed {
		return err
	}
	return advice.Wrap(err, "The work is still in the guest, in %s. Mend that and pull again, or copy the files to /work/out and use `paddock pull`.",
		printable.Line(p.folder))
}

// collect fetches the objects of f and of all repositories in it.
func (p *pull) collect(ctx context.Context, f *find) (err error) {
	if err := p.visit(f.from.dir); err != nil {
		return err
	}
	f.survey, err = f.from.survey(ctx)
	switch status := errcode.ExitStatus(err); {
	case status == noFolder && path.IsAbs(f.path):
		p.leave(shown(f.path) + " (a worktree that was moved or deleted)")
		return nil
	case status == noFolder:
		return advice.Wrap(errcode.NotFound.Errorf("the guest has no %s", shown(f.from.dir)),
			"Pull into a checkout of the same name as the one that was pushed. If the agent has moved the folder, move it back.")
	case status == noRepository:
		return fmt.Errorf("%s in the guest is not a git repository: it has no .git", shown(f.from.dir))
	case err != nil:
		return fmt.Errorf("read %s: %w", shown(f.from.dir), err)
	}
	f.sharesRefs, p.gitDirs[f.gitDir] = p.gitDirs[f.common], true
	// Only what the host had before can say what was pushed.
	if f.pushed, err = f.into.unseal(ctx, f.refs[pushedRef]); err != nil {
		return err
	}
	if f.snap, err = f.from.snapshot(ctx, f.survey, f.into.noObject()); err == nil {
		err = p.fetch(ctx, f)
	}
	if err != nil {
		return fmt.Errorf("bring back %s: %w", shown(f.from.dir), err)
	}
	for _, name := range f.ignored {
		p.leave(shown(strings.TrimPrefix(f.path+"/", "./")+name) + " (ignored)")
	}
	if f.unfinished {
		p.note("%s is in the middle of a merge or rebase. Its files came back as they are, with any conflict markers.", shown(f.from.dir))
	}
	return p.collectInner(ctx, f)
}

// others lists what the checkout holds on to beside HEAD. Remotes keep their own branches.
func (s *survey) others() (tips []tip) {
	for _, name := range slices.Sorted(maps.Keys(s.refs)) {
		if !s.sharesRefs && name != pushedRef && !strings.HasPrefix(name, "refs/remotes/") {
			tips = append(tips, tip{s.refs[name], describeRef(name)})
		}
	}
	for _, t := range s.held {
		if !s.sharesRefs || t.what != stashed {
			tips = append(tips, t)
		}
	}
	return tips
}

func (p *pull) leave(what string) {
	if len(p.result.LeftBehind) < maxListed {
		p.result.LeftBehind = append(p.result.LeftBehind, what)
	} else {
		p.unlisted++
	}
}

func (p *pull) note(format string, args ...any) {
	p.result.Notes = append(p.result.Notes, fmt.Sprintf(format, args...))
}
