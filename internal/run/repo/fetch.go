package repo

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/lfs"
)

// fetch brings all the objects that f leads to into the host's repository, and checks them.
func (p *pull) fetch(ctx context.Context, f *find) error {
	r := f.into
	wanted := distinct(append(idsOf(f.others()), f.snap.head, f.snap.index, f.snap.files)...)
	if slices.ContainsFunc(wanted, func(id string) bool { return len(id) != len(r.noObject()) }) {
		return fmt.Errorf("its objects are not named by %s, as the host's are", r.format)
	}
	_, lacks, err := r.sift(ctx, wanted)
	if err != nil {
		return err
	}
	if len(lacks) > 0 {
		has, _, err := r.sift(ctx, f.ids())
		if err != nil {
			return err
		}
		// A commit that the host has does not tell git to leave its files out of a bare tree.
		for _, commit := range distinct(f.snap.head, f.refs[pushedRef]) {
			if slices.Contains(has, commit) {
				has = append(has, commit+"^{tree}")
			}
		}
		if err := p.fetchPack(ctx, f, slices.Concat(lacks, prefixed("^", has))); err != nil {
			if errcode.ExitStatus(err) != 0 && f.isStray && len(f.shallow) > 0 {
				return advice.Wrap(err, "It is a shallow clone that the host lacks. In the guest, delete its .git or have git ignore it, and pull again.")
			}
			return err
		}
	}
	if err := f.checkKinds(ctx); err != nil {
		return err
	}
	if f.snap, f.committed, err = r.fill(ctx, f.snap); err != nil {
		return err
	}
	for _, tree := range distinct(f.snap.files, f.snap.index, f.committed) {
		if err := r.checkBreadth(ctx, tree); err != nil {
			return err
		}
	}

	// Against the last push, so that only the guest's own work counts.
	ids, err := r.unreached(ctx, append(wanted, prefixed("^", distinct(f.pushed.head, f.pushed.index, f.pushed.files))...))
	if err != nil {
		return err
	}
	if len(among(f.others(), ids)) > maxSaved {
		return errcode.Limit.Errorf("it has more than %d branches, tags and stashes that the host lacks", maxSaved)
	}
	objects, err := r.lookUp(ctx, ids...)
	if err != nil {
		return err
	}
	var small []string
	for _, o := range objects {
		if p.unpacked += o.size; o.size > p.MaxSize || p.unpacked > p.MaxSize {
			return p.tooLarge()
		}
		if o.kind == "blob" && o.size < lfs.MaxPointer {
			small = append(small, o.id)
		}
	}
	return p.fetchLFS(ctx, f, small)
}

// indexPack lets a pack in only if every object in it is sound, and all that they
// refer to is there. Until then it lies where git does not look. After the pack's
// name, git prints whatever followed the pack.
const indexPack = `mkdir "$1"
	name=$(git index-pack --strict --stdin "$1/new.pack")
	name=${name#pack?} name=${name%%[!0-9a-f]*}
	mkdir -p "$2"
	mv -f "$1/new.pack" "$2/pack-$name.pack"
	mv -f "$1/new.idx" "$2/pack-$name.idx"`

func (p *pull) fetchPack(ctx context.Context, f *find, revisions []string) error {
	r := f.into
	hash := sha256.New()
	out, err := p.allowance(ctx, r)
	if err != nil {
		return err
	}
	// Git's gc removes a folder of this name that a killed pull has left.
	quarantine := filepath.Join(r.objects, "tmp_objdir-paddock-"+rand.Text())
	defer r.remove(ctx, quarantine)
	before := out.Left
	err = pipe(func(w io.Writer) error {
		out.To = io.MultiWriter(w, hash)
		return f.from.run(ctx, strings.NewReader(joined(revisions, "\n")), out, "git", "pack-objects", "-q", "--revs", "--delta-base-offset", "--stdout")
	}, func(from io.Reader) error {
		pack := bufio.NewReader(from)
		if header, _ := pack.Peek(12); len(header) == 12 && binary.BigEndian.Uint32(header[8:]) > maxObjects {
			return errcode.Limit.Errorf("it has more than %d new objects", maxObjects)
		}
		return r.run(ctx, pack, nil, sh(indexPack, quarantine, filepath.Join(r.objects, "pack"))...)
	})
	if err == nil {
		p.packed += before - out.Left
		p.result.Received = append(p.result.Received, File{path.Join(path.Base(p.folder), f.path, "(pack)"), before - out.Left, fmt.Sprintf("%x", hash.Sum(nil))})
	}
	return err
}

// fetchLFS fetches the contents that any of blobs is a pointer to.
func (p *pull) fetchLFS(ctx context.Context, f *find, blobs []string) error {
	oids, err := f.into.lackingLFS(ctx, blobs)
	if err != nil || len(oids) == 0 {
		return err
	}
	room, err := p.allowance(ctx, f.into)
	if err != nil {
		return err
	}
	arrived := map[string]bool{}
	err = f.from.readLFS(ctx, path.Join(f.common, "lfs/objects"), oids, func(oid string, size int64, content io.Reader) error {
		if room.Left -= size; room.Left < 0 {
			return room.Over
		}
		p.packed, arrived[oid] = p.packed+size, true
		p.result.Received = append(p.result.Received, File{path.Join(path.Base(p.folder), f.path, "(LFS object)"), size, oid})
		return f.into.storeLFS(ctx, oid, content)
	})
	for _, oid := range oids {
		if err == nil && !arrived[oid] {
			p.leave("LFS object " + oid + " (the guest has only a pointer to it)")
		}
	}
	return err
}

// allowance returns how much more the guest may send to r. A GiB of its disk must
// stay free, or a twentieth of a small one.
func (p *pull) allowance(ctx context.Context, r *repository) (*bytesize.Capped, error) {
	out, err := r.output(ctx, "", "stat", "-f", "-c", "%a %b %S", "--", r.objects)
	if err != nil {
		return nil, err
	}
	var free, total, block int64
	if _, err := fmt.Sscan(out, &free, &total, &block); err != nil {
		return nil, garbled(out)
	}
	if room := free*block - min(1<<30, total*block/20); total > 0 && room < p.MaxSize-p.packed {
		full := errcode.DiskFull.Errorf("the disk of %s has too little room for the work", r.common)
		return &bytesize.Capped{Left: room, Over: advice.Wrap(full, "The work is still in the guest. Free some space, and pull again.")}, nil
	}
	return &bytesize.Capped{Left: p.MaxSize - p.packed, Over: p.tooLarge()}, nil
}

func (p *pull) tooLarge() error {
	err := errcode.Limit.Errorf("the work comes to more than %s", bytesize.Size(p.MaxSize))
	return advice.WithOption(advice.Wrap(err, "It is still in the guest. Remove or ignore large files there, or raise the limit."), "MaxSize")
}

// checkKinds makes sure that the guest has sent a commit for a commit, and trees for trees.
func (f *find) checkKinds(ctx context.Context) error {
	kinds := map[string]string{f.snap.index: "tree", f.snap.files: "tree", f.snap.head: "commit"}
	ids := distinct(f.snap.head, f.snap.index, f.snap.files)
	found, err := f.into.lookUp(ctx, ids...)
	for i, o := range found {
		if o.kind != kinds[ids[i]] {
			return fmt.Errorf("the guest did not send the %s %s", kinds[ids[i]], ids[i])
		}
	}
	return err
}

// checkBreadth refuses a tree of too many files. A few small trees that hold each
// other many times over can stand for billions.
func (r *repository) checkBreadth(ctx context.Context, tree string) error {
	over := errcode.Limit.Errorf("it has more than %d files and folders, or their names are too long", maxFiles)
	counter := &recordCounter{left: maxFiles, over: over}
	return r.run(ctx, nil, &bytesize.Capped{To: counter, Left: maxAnswer, Over: over}, "git", "ls-tree", "-r", "-t", "-z", "--name-only", tree)
}

type recordCounter struct {
	left int
	over error
}

func (c *recordCounter) Write(p []byte) (int, error) {
	if c.left -= bytes.Count(p, []byte{0}); c.left < 0 {
		return 0, c.over
	}
	return len(p), nil
}
