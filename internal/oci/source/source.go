// Package source reads a container image from a registry or an archive, with the
// rights of whoever runs it. It verifies every digest and decompresses the layers, but
// never looks inside one.
package source

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
)

// Options are the options of Open.
type Options struct {
	Arch  string // as GOARCH spells it
	Cache Cache
	// MaxSize bounds the layers together, as plain tars.
	MaxSize bytesize.Size
}

// Image is a container image whose layers have not been read yet.
type Image struct {
	Source   string // as it is to be recorded
	Manifest string // its digest; an archive of Docker's has none
	ID       v1.Hash
	Config   v1.Config

	layers []*layer
	cache  Cache
	file   *os.File // of an archive
}

const (
	maxLayers   = 500
	maxDocument = 4 * bytesize.MiB // an index, a manifest or a configuration
)

// Open reads the image's manifest and configuration. The source is a reference,
// docker-archive:FILE[:TAG] or oci-archive:FILE[:TAG].
func Open(ctx context.Context, source string, opts Options) (image *Image, err error) {
	switch kind, rest, _ := strings.Cut(source, ":"); kind {
	case DockerArchive, ociArchive:
		image, err = openArchive(ctx, kind, rest, opts)
	default:
		image, err = openRegistry(ctx, strings.TrimPrefix(source, "docker://"), opts)
	}
	if err != nil {
		return nil, fmt.Errorf("read %.200s: %w", source, explain(err))
	}
	return image, nil
}

// Close lets go of an archive.
func (i *Image) Close() { i.file.Close() }

// A repository is where the parts of an image are found by their digests.
type repository interface {
	manifest(context.Context, v1.Hash) ([]byte, error)
	blob(context.Context, v1.Hash) (io.ReadCloser, error)
}

// resolve follows an index to the manifest for arch, and reads the image that that describes.
func resolve(ctx context.Context, repo repository, manifest []byte, arch string) (*Image, error) {
	for range 4 { // indexes can nest
		index, err := v1.ParseIndexManifest(bytes.NewReader(manifest))
		if err != nil {
			return nil, errcode.Invalid.Errorf("its manifest is damaged: %w", err)
		}
		if len(index.Manifests) == 0 {
			return describe(ctx, repo, manifest, arch)
		}
		chosen, err := choose(index.Manifests, arch)
		if err == nil {
			manifest, err = repo.manifest(ctx, chosen.Digest)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, errcode.Invalid.Errorf("its indexes nest too deeply")
}

// choose takes the first entry for arch that asks nothing more of the processor, or
// else the first that may be for arch.
func choose(entries []v1.Descriptor, arch string) (v1.Descriptor, error) {
	var possible []v1.Descriptor
	var others []string
	for _, entry := range entries {
		switch p := entry.Platform; {
		case p == nil:
			possible = append(possible, entry)
		case p.OS != "linux" || p.Architecture != arch:
			if p.OS != "unknown" { // an attestation
				others = append(others, p.String())
			}
		case p.Variant == "" || p.Variant == "v1" || p.Variant == "v8":
			return entry, nil
		default:
			possible = append(possible, entry)
		}
	}
	if len(possible) == 0 {
		return v1.Descriptor{}, wrongPlatform(arch, others...)
	}
	return possible[0], nil
}

func wrongPlatform(arch string, has ...string) error {
	err := errcode.NotFound.Errorf("it has no image for linux/%s, only for %.300s", arch, strings.Join(has, ", "))
	return advice.WithOption(advice.Wrap(err, "Choose another image, or another architecture."), "Arch")
}

func describe(ctx context.Context, repo repository, text []byte, arch string) (*Image, error) {
	manifest, err := v1.ParseManifest(bytes.NewReader(text))
	if err != nil || !manifest.Config.MediaType.IsConfig() {
		return nil, errcode.Invalid.Errorf("it is no container image, or is in Docker's first format, which is obsolete")
	}
	config, err := readDocument(repo.blob(ctx, manifest.Config.Digest))
	if err == nil {
		err = verify("the configuration", config, manifest.Config.Digest)
	}
	if err != nil {
		return nil, err
	}
	var layers []*layer
	for _, l := range manifest.Layers {
		layers = append(layers, &layer{digest: l.Digest, stored: l.Size, open: func(ctx context.Context) (io.ReadCloser, error) { return repo.blob(ctx, l.Digest) }})
	}
	image, err := newImage(config, layers, arch)
	if err == nil {
		image.Manifest = hashOf(text).String()
	}
	return image, err
}

func newImage(config []byte, layers []*layer, arch string) (*Image, error) {
	parsed, err := v1.ParseConfigFile(bytes.NewReader(config))
	switch {
	case err != nil:
		return nil, errcode.Invalid.Errorf("its configuration is damaged: %w", err)
	case parsed.OS != "linux" || parsed.Architecture != arch:
		return nil, wrongPlatform(arch, parsed.OS+"/"+parsed.Architecture)
	case len(parsed.RootFS.DiffIDs) != len(layers):
		return nil, errcode.Invalid.Errorf("its manifest has %d layers, and its configuration %d", len(layers), len(parsed.RootFS.DiffIDs))
	case len(layers) > maxLayers:
		return nil, errcode.Limit.Errorf("it has %d layers, and the limit is %d", len(layers), maxLayers)
	}
	c := parsed.Config
	if strings.ContainsRune(strings.Join(c.Env, "")+c.User+c.WorkingDir, 0) {
		return nil, errcode.Invalid.Errorf("its configuration holds a NUL byte, which Linux cannot pass to a command")
	}
	for i, l := range layers {
		l.number, l.diffID = i+1, parsed.RootFS.DiffIDs[i]
	}
	return &Image{ID: hashOf(config), Config: c, layers: layers}, nil
}

func readDocument(r io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer r.Close()
	text, err := io.ReadAll(io.LimitReader(r, int64(maxDocument)+1))
	if len(text) > int(maxDocument) {
		return nil, errcode.Limit.Errorf("its manifest or configuration is larger than %s", maxDocument)
	}
	return text, err
}

func hashOf(text []byte) v1.Hash {
	hash, _, _ := v1.SHA256(bytes.NewReader(text))
	return hash
}

func verify(what string, text []byte, want v1.Hash) error {
	return sameDigest(what, hashOf(text), want)
}

func sameDigest(what string, got, want v1.Hash) error {
	if got != want {
		return errcode.Invalid.Errorf("%s has the wrong digest: %s, and not %s", what, got, want)
	}
	return nil
}
