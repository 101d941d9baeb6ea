package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/paddock/paddock/internal/host/confine"
	"github.com/paddock/paddock/internal/host/operator"
)

// PushOptions say what to push.
type PushOptions struct {
	Options
	// Sources are files and folders on the host. As in rsync, a folder with a
	// trailing slash stands for its contents.
	Sources []string
	// As, if set, is the name that the one source gets in the guest.
	As string
	// Omit, if set, excludes paths as the patterns in Exclude do.
	Omit func(path string, isDir bool) bool
	// Screen, if set, is shown the files that are about to be sent, in a dry run
	// too. If it fails, nothing is sent. It is called again with any that changed
	// while they were being sent.
	Screen func(ctx context.Context, files []Outgoing) error
}

// Push copies files to the guest, with their permissions and times. It sends
// what the guest lacks. Links go as links. What the guest has changed and the push
// replaces is kept in /work/paddock-kept, or in a folder of that name beside a Dir
// that is outside /work.
//
// If it fails part way, the result lists the files that the guest may have got,
// and the next push resumes.
func Push(ctx context.Context, remote Remote, opts PushOptions) (Result, error) {
	// Under sudo, the caller can read their own private files with no copy made.
	account := confine.Unassigned
	if caller := operator.Current(); caller.UID != 0 {
		account = confine.Account{UID: caller.UID, GID: caller.GID}
	}
	s, err := newSession(remote, opts.Options, In, account)
	if err != nil {
		return Result{}, err
	}
	p := &push{session: s, screen: opts.Screen, omit: opts.Omit}
	p.result.Confinement = s.confinement()
	if err := p.gather(ctx, opts.Sources, opts.As); err != nil {
		return Result{}, err
	}
	p.aside = newAside(s.Dir, p.sources)
	if err := p.compare(ctx); err != nil {
		return Result{}, err
	}
	if err := p.screenFiles(ctx, p.files, false); err != nil {
		return Result{}, err
	}
	if !s.DryRun {
		err = p.deliver(ctx)
	}
	if p.result.Traffic = s.traffic.Load(); err != nil && p.result.Traffic == 0 {
		return Result{Kept: p.result.Kept}, err
	}
	for _, it := range p.files {
		p.result.add(cmp.Or(it.hashed, File{Path: it.path, Size: it.size}))
	}
	return p.result, err
}

type push struct {
	*session
	screen func(context.Context, []Outgoing) error
	omit   func(string, bool) bool
	result Result

	sources []*source
	items   []*item // all that the sources hold, a folder before its contents
	byPath  map[string]*item
	changed []*item // those that the guest lacks
	files   []*item // the regular files among those

	history  history
	verified []*item  // those that the guest has, which the history did not vouch for
	inTheWay []string // the guest's paths that must be moved aside before rsync runs
	aside    aside
}

func (p *push) gather(ctx context.Context, sources []string, as string) error {
	switch {
	case len(sources) == 0:
		return errors.New("nothing to push")
	case as != "" && (len(sources) > 1 || !isInside(as) || depth(as) > 1):
		return fmt.Errorf("cannot push as %q: that takes one source, and a name with no slash", as)
	}
	p.byPath = map[string]*item{}
	for _, given := range sources {
		src, err := newSource(given, as, p.account)
		if err != nil {
			return err
		}
		items, err := src.walk(ctx, p)
		if err != nil {
			return err
		}
		p.sources = append(p.sources, src)
		for _, it := range items {
			switch first := p.byPath[it.path]; {
			case it.kind == special:
				p.result.skip(it.path, IsSpecial)
			case first == nil:
				p.byPath[it.path], p.items = it, append(p.items, it)
			case first.identity != it.identity && (first.kind != folder || it.kind != folder):
				return fmt.Errorf("%s and %s would both become %s/%s", first.host, it.host, p.Dir, it.path)
			}
		}
	}
	return nil
}

func (p *push) screenFiles(ctx context.Context, items []*item, sent bool) error {
	if p.screen == nil || len(items) == 0 {
		return nil
	}
	files := make([]Outgoing, len(items))
	for i, it := range items {
		files[i] = Outgoing{Path: it.path, Source: it.host, Sent: sent, item: it}
	}
	return p.screen(ctx, files)
}

// deliver makes all the changes in the guest.
func (p *push) deliver(ctx context.Context) error {
	if p.history.interrupted {
		// The old copies may take up the room that the last attempt lacked.
		if err := p.sortOut(ctx, command{}); err != nil {
			return err
		}
	}
	if len(p.changed)+len(p.inTheWay)+len(p.verified) == 0 {
		return nil
	}
	err := p.send(ctx)
	if err == nil {
		err = p.reviewEdits(ctx)
	}
	if err == nil {
		err = p.settle(ctx)
	}
	if err != nil && p.aside.expected {
		return fmt.Errorf("the push stopped, and anything that it replaced is in %s: %w", p.aside.current(), err)
	}
	return err
}

// dropVanished leaves out the files that are known to have left the host.
func (p *push) dropVanished() {
	isGone := func(it *item) bool { return it.gone.Load() }
	for _, it := range p.files {
		if isGone(it) {
			p.result.skip(it.path, Vanished)
		}
	}
	p.changed, p.files = slices.DeleteFunc(p.changed, isGone), slices.DeleteFunc(p.files, isGone)
}

// reviewEdits notes the files that changed or vanished while rsync ran, and screens
// those that changed again.
func (p *push) reviewEdits(ctx context.Context) error {
	var edited []*item
	for _, it := range p.files {
		info, err := os.Lstat(it.host)
		if err == nil && it.isUntouched(describe(it.path, info)) {
			continue
		}
		it.unsettled, p.result.Unsettled = true, append(p.result.Unsettled, it.path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		it.identity, it.size = identityOf(info), info.Size()
		if err := it.hash(ctx); err != nil {
			return err
		}
		edited = append(edited, it)
	}
	if err := p.screenFiles(ctx, edited, true); err != nil {
		return fmt.Errorf("%s changed during the push, and the guest may have it: %w", edited[0].host, err)
	}
	return nil
}
