package repo

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/paddock/paddock/internal/format/lfs"
)

// Paddock copies LFS's objects from store to store, so that git-lfs never runs on the
// host for what a guest has sent.

func (r *repository) lfsStore() string { return lfs.Store(r.common, r.config["lfs.storage"]) }

func lfsPaths(oids []string) string {
	var list strings.Builder
	for _, oid := range oids {
		list.WriteString(lfs.Path(oid) + "\n")
	}
	return list.String()
}

// archiveLFS writes those of the objects that the store has as a tar archive.
func (c checkout) archiveLFS(ctx context.Context, store string, oids []string, w io.Writer) error {
	const script = `[ -d "$1" ] || exit 0; cd "$1"
		while read -r f; do [ ! -e "$f" ] || echo "$f"; done | tar -chf - --hard-dereference --no-recursion -T -`
	return c.run(ctx, strings.NewReader(lfsPaths(oids)), w, sh(script, store)...)
}

// readLFS hands visit those of the objects that the store has, unchecked.
func (c checkout) readLFS(ctx context.Context, store string, oids []string, visit func(oid string, size int64, content io.Reader) error) error {
	if len(oids) == 0 {
		return nil
	}
	asked := map[string]string{}
	for _, oid := range oids {
		asked[lfs.Path(oid)] = oid
	}
	return pipe(func(w io.Writer) error { return c.archiveLFS(ctx, store, oids, w) }, func(r io.Reader) error {
		for archive := tar.NewReader(r); ; {
			entry, err := archive.Next()
			if err == io.EOF {
				// Past the padding comes tar's status, which tells if it left something out.
				_, err = io.Copy(io.Discard, io.LimitReader(r, 1<<20))
				return err
			} else if err != nil {
				return fmt.Errorf("read LFS objects: %w", err)
			}
			oid := asked[entry.Name]
			if delete(asked, entry.Name); oid == "" || entry.Typeflag != tar.TypeReg {
				return fmt.Errorf("%.100q is not one of the LFS objects that were asked for", entry.Name)
			}
			if err := visit(oid, entry.Size, archive); err != nil {
				return err
			}
		}
	})
}

func (it *parcel) sendLFS(ctx context.Context, to checkout, store string) error {
	return pipe(func(w io.Writer) error { return it.archiveLFS(ctx, it.lfsStore(), it.lfs, w) }, func(r io.Reader) error {
		return to.run(ctx, r, nil, sh(`mkdir -p "$1"; exec tar -xf - --no-same-owner -C "$1"`, store)...)
	})
}

// lackingLFS returns the objects that the given blobs point to and the store lacks.
func (r *repository) lackingLFS(ctx context.Context, blobs []string) ([]string, error) {
	var oids []string
	err := r.readBlobs(ctx, blobs, func(_ int, _ int64, content io.Reader) error {
		text, err := io.ReadAll(content)
		oids = append(oids, lfs.PointsTo(text))
		return err
	})
	if oids = distinct(oids...); err != nil || len(oids) == 0 {
		return nil, err
	}
	out, err := r.output(ctx, lfsPaths(oids), sh(`while read -r f; do [ -f "$1/$f" ] || echo "${f##*/}"; done`, r.lfsStore())...)
	return strings.Fields(out), err
}

// storeLFS adds an object to the store, if content is what oid says.
func (r *repository) storeLFS(ctx context.Context, oid string, content io.Reader) error {
	temporary := filepath.Join(filepath.Dir(r.lfsStore()), "tmp", "paddock-"+rand.Text())
	hash := sha256.New()
	err := r.run(ctx, io.TeeReader(content, hash), nil, sh(`mkdir -p "${1%/*}"; exec cat >"$1"`, temporary)...)
	if err == nil && fmt.Sprintf("%x", hash.Sum(nil)) != oid {
		err = fmt.Errorf("the guest's LFS object %s does not have the contents that its name stands for", oid)
	}
	if err == nil {
		err = r.run(ctx, nil, nil, sh(`mkdir -p "${2%/*}"; sync "$1"; exec mv "$1" "$2"`, temporary, filepath.Join(r.lfsStore(), lfs.Path(oid)))...)
	}
	if err != nil {
		r.remove(ctx, temporary)
	}
	return err
}
