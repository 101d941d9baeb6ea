package transfer

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/exclude"
)

// A node is something that the guest listed, and what is to become of it.
type node struct {
	entry
	parent   *node
	children map[string]*node
	// asked marks what the caller asked for, unlike the folders on the way there.
	asked bool
	// partial marks a folder of which rsync must not fetch everything.
	partial bool
	// wanted marks what is to be delivered.
	wanted bool
}

func (n *node) name() string { return path.Base(n.path) }

func (n *node) sortedChildren() []*node {
	children := make([]*node, 0, len(n.children))
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		children = append(children, n.children[name])
	}
	return children
}

func (n *node) attach(e entry) *node {
	child := &node{entry: e, parent: n}
	if n.children == nil {
		n.children = map[string]*node{}
	}
	n.children[child.name()] = child
	return child
}

func (n *node) markPartial() {
	for ; n != nil && !n.partial; n = n.parent {
		n.partial = true
	}
}

// A treeBuilder grows a tree from the guest's listing, within the limits.
type treeBuilder struct {
	*pull
	folders map[string]*node // nil for one that is left out
	isTop   map[string]bool
	met     map[string]bool // the tops that the guest has listed
	total   load            // of what is in the tree
	seen    load            // of all that was listed
}

// listTree sets p.root to what the guest has, less what is excluded and what is
// named .git.
func (p *pull) listTree(ctx context.Context) error {
	p.root = &node{entry: entry{path: ".", kind: folder}}
	b := &treeBuilder{pull: p, folders: map[string]*node{".": p.root}, isTop: map[string]bool{}, met: map[string]bool{}}
	for _, top := range p.tops {
		if b.isTop[top] = true; top != "." {
			b.addParent(path.Dir(top))
		}
	}
	for tops := range slices.Chunk(p.tops, topsAtOnce) {
		err := p.list(ctx, search{dir: p.Dir, tops: tops, asFolder: p.asFolder, prune: p.unentered()}, b.add)
		missing := slices.IndexFunc(tops, func(top string) bool { return !b.met[top] })
		if errcode.ExitStatus(err) == 1 && missing >= 0 {
			return p.noSuchPath(tops[missing])
		} else if err != nil {
			return err
		}
	}
	p.listed = b.total.entries
	return nil
}

// unentered matches the folders of which nothing is pulled.
func (p *pull) unentered() exclude.Patterns {
	return append(exclude.Patterns{{Name: ".git"}}, p.excluded...)
}

// addParent adds a folder on the way to a path that was asked for.
func (b *treeBuilder) addParent(dir string) {
	if _, known := b.folders[dir]; !known {
		b.addParent(path.Dir(dir))
		b.place(b.folders[path.Dir(dir)], entry{path: dir, kind: folder})
	}
	b.folders[dir].markPartial()
}

func (b *treeBuilder) add(e entry) error {
	if err := b.limits.admitListed(&b.seen, e); err != nil {
		return err
	}
	if b.isTop[e.path] {
		b.met[e.path] = true
	}
	if e.path == "." && b.isTop["."] && !b.root.asked {
		b.root.asked = true
		return nil
	}
	parent, known := b.folders[path.Dir(e.path)]
	if !known || e.path == "." || parent != nil && (!parent.asked && !b.isTop[e.path] || parent.children[path.Base(e.path)] != nil) {
		return fmt.Errorf("the guest listed %.80q, which was not asked for or is out of place", e.path)
	}
	n := b.place(parent, e)
	if n == nil && (parent == nil || !isDotGit(path.Base(e.path))) {
		return nil
	} else if n == nil {
		e = entry{path: e.path} // it is reported, so it counts
	} else {
		n.asked = true
	}
	if b.asFolder[e.path] {
		n.markPartial() // asked for as a whole, rsync would send the link
	}
	return b.limits.admit(&b.total, e)
}

// place puts e in the tree, or returns nil if it is left out.
func (b *treeBuilder) place(parent *node, e entry) (n *node) {
	switch {
	case parent == nil:
	case b.excluded.Match(e.path, e.kind == folder):
		parent.markPartial()
	case isDotGit(path.Base(e.path)):
		parent.markPartial()
		b.result.skip(e.path, IsGit)
	default:
		n = parent.attach(e)
	}
	if e.kind == folder {
		b.folders[e.path] = n
	}
	return n
}
