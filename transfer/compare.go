package transfer

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
)

// compare decides what the guest lacks. Lying does not help it: whatever it
// claims to lack is screened before it is sent.
func (p *push) compare(ctx context.Context) error {
	tops := p.tops()
	if len(tops) == 0 {
		return nil
	}
	alike, err := p.survey(ctx, tops)
	if err != nil {
		return err
	}
	if p.aside.expected {
		if p.history, err = p.readHistory(ctx, tops); err != nil {
			return err
		}
	}
	if err := p.verify(ctx, alike); err != nil {
		return err
	}
	for _, it := range p.items {
		_, has := alike[it]
		if !has {
			p.changed = append(p.changed, it)
		}
		if it.kind == regular && has {
			p.result.Unchanged++
		} else if it.kind == regular {
			p.files = append(p.files, it)
		}
	}
	return nil
}

// tops returns the names in the guest's folder that cover the push.
func (p *push) tops() []string {
	var tops []string
	for _, it := range p.items {
		if depth(it.path) == 1 {
			tops = append(tops, it.path)
		}
	}
	if len(tops) > topsAtOnce || p.isPushedFolder(".") {
		return []string{"."}
	}
	return tops
}

// isPushedFolder reports whether the sources say what the guest's folder name is to hold.
func (p *push) isPushedFolder(name string) bool {
	if name == "." {
		return slices.ContainsFunc(p.sources, func(src *source) bool { return src.name == "." })
	}
	return p.byPath[name] != nil && p.byPath[name].kind == folder
}

// survey lists the guest's side, and notes what is extra or in the way. It
// returns the guest's entries for the items that look the same there.
func (p *push) survey(ctx context.Context, tops []string) (map[*item]entry, error) {
	alike := map[*item]entry{}
	var extra []string
	room := budgetFor(len(p.items))
	err := p.list(ctx, search{dir: p.Dir, tops: tops}, func(e entry) error {
		switch it := p.byPath[e.path]; {
		case it == nil:
			if p.isExtra(e) {
				extra = append(extra, e.path)
				p.aside.expected = p.aside.expected || p.Exact
			}
			return room.spend(e.path)
		case (it.kind == folder) != (e.kind == folder):
			p.inTheWay = append(p.inTheWay, e.path)
		case it.kind == e.kind && it.perm == e.perm && it.target == e.target && (e.kind != regular || e.sameContent(it.entry)):
			alike[it] = e
		}
		p.aside.expected = true
		return room.spend(e.path)
	})
	switch {
	case errors.Is(err, errEnough) && p.Exact:
		return nil, advice.Wrap(fmt.Errorf("%w: %s holds too many files to be made exact", ErrLimit, p.Dir),
			"Nothing was sent. Delete what the guest no longer needs there.")
	case err != nil && !errors.Is(err, errEnough) && errcode.ExitStatus(err) == 0:
		// find fails if a top is missing, and a partial listing only means that more is offered.
		return nil, err
	}
	slices.Sort(extra)
	if extra = slices.Compact(extra); p.Exact {
		p.result.Removed, p.inTheWay = extra, append(p.inTheWay, extra...)
	} else {
		p.result.Extra = extra
	}
	return alike, nil
}

// isExtra judges something of the guest's that the sources lack. What lies in an
// extra folder is not counted again.
func (p *push) isExtra(e entry) bool {
	whole := path.Join(p.Dir, e.path)
	return e.path != "." && p.isPushedFolder(path.Dir(e.path)) && !p.excluded.Match(e.path, e.kind == folder) &&
		path.Base(e.path) != partialDir && whole != p.aside.parent && whole != historyPath(p.Dir)
}

// verify takes out of alike the files whose contents differ. It reads a file only
// on a side where it may have changed since the history's entry for it.
func (p *push) verify(ctx context.Context, alike map[*item]entry) error {
	var (
		doubtful []*item
		unknown  []string // those of them that the guest must read
		size     int64
	)
	for _, it := range p.items {
		theirs, ok := alike[it]
		last, known := p.history.entries[it.path]
		if !ok || it.kind == folder {
			continue
		}
		if it.kind == link {
			if last.sum != linkSum(it.target) {
				p.verified = append(p.verified, it)
			}
			continue
		}
		guestChanged := p.Exact || !known || theirs.changed.After(last.written)
		if guestChanged {
			unknown, size = append(unknown, it.path), size+it.size
		}
		if guestChanged || it.changed.UnixNano() != last.hostChanged {
			doubtful = append(doubtful, it)
		}
	}
	sums, err := p.guestDigests(ctx, p.Dir, unknown, size)
	if err != nil {
		return err
	}
	if err := inParallel(ctx, len(doubtful), func(ctx context.Context, i int) error { return doubtful[i].hash(ctx) }); err != nil {
		return err
	}
	asked := map[string]bool{}
	for _, name := range unknown {
		asked[name] = true
	}
	for _, it := range doubtful {
		theirs := sums[it.path]
		if !asked[it.path] {
			theirs = p.history.entries[it.path].sum
		}
		if theirs != "" && theirs == it.hashed.SHA256 {
			p.verified = append(p.verified, it)
		} else {
			delete(alike, it)
			it.hashed = File{}
		}
	}
	return nil
}
