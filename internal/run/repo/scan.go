package repo

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/format/lfs"
	"github.com/paddock/paddock/internal/secrets"
)

// A blob is one version of a file.
type blob struct{ path, id string }

// findings lists each credential once for a file, in however many of its versions.
type findings struct {
	list []secrets.Finding
	seen map[secrets.Finding]bool
}

func (f *findings) add(found []secrets.Finding) {
	if f.seen == nil {
		f.seen = map[secrets.Finding]bool{}
	}
	for _, one := range found {
		if key := (secrets.Finding{Path: one.Path, Fingerprint: one.Fingerprint}); !f.seen[key] {
			f.seen[key], f.list = true, append(f.list, one)
		}
	}
}

// scan reads what the guest is to get of the working tree, the index and the last
// commit. It reads the objects that will be sent, so no later edit gets past it.
func (p *push) scan(ctx context.Context, it *parcel, found *findings) error {
	blobs, err := it.newBlobs(ctx)
	if err != nil {
		return err
	}
	check := func(file string, size int64, content io.Reader) (sum string, err error) {
		hash, name := sha256.New(), p.nameOf(it, file)
		more, err := secrets.ScanFrom(filepath.Join(it.dir, file), name, io.TeeReader(content, hash))
		if err == nil {
			_, err = io.Copy(hash, content)
		}
		found.add(more)
		sum = fmt.Sprintf("%x", hash.Sum(nil))
		p.result.Files = append(p.result.Files, File{name, size, sum})
		return sum, err
	}

	ids := make([]string, len(blobs))
	for i, b := range blobs {
		ids[i] = b.id
	}
	large := map[string]string{} // the files' paths, by their LFS objects
	buffer := bufio.NewReaderSize(nil, lfs.MaxPointer)
	err = it.readBlobs(ctx, ids, func(i int, size int64, content io.Reader) error {
		buffer.Reset(content)
		start, _ := buffer.Peek(lfs.MaxPointer)
		if oid := lfs.PointsTo(start); oid != "" {
			large[oid] = blobs[i].path
		}
		_, err := check(blobs[i].path, size, buffer)
		return err
	})
	if err != nil {
		return err
	}
	err = it.readLFS(ctx, it.lfsStore(), slices.Sorted(maps.Keys(large)), func(oid string, size int64, content io.Reader) error {
		sum, err := check(large[oid], size, content)
		if err == nil && sum != oid {
			err = fmt.Errorf("the LFS object of %q is damaged on the host: %s", large[oid], oid)
		}
		it.lfs = append(it.lfs, oid)
		return err
	})
	if missing := len(large) - len(it.lfs); missing > 0 {
		p.note("LFS files that are only pointers in the guest, since the host lacks their contents: %d.", missing)
	}
	return err
}

// newBlobs lists the regular files of the snapshot that the last push did not have.
func (it *parcel) newBlobs(ctx context.Context) (blobs []blob, err error) {
	seen := map[blob]bool{}
	for _, snap := range []*snapshot{&it.previous, &it.snap} {
		for _, tree := range slices.Compact([]string{snap.files, snap.index, snap.head}) {
			if tree == "" {
				continue
			}
			out, err := it.git(ctx, "", "ls-tree", "-r", "-z", tree)
			if err != nil {
				return nil, err
			}
			for _, line := range records(out) {
				entry, name, _ := strings.Cut(line, "\t")
				b, isNow := blob{name, entry[strings.LastIndexByte(entry, ' ')+1:]}, snap == &it.snap
				if isNow && tree == snap.files && !strings.HasPrefix(entry, gitlink) {
					it.paths = append(it.paths, name)
				}
				if isNow && !seen[b] && strings.HasPrefix(entry, "100") {
					blobs = append(blobs, b)
				}
				seen[b] = true
			}
		}
	}
	return blobs, nil
}
