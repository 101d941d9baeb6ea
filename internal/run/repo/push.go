package repo

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/exclude"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/secrets"
)

// PushOptions say what to push.
type PushOptions struct {
	// Dir is any folder of the checkout.
	Dir string
	// Exclude holds rsync's patterns. What is uncommitted and matches stays behind.
	Exclude []string
	// Screen is shown the credentials in the files that are about to be sent, if
	// there are any. If it fails, nothing is sent.
	Screen func(found []secrets.Finding) error
}

// Pushed is what a push did. Its text is printable, but for Dir and Files.
type Pushed struct {
	Dir    string // in the guest
	Branch string // empty if HEAD is detached
	Commit string // empty before the first commit
	// Files are those that were new to the guest. After a failure, it may have got them.
	Files  []File
	Nested []string // the submodules and other repositories that went too
	Kept   []Saved  // the guest's own work that the push replaced
	Notes  []string
}

type push struct {
	PushOptions
	guest    Guest
	top      checkout
	excluded exclude.Patterns
	parcels  []*parcel // a repository before those inside it
	owner    string    // in the guest
	result   Pushed
}

// A parcel is one repository on its way to the guest.
type parcel struct {
	*repository
	here *survey
	snap snapshot
	seal string

	to checkout
	// there is nil if the guest has no repository yet. If it has files, bare is set.
	there    *survey
	bare     bool
	previous snapshot // the last push, if the host still knows it

	paths []string // of snap's files
	lfs   []string // the LFS objects to send
}

// Push makes the guest's copy of a checkout the same as the host's, but for ignored
// files. Work in the guest that the host lacks is first put on a branch there.
func Push(ctx context.Context, guest Guest, opts PushOptions) (_ Pushed, err error) {
	p := &push{PushOptions: opts, guest: guest}
	if p.excluded, err = exclude.Compile(opts.Exclude); err != nil {
		return Pushed{}, errcode.Invalid.Wrap(err)
	}
	if p.top, err = findTop(ctx, opts.Dir); err != nil {
		return Pushed{}, err
	}
	if p.result.Dir, err = guest.folderFor(p.top.dir); err != nil {
		return Pushed{}, err
	}
	if err := p.gather(ctx, "."); err != nil {
		return Pushed{}, err
	}
	p.result.Branch, p.result.Commit = printable.Line(p.parcels[0].here.branch), p.parcels[0].snap.head

	var found findings
	for _, parcel := range p.parcels {
		if err := parcel.lookAtGuest(ctx); err != nil {
			return Pushed{}, err
		}
		if err := p.scan(ctx, parcel, &found); err != nil {
			return Pushed{}, err
		}
	}
	p.owner, err = p.prepareGuest(ctx)
	if err == nil && len(found.list) > 0 {
		err = opts.Screen(found.list)
	}
	if err != nil {
		return Pushed{}, err
	}
	for _, parcel := range p.parcels {
		if err := p.deliver(ctx, parcel); err != nil {
			return p.result, err
		}
	}
	return p.result, nil
}

// gather takes a snapshot of the repository at name, and of those inside it.
func (p *push) gather(ctx context.Context, name string) error {
	if len(p.parcels) == maxRepos {
		return errcode.Limit.Errorf("the checkout holds more than %d repositories", maxRepos)
	}
	r, err := openRepository(ctx, p.top, name)
	if err != nil {
		return err
	}
	it := &parcel{repository: r, to: p.guest.checkout(path.Join(p.result.Dir, name))}
	if it.here, err = r.survey(ctx); err != nil {
		return err
	}
	if r.partial && it.here.head != "" {
		if err := r.checkWhole(ctx, it.here.head); err != nil {
			return err
		}
		// Git in the guest could not fetch what the older commits lack.
		it.here.shallow = []string{it.here.head}
		p.note("%s is a partial clone, so the guest has its last commit and no earlier ones.", printable.Line(r.dir))
	}
	isExcluded := func(file string, isDir bool) bool {
		for file = p.nameOf(it, file); file != "." && len(p.excluded) > 0; file, isDir = path.Dir(file), true {
			if p.excluded.Match(file, isDir) {
				return true
			}
		}
		return false
	}
	it.here.changes = slices.DeleteFunc(it.here.changes, func(c change) bool { return isExcluded(c.path, false) })
	// Git would never add these either.
	it.here.hollow = nil
	if it.snap, err = r.snapshot(ctx, it.here, r.noObject()); err != nil {
		return err
	}
	if it.snap, _, err = r.fill(ctx, it.snap); err != nil {
		return err
	}
	if it.seal, err = r.seal(ctx, it.snap); err != nil {
		return err
	}
	if it.here.unfinished {
		p.note("%s is in the middle of a merge or rebase. The guest has its files, but cannot continue it.", printable.Line(r.dir))
	}
	p.parcels = append(p.parcels, it)
	for _, inner := range it.here.nested {
		if isExcluded(inner.path, true) {
			continue
		}
		p.result.Nested = append(p.result.Nested, printable.Line(path.Join(name, inner.path)))
		if err := p.gather(ctx, path.Join(name, inner.path)); err != nil {
			return err
		}
	}
	return nil
}

// checkWhole refuses a partial clone that has not fetched all the files of commit.
func (r *repository) checkWhole(ctx context.Context, commit string) error {
	missing, err := r.git(ctx, "", "rev-list", "--objects", "--quiet", "--missing=print", "--no-walk", commit)
	if err == nil && missing != "" {
		return advice.Wrap(fmt.Errorf("the partial clone %s lacks some files of its last commit", printable.Line(r.dir)),
			"Fetch them with `git sparse-checkout disable`, or push a full clone.")
	}
	return err
}

// nameOf returns a file's path as any push names it: from the guest's In.
func (p *push) nameOf(it *parcel, file string) string {
	return path.Join(path.Base(p.result.Dir), it.path, file)
}

func (p *push) note(format string, args ...any) {
	p.result.Notes = append(p.result.Notes, fmt.Sprintf(format, args...))
}

func (it *parcel) lookAtGuest(ctx context.Context) (err error) {
	it.there, err = it.to.survey(ctx)
	if status := errcode.ExitStatus(err); status == noFolder || status == noRepository {
		it.bare = status == noRepository
		return nil
	} else if err != nil {
		return advice.Wrap(err, "Mend %s in the guest, or move it away.", printable.Line(it.to.dir))
	}
	it.previous, err = it.unseal(ctx, it.there.refs[pushedRef])
	return err
}

// prepareGuest returns the user who is to own the checkout. It also lets root run
// git there, which the guest's server has seen to unless it is an old one.
func (p *push) prepareGuest(ctx context.Context) (owner string, err error) {
	const noLFS = 3
	const script = `command -v git >/dev/null || { echo 'it is not installed' >&2; exit 127; }
		[ "$4" = false ] || { command -v git-lfs && git config --system filter.lfs.process; } >/dev/null || exit 3
		shared() { while read -r line; do [ "$line" != 'directory = *' ] || return 0; done; return 1; }
		[ -f "$2" ] && shared <"$2" || printf '\n%s\n' "$3" >>"$2"
		[ ! -e "$5" ] || exec stat -Lc %u "$1" # an imported image's user need have no name
		exec stat -Lc %U "$1"`
	needsLFS := slices.ContainsFunc(p.parcels, func(it *parcel) bool { return len(it.lfs) > 0 })
	out, err := p.parcels[0].to.from("/").output(ctx, "",
		sh(script, p.guest.In, path.Join(p.guest.Etc, "gitconfig"), wire.SharedRepositories, fmt.Sprint(needsLFS), wire.KitFile)...)
	if errcode.ExitStatus(err) == noLFS {
		return "", advice.Wrap(errors.New("the checkout uses Git LFS, which the guest lacks"),
			"Install git-lfs in the guest and run `git lfs install --system` there as root, or add it to the image.")
	}
	if owner = shown(strings.TrimSpace(out)); owner == "UNKNOWN" {
		owner = ""
	}
	return owner, err
}
