package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/format/userpath"
)

// BuildOptions says what to build. The zero value builds the default image.
type BuildOptions struct {
	// Name names the image and, without a RecipeFile, its embedded recipe. With
	// one, it defaults to the file's name. A name that comes from a recipe gains
	// a suffix for a foreign architecture, as in "default-arm64".
	Name       string
	RecipeFile string
	Arch       string // amd64 or arm64; by default the host's
	Refresh    bool   // build even if the recipe is unchanged, for newer packages
	Progress   func(step string)
}

// Build returns the image for a recipe, and makes it only if the store has
// none. The name moves to that image; one that had the name before stays, under
// its digest, until it is removed. Making an image needs root and the network.
func (s Store) Build(ctx context.Context, opts BuildOptions) (Image, error) {
	name, p, err := opts.resolve()
	if err != nil {
		return Image{}, err
	}
	if opts.Progress == nil {
		opts.Progress = func(string) {}
	}
	recipe := p.digest()
	if release, ok := tryLock(s.storeLock()); ok {
		s.sweep()
		release()
	}
	if image, ok := s.UpToDate(name, recipe); ok && !opts.Refresh {
		return image, nil
	}

	end, err := s.beginBuild(ctx, opts.Progress)
	if err != nil {
		return Image{}, err
	}
	defer end()

	// The same recipe may be here under another name, or under none. An image
	// that cannot be read is no match.
	all, _ := s.List()
	if i := slices.IndexFunc(all, func(i Image) bool { return i.Recipe == recipe && i.VerifyIfTouched() == nil }); i >= 0 && !opts.Refresh {
		return s.publish(ctx, all[i], name, func(string) {})
	}
	b := builder{plan: p, dir: s.buildingDir(), progress: opts.Progress}
	image, err := b.build(ctx)
	if err != nil {
		return Image{}, fmt.Errorf("build image %s: %w", name, err)
	}
	return s.publish(ctx, image, name, opts.Progress)
}

// UpToDate returns the image of that name, if it is intact and the same went into it.
func (s Store) UpToDate(name string, recipe Digest) (Image, bool) {
	image, err := s.Find(name)
	return image, err == nil && image.Recipe == recipe && image.VerifyIfTouched() == nil
}

// beginBuild gives the caller the empty folder for builds, until it calls end.
func (s Store) beginBuild(ctx context.Context, progress func(string)) (end func(), _ error) {
	release, err := s.lockForBuild(ctx, progress)
	if err != nil {
		return nil, err
	}
	if err := empty(s.buildingDir()); err != nil {
		release()
		return nil, fmt.Errorf("clear away an interrupted build: %w", err)
	}
	return func() { empty(s.buildingDir()); release() }, nil
}

// resolve works out the image's name and reads its recipe.
func (o BuildOptions) resolve() (string, *plan, error) {
	if o.Arch != "" && !slices.Contains(architectures, o.Arch) {
		return "", nil, fmt.Errorf("arch: %.40q is not one of %s", o.Arch, strings.Join(architectures, ", "))
	}
	name, arch, derived := o.Name, o.Arch, o.Name == ""
	var top origin
	if o.RecipeFile != "" {
		path, err := userpath.Abs(o.RecipeFile)
		if err != nil {
			return "", nil, err
		}
		top, name = origin{hostFS, path}, cmp.Or(name, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	} else {
		name = cmp.Or(name, defaultRecipe)
		recipe, suffix, ok := embeddedName(name)
		if !ok {
			return "", nil, advice.Wrap(fmt.Errorf("there is no embedded recipe for image %.40q", name),
				"Choose one of %s, or give your own with --recipe.", strings.Join(embeddedRecipes, ", "))
		}
		if suffix != "" && arch != "" && suffix != arch {
			return "", nil, fmt.Errorf("arch: image %s cannot be built for %s", name, arch)
		}
		top, arch, derived = embeddedOrigin(recipe), cmp.Or(suffix, arch), suffix == ""
	}
	p, err := newPlan(top, arch)
	if err != nil {
		return "", nil, err
	}
	if derived && p.Arch != runtime.GOARCH {
		name += "-" + p.Arch
	}
	return name, p, advice.Wrap(names.Check("image", name), "Give another name: `paddock image build NAME --recipe FILE`.")
}

// publish moves an image into the store, unless it is there, and names it. The
// name is first made in .naming, so that after a kill sweep can tell whether to
// finish the job or to undo it.
func (s Store) publish(ctx context.Context, image Image, name string, progress func(string)) (Image, error) {
	release, err := s.lockForChange(ctx)
	if err != nil {
		return Image{}, err
	}
	defer release()
	s.sweep()
	if err := os.Mkdir(s.namingDir(), 0o700); err != nil {
		return Image{}, err
	}
	if err := os.Symlink(filepath.Join("..", string(image.Digest)), filepath.Join(s.namingDir(), name)); err != nil {
		return Image{}, err
	}
	progress("Storing the image")
	if dir := s.imageDir(image.Digest); dir != image.dir {
		if err := errors.Join(os.Rename(image.dir, dir), syncPath(string(s))); err != nil {
			return Image{}, err
		}
	}
	progress("Naming the image")
	if err := s.finishNaming(); err != nil {
		return Image{}, err
	}
	return s.Find(name)
}

// finishNaming moves a name from .naming into place if its image has arrived,
// and otherwise drops it. The caller holds the lock for change.
func (s Store) finishNaming() error {
	links, _ := os.ReadDir(s.namingDir()) // a missing folder holds no names
	for _, link := range links {
		path := filepath.Join(s.namingDir(), link.Name())
		if _, missing := os.Stat(path); missing != nil {
			continue
		}
		if err := errors.Join(os.Rename(path, filepath.Join(s.namesDir(), link.Name())), syncPath(s.namesDir())); err != nil {
			return err
		}
	}
	return os.RemoveAll(s.namingDir())
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
