package images

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/format/ext4"
	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/internal/paths"
)

// A builder makes one image in an empty folder.
type builder struct {
	plan     *plan
	dir      string
	progress func(step string)
}

// tree is the root filesystem while it is still a folder.
func (b builder) tree() string { return filepath.Join(b.dir, "tree") }

// out becomes the image's folder.
func (b builder) out() string { return filepath.Join(b.dir, "image") }

func (b builder) build(ctx context.Context) (Image, error) {
	image := Image{Version: recipeVersion, Recipe: b.plan.digest(), Arch: b.plan.Arch, Suite: b.plan.Suite, dir: b.out()}
	if err := errors.Join(paths.MakeOpen(b.tree()), paths.MakeOpen(b.out())); err != nil {
		return Image{}, err
	}
	var err error
	if image.Secrets, err = b.plan.credentials(); err != nil {
		return Image{}, err
	}
	if err := b.bootstrap(ctx); err != nil {
		return Image{}, err
	}
	// Links in the tree must not be followed out to the host.
	tree, err := os.OpenRoot(b.tree())
	if err != nil {
		return Image{}, err
	}
	defer tree.Close()
	if image.Packages, image.Mirror, err = inventory(tree); err != nil {
		return Image{}, err
	}
	image.Registries = b.registries()
	if err := b.copyBootFiles(tree); err != nil {
		return Image{}, err
	}
	b.progress("Making the filesystem")
	run := func(program string, args ...string) error { return b.run(ctx, nil, program, args...) }
	if _, err := ext4.Pack(b.tree(), image.Root(), run); err != nil {
		return Image{}, err
	}
	b.progress("Computing the digest")
	// Scripts may hold credentials that never reach the filesystem.
	if err := os.WriteFile(filepath.Join(image.dir, recipeFile), b.plan.text, 0o400); err != nil {
		return Image{}, err
	}
	if image, err = finish(image); err != nil {
		return Image{}, err
	}
	return image, ctx.Err()
}

// finish records the image and makes it read-only and durable.
func finish(image Image) (Image, error) {
	var err error
	if image.Parts, err = measureParts(image.dir); err != nil {
		return Image{}, err
	}
	image.Digest, image.Built = digestOf(image.Parts), time.Now().UTC().Truncate(time.Second)
	for _, name := range partNames {
		path := filepath.Join(image.dir, name)
		err = errors.Join(err, os.Chmod(path, 0o444), os.Chtimes(path, image.Built, image.Built), syncPath(path))
	}
	return image, errors.Join(err, jsonfile.Write(filepath.Join(image.dir, manifestFile), image, 0o444), syncPath(image.dir))
}

var (
	installed = regexp.MustCompile(`(?m)^Package: (.+)\n(?:.+\n)*?Status: \w+ ok installed\n(?:.+\n)*?Version: (.+)$`)
	aptSource = regexp.MustCompile(`(?m)^(?:deb .*?|URIs: *)(https?://\S+)`)
	// A recipe is free to replace its sources with others of any name.
	sourceLists = []string{"etc/apt/sources.list", "etc/apt/sources.list.d/debian.sources"}
)

// inventory reads what is installed, and from where.
func inventory(tree *os.Root) (packages map[string]string, mirror string, err error) {
	status, err := tree.ReadFile("var/lib/dpkg/status")
	if err != nil {
		return nil, "", fmt.Errorf("list the packages: %w", err)
	}
	packages = map[string]string{}
	for _, m := range installed.FindAllSubmatch(status, -1) {
		packages[string(m[1])] = string(m[2])
	}
	for _, name := range sourceLists {
		sources, _ := tree.ReadFile(name)
		if m := aptSource.FindSubmatch(sources); m != nil {
			if u, err := url.Parse(string(m[1])); err == nil {
				u.User = nil
				return packages, strings.TrimSuffix(u.String(), "/"), nil
			}
		}
	}
	return packages, "", nil
}

// copyBootFiles takes out the newest kernel and its initrd, to which Debian
// keeps links at the top of the tree.
func (b builder) copyBootFiles(tree *os.Root) error {
	kernel, err := tree.ReadFile("vmlinuz")
	if err != nil {
		return fmt.Errorf("find the kernel: %w", err)
	}
	initrd, err := tree.ReadFile("initrd.img")
	if err != nil {
		return fmt.Errorf("find the initrd: %w", err)
	}
	return errors.Join(
		os.WriteFile(filepath.Join(b.out(), kernelFile), fastestKernel(kernel), 0o444),
		os.WriteFile(filepath.Join(b.out(), initrdFile), initrd, 0o444))
}
