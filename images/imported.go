package images

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/net/presets/registry"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/secrets"
)

// Origin says where an imported image came from, and what it said of itself.
type Origin struct {
	Source   string `json:"source"`             // a reference, an archive or a Dockerfile
	Manifest string `json:"manifest,omitempty"` // its digest in the registry or the OCI archive
	ID       string `json:"id"`                 // the digest of its configuration
	Base     Digest `json:"base"`               // the image that gave its kernel and Paddock's programs
	Init     string `json:"init"`               // "paddock" or "systemd"

	// These apply to commands.
	Env        []string `json:"env,omitempty"`
	User       string   `json:"user,omitempty"`
	WorkingDir string   `json:"working_dir,omitempty"`
	// These are only recorded.
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
}

// Unpacked is a root filesystem that a guest has made of a container image.
type Unpacked struct {
	Name   string
	Recipe Digest
	Origin Origin
	Base   Image
	// WriteRoot makes a file that holds the filesystem.
	WriteRoot func(path string) error
}

// Adopt stores an image with that root and the base's kernel, and moves the name to it.
func (s Store) Adopt(ctx context.Context, u Unpacked, progress func(step string)) (Image, error) {
	if err := names.Check("image", u.Name); err != nil {
		return Image{}, err
	}
	end, err := s.beginBuild(ctx, progress)
	if err != nil {
		return Image{}, err
	}
	defer end()
	u.Origin.Base = u.Base.Digest
	// What the image says of its own mirrors is not to be trusted with a policy.
	apt, err := u.Base.Origins(ctx, string(registry.Apt))
	if err != nil {
		return Image{}, err
	}
	image := Image{
		Version: importedVersion, Recipe: u.Recipe, Arch: u.Base.Arch, Origin: &u.Origin, Secrets: secrets.ScanEnv(u.Origin.Env),
		Mirror: u.Base.Mirror, Registries: map[string][]string{string(registry.Apt): apt},
		dir: filepath.Join(s.buildingDir(), "image"),
	}
	if err := paths.MakeOpen(image.dir); err != nil {
		return Image{}, err
	}
	if err := cmp.Or(u.WriteRoot(image.Root()), copyFile(u.Base.Kernel(), image.Kernel()), copyFile(u.Base.Initrd(), image.Initrd())); err != nil {
		return Image{}, err
	}
	progress("Computing the digest")
	if image, err = finish(image); cmp.Or(err, ctx.Err()) != nil {
		return Image{}, cmp.Or(err, ctx.Err())
	}
	return s.publish(ctx, image, u.Name, progress)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = target.ReadFrom(source)
	return cmp.Or(err, target.Close())
}
