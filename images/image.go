// Package images keeps golden images, and makes them from recipes. Each is a root
// filesystem with a kernel and an initrd, immutable and named by the digest of all three.
package images

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/internal/secrets"
)

// An imported image has a later format, so that no earlier release reads its filesystem.
const (
	recipeVersion   = 1
	importedVersion = 2
)

// The files in an image's folder. AppArmor lets libvirt read a disk outside
// its own folders only if the name ends in .raw.
const (
	rootFile     = "root.raw"
	kernelFile   = "kernel"
	initrdFile   = "initrd"
	manifestFile = "manifest.json"
	recipeFile   = "recipe.toml"
)

var partNames = []string{rootFile, kernelFile, initrdFile}

// A Digest is a SHA-256 sum in hexadecimal.
type Digest string

const shortDigest = 12

// Short returns as much of the digest as people need, and as Find accepts.
func (d Digest) Short() string { return string(d[:min(len(d), shortDigest)]) }

// Image describes a golden image. Without its names, it is the manifest.
type Image struct {
	Version  int               `json:"version"`
	Names    []string          `json:"names,omitempty"` // none once they have all moved to newer images
	Digest   Digest            `json:"digest"`
	Recipe   Digest            `json:"recipe"` // covers everything that went into the build
	Arch     string            `json:"arch"`   // as GOARCH spells it
	Suite    string            `json:"suite"`
	Mirror   string            `json:"mirror"` // the first of the guest's apt sources
	Built    time.Time         `json:"built"`
	Parts    map[string]Part   `json:"parts"`
	Secrets  []secrets.Finding `json:"secrets,omitempty"`  // credentials that the recipe carried in
	Packages map[string]string `json:"packages,omitempty"` // versions, by name
	// Registries holds the servers that apt, npm and go fetch from; see Origins.
	Registries map[string][]string `json:"registries,omitempty"`
	// Origin is nil unless the image was a container image. A guest has then written
	// its root, which nothing on the host may mount or parse.
	Origin *Origin `json:"origin,omitempty"`

	dir string
}

// Store returns the store that the image was found in.
func (i Image) Store() Store { return Store(filepath.Dir(i.dir)) }

// Size is that of all its parts.
func (i Image) Size() (sum int64) {
	for _, part := range i.Parts {
		sum += part.Size
	}
	return sum
}

// A Part is one of the three files that a guest boots from.
type Part struct {
	Size   int64  `json:"size"`
	Digest Digest `json:"digest"`
}

// Root returns the path of the root filesystem: raw ext4, no partition table.
func (i Image) Root() string { return filepath.Join(i.dir, rootFile) }

// Kernel returns the path of the kernel.
func (i Image) Kernel() string { return filepath.Join(i.dir, kernelFile) }

// Initrd returns the path of the initrd.
func (i Image) Initrd() string { return filepath.Join(i.dir, initrdFile) }

// RootSize is the size of the root filesystem, and so the smallest root disk.
func (i Image) RootSize() int64 { return i.Parts[rootFile].Size }

// Verify reads the whole image and compares it with its digest.
func (i Image) Verify() error {
	parts, err := measureParts(i.dir)
	if err == nil && digestOf(parts) != i.Digest {
		err = errors.New("its contents no longer match its digest")
	}
	if err == nil {
		return nil
	}
	again := "Build it again with `sudo paddock image build --refresh`"
	if i.Origin != nil {
		again = "Import or build it again"
	}
	return advice.Wrap(fmt.Errorf("image %s is damaged: %w", i.Digest.Short(), err), "%s, then destroy its guests and bring them up again; /work is kept.", again)
}

// VerifyIfTouched is Verify, but trusts files that have the size and the time of the build.
func (i Image) VerifyIfTouched() error {
	for _, name := range partNames {
		info, err := os.Stat(filepath.Join(i.dir, name))
		if err != nil || info.Size() != i.Parts[name].Size || !info.ModTime().Equal(i.Built) {
			return i.Verify()
		}
	}
	return nil
}

func readImage(dir string) (Image, error) {
	image, err := jsonfile.Read[Image](filepath.Join(dir, manifestFile), importedVersion)
	image.dir = dir
	return image, err
}

func measureParts(dir string) (map[string]Part, error) {
	parts := map[string]Part{}
	for _, name := range partNames {
		f, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		sum := sha256.New()
		size, err := io.Copy(sum, f)
		if err = errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
		parts[name] = Part{size, Digest(hex.EncodeToString(sum.Sum(nil)))}
	}
	return parts, nil
}

// digestOf equals `sha256sum root.raw kernel initrd | sha256sum`, so that an
// image can be verified without Paddock.
func digestOf(parts map[string]Part) Digest {
	sum := sha256.New()
	for _, name := range partNames {
		fmt.Fprintf(sum, "%s  %s\n", parts[name].Digest, name)
	}
	return Digest(hex.EncodeToString(sum.Sum(nil)))
}
