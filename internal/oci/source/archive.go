package source

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/userpath"
)

// The kinds of archive.
const (
	DockerArchive = "docker-archive"
	ociArchive    = "oci-archive"

	maxMembers = 100_000
)

// An archive is a tar whose members are read where they lie.
type archive struct {
	members map[string]*io.SectionReader
	links   map[string]string
}

func openArchive(ctx context.Context, kind, place string, opts Options) (*Image, error) {
	var tag string
	if _, err := os.Stat(place); err != nil {
		place, tag, _ = strings.Cut(place, ":")
	}
	place, err := userpath.ExpandHome(place)
	if err == nil {
		place, err = userpath.Abs(place)
	}
	if err != nil {
		return nil, err
	}
	file, err := seekable(ctx, place, opts)
	if err != nil {
		return nil, err
	}
	image, err := ReadArchive(ctx, file, kind, tag, opts.Arch)
	if err != nil {
		file.Close()
		return nil, err
	}
	image.Source = strings.TrimSuffix(kind+":"+place+":"+tag, ":")
	return image, nil
}

// seekable opens a plain tar. It copies one that is compressed or comes from a pipe.
func seekable(ctx context.Context, place string, opts Options) (*os.File, error) {
	file, err := os.Open(place)
	if err != nil {
		return nil, err
	}
	contents := bufio.NewReader(file)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && compression(contents) == "" {
		return file, nil
	}
	defer file.Close()
	plain, err := decompress(contents)
	if err != nil {
		return nil, damaged(err)
	}
	defer plain.Close()
	copied, err := opts.Cache.TempFile()
	if err != nil {
		return nil, err
	}
	length, err := io.Copy(io.MultiWriter(untilDone{ctx}, copied), io.LimitReader(plain, int64(opts.MaxSize)+1))
	if length > int64(opts.MaxSize) {
		err = TooLarge(opts.MaxSize)
	}
	if err != nil {
		copied.Close()
		return nil, damaged(err)
	}
	return copied, nil
}

func damaged(err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return advice.Wrap(errcode.Invalid.Errorf("the archive is cut short"), "Save or copy it again.")
	case errors.Is(err, tar.ErrHeader):
		return errcode.Invalid.Errorf("it is not a tar archive, or is damaged")
	}
	return err
}

// ReadArchive reads a plain tar of either kind, or as the given one if Docker has written both in one.
// Without a tag, it must hold one image. Closing that closes the file.
func ReadArchive(ctx context.Context, file *os.File, kind, tag, arch string) (image *Image, _ error) {
	a, err := indexArchive(file)
	switch {
	case err != nil:
		return nil, damaged(err)
	case a.members["manifest.json"] != nil && (a.members["index.json"] == nil || kind == DockerArchive):
		image, err = a.readDockers(tag, arch)
	case a.members["index.json"] != nil:
		image, err = a.readOCI(ctx, tag, arch)
	default:
		err = advice.Wrap(errcode.Invalid.Errorf("the archive has neither a manifest.json nor an index.json"),
			"It may be cut short, or come from `docker export`. Make one with `docker save`, `podman save` or `skopeo copy`.")
	}
	if err == nil {
		image.file = file
	}
	return image, err
}

func indexArchive(file *os.File) (archive, error) {
	a := archive{map[string]*io.SectionReader{}, map[string]string{}}
	info, err := file.Stat()
	if err != nil {
		return a, err
	}
	whole := io.NewSectionReader(file, 0, info.Size())
	reader := tar.NewReader(whole)
	for range maxMembers {
		header, err := reader.Next()
		if err == io.EOF {
			return a, nil
		} else if err != nil {
			return a, err
		}
		switch name := path.Clean(header.Name); {
		case len(name)+len(header.Linkname) > 1024: // no image names it
		case header.Typeflag == tar.TypeReg:
			start, _ := whole.Seek(0, io.SeekCurrent)
			a.members[name] = io.NewSectionReader(file, start, header.Size)
		case header.Typeflag == tar.TypeSymlink:
			a.links[name] = path.Join(path.Dir(name), header.Linkname)
		case header.Typeflag == tar.TypeLink:
			a.links[name] = path.Clean(header.Linkname)
		}
	}
	return a, errcode.Limit.Errorf("the archive has more than %d members", maxMembers)
}

func (a archive) member(name string) (*io.SectionReader, error) {
	name = path.Clean(name)
	for _, candidate := range []string{name, a.links[name]} {
		if m := a.members[candidate]; m != nil {
			return io.NewSectionReader(m, 0, m.Size()), nil
		}
	}
	return nil, advice.Wrap(errcode.Invalid.Errorf("the archive lacks %.200q, and may be cut short", name), "Save or copy it again.")
}

func (a archive) open(name string) (io.ReadCloser, error) {
	m, err := a.member(name)
	return io.NopCloser(m), err
}

func (a archive) blob(_ context.Context, digest v1.Hash) (io.ReadCloser, error) {
	return a.open(path.Join("blobs", digest.Algorithm, digest.Hex))
}

func (a archive) manifest(ctx context.Context, digest v1.Hash) ([]byte, error) {
	text, err := readDocument(a.blob(ctx, digest))
	if err != nil {
		return nil, err
	}
	return text, verify("a manifest", text, digest)
}

func (a archive) readOCI(ctx context.Context, tag, arch string) (*Image, error) {
	text, err := readDocument(a.open("index.json"))
	if err != nil {
		return nil, err
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(text))
	if err != nil {
		return nil, errcode.Invalid.Errorf("its index.json is damaged: %w", err)
	}
	var tags []string
	digests := map[v1.Hash]bool{}
	index.Manifests = slices.DeleteFunc(index.Manifests, func(entry v1.Descriptor) bool {
		own := entry.Annotations["org.opencontainers.image.ref.name"]
		if own != "" {
			tags, digests[entry.Digest] = append(tags, cmp.Or(entry.Annotations["io.containerd.image.name"], own)), true
		}
		return tag != "" && own != tag
	})
	if len(index.Manifests) == 0 || tag == "" && len(digests) > 1 && len(slices.Compact(slices.Clone(tags))) > 1 {
		return nil, whichImage(tags)
	}
	text, _ = json.Marshal(index)
	return resolve(ctx, a, text, arch)
}

func (a archive) readDockers(tag, arch string) (*Image, error) {
	text, err := readDocument(a.open("manifest.json"))
	if err != nil {
		return nil, err
	}
	var all tarball.Manifest
	if err := json.Unmarshal(text, &all); err != nil {
		return nil, errcode.Invalid.Errorf("its manifest.json is damaged: %w", err)
	}
	var tags []string
	all = slices.DeleteFunc(all, func(d tarball.Descriptor) bool {
		tags = append(tags, d.RepoTags...)
		return tag != "" && !slices.ContainsFunc(d.RepoTags, func(own string) bool { return fullName(own) == fullName(tag) })
	})
	if len(all) != 1 {
		return nil, whichImage(tags)
	}
	config, err := readDocument(a.open(all[0].Config))
	if err != nil {
		return nil, err
	}
	// The configuration is named by its digest.
	if want, err := v1.NewHash("sha256:" + strings.TrimSuffix(path.Base(all[0].Config), ".json")); err == nil {
		if err := verify("the configuration", config, want); err != nil {
			return nil, err
		}
	}
	var layers []*layer
	for _, name := range all[0].Layers {
		m, err := a.member(name)
		if err != nil {
			return nil, err
		}
		layers = append(layers, &layer{stored: m.Size(), open: func(context.Context) (io.ReadCloser, error) { return a.open(name) }})
	}
	return newImage(config, layers, arch)
}

func fullName(tag string) string {
	if parsed, err := name.NewTag(tag); err == nil {
		return parsed.Name()
	}
	return tag
}

func whichImage(tags []string) error {
	return advice.Wrap(errcode.Invalid.Wrap(fmt.Errorf("the archive's images are %.500q", tags)), "Name one of them after the file, as in FILE:TAG.")
}
