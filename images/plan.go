package images

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/format/tomlfile"
	"github.com/paddock/paddock/internal/format/userpath"
)

//go:embed recipes
var embedded embed.FS

const (
	// baseRecipe is what Paddock itself needs. Every chain of recipes ends in it.
	baseRecipe    = "base"
	defaultRecipe = "default"
	// builderRevision is raised when the same plan would now give a different
	// image, so that images built before are not taken for current.
	builderRevision = 2
)

var (
	embeddedRecipes = []string{baseRecipe, defaultRecipe, "dev", "agents", "e2b", "buildah"}
	architectures   = []string{"amd64", "arm64"}
)

// embeddedName reads image names such as "dev" and "dev-arm64".
func embeddedName(name string) (recipe, arch string, ok bool) {
	recipe, arch, suffixed := strings.Cut(name, "-")
	return recipe, arch, slices.Contains(embeddedRecipes, recipe) && (!suffixed || slices.Contains(architectures, arch))
}

// A plan is a recipe with all that it extends and all the files it names, read
// once: what is built is exactly what was digested and scanned.
type plan struct {
	Revision   int
	Arch       string
	Suite      string
	Mirror     string
	Keyring    []byte
	Components []string
	Packages   []string
	Layers     []layer // the base first
	Seal       string

	text []byte // the recipes as written
	room budget
}

// A layer is what one recipe does once all packages are installed.
type layer struct {
	Files   []file
	Scripts []string

	name string
}

func (l layer) scriptName(i int) string { return fmt.Sprintf("script %d of %s", i+1, l.name) }

// An origin is where a recipe, or a file that it names, is read from.
type origin struct {
	fsys fs.FS
	path string // absolute, within fsys
}

var hostFS = os.DirFS("/")

func embeddedOrigin(recipe string) origin { return origin{embedded, "/recipes/" + recipe + ".toml"} }

func (o origin) name() string { return cmp.Or(strings.TrimPrefix(o.path, "/"), ".") }

// beside resolves a path that the recipe at o mentions. If the recipe is a link,
// its files may lie beside the link or beside the recipe itself.
func (o origin) beside(path string) (origin, error) {
	if o.fsys != hostFS {
		return origin{o.fsys, filepath.Join(filepath.Dir(o.path), path)}, nil
	}
	path, err := userpath.ExpandHome(path)
	if err != nil {
		return origin{}, err
	}
	if !filepath.IsAbs(path) {
		dir := filepath.Dir(o.path)
		if _, err := os.Lstat(dir + "/" + path); err != nil {
			dir = filepath.Dir(userpath.Real(o.path))
		}
		path = dir + "/" + path
	}
	if _, err := os.Lstat(path); err != nil && strings.Contains(path, "$") {
		return origin{}, fmt.Errorf("%s: no such file, and a recipe has no variables: write ~/ for your home folder", path)
	}
	path, err = userpath.Abs(path)
	return origin{hostFS, path}, err
}

// read returns up to limit bytes and one more, so that the caller can tell a
// file that is too large.
func (o origin) read(limit int64) ([]byte, error) {
	f, err := o.fsys.Open(o.name())
	if err != nil {
		return nil, o.explain(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	return data, o.explain(err)
}

// explain restores the leading slash that io/fs leaves out.
func (o origin) explain(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s: %w", o.path, e.Err)
	}
	return err
}

func newPlan(top origin, arch string) (*plan, error) {
	seal, err := embedded.ReadFile("recipes/seal.sh")
	if err != nil {
		return nil, err
	}
	p := &plan{Revision: builderRevision, Arch: cmp.Or(arch, runtime.GOARCH), Seal: string(seal), room: budget{maxFiles, maxFileBytes}}
	p.Packages = []string{"linux-image-cloud-" + p.Arch}
	if err := p.add(top, nil); err != nil {
		return nil, err
	}
	slices.Sort(p.Packages)
	p.Packages = slices.Compact(p.Packages)
	return p, nil
}

// add puts the recipe at o on top of those it extends. Children are the
// recipes that led here.
func (p *plan) add(o origin, children []origin) error {
	text, err := o.read(tomlfile.MaxSize)
	if err != nil {
		return fmt.Errorf("read recipe %w", err)
	}
	var r recipe
	source, err := tomlfile.Decode(o.path, text, &r)
	if err != nil {
		return err
	}
	if err := r.validate(source); err != nil {
		return err
	}
	if o != embeddedOrigin(baseRecipe) {
		children = append(children, o)
		parent, err := o.parent(r.Extends, children)
		if err != nil {
			return source.Errorf("extends", "%v", err)
		}
		if err := p.add(parent, children); err != nil {
			return err
		}
	}

	l := layer{name: filepath.Base(o.path), Scripts: r.Scripts}
	var errs []error
	for i, entry := range r.Files {
		files, err := entry.load(o, &p.room)
		if err != nil {
			errs = append(errs, source.Errorf(fmt.Sprintf("files.%d.source", i), "%v", err))
		} else if len(files) == 1 && (files[0].Path == "/" || files[0].Path+"/" == entry.Path) {
			errs = append(errs, source.Errorf(fmt.Sprintf("files.%d.path", i), "%s is a folder: add the file's name", entry.Path))
		}
		l.Files = append(l.Files, files...)
	}
	if r.Keyring != "" {
		keyring, err := o.beside(r.Keyring)
		if err == nil {
			p.Keyring, err = p.room.read(keyring)
		}
		if err != nil {
			errs = append(errs, source.Errorf("keyring", "%v", err))
		}
	}
	if len(r.Components) > 0 {
		p.Components = r.Components
	}
	p.Suite, p.Mirror = cmp.Or(r.Suite, p.Suite), cmp.Or(r.Mirror, p.Mirror)
	p.Packages = append(p.Packages, r.Packages...)
	p.Layers = append(p.Layers, l)
	p.text = fmt.Appendf(p.text, "# ---- %s\n%s\n", l.name, text)
	return errors.Join(errs...)
}

const maxChain = 16

// parent finds the recipe that the one at o extends.
func (o origin) parent(extends string, children []origin) (origin, error) {
	if extends = cmp.Or(extends, defaultRecipe); slices.Contains(embeddedRecipes, extends) {
		return embeddedOrigin(extends), nil
	}
	parent, err := o.beside(extends)
	if err != nil {
		return origin{}, err
	}
	if slices.Contains(children, parent) {
		return origin{}, fmt.Errorf("%s ends up extending itself", parent.path)
	}
	if len(children) >= maxChain {
		return origin{}, fmt.Errorf("more than %d recipes extend one another", maxChain)
	}
	if info, err := fs.Stat(parent.fsys, parent.name()); err != nil || !info.Mode().IsRegular() {
		return origin{}, fmt.Errorf("%.60q is neither a file nor one of %s", extends, strings.Join(embeddedRecipes, ", "))
	}
	return parent, nil
}

// digest changes when the image would, but not with comments, layout, the
// order of packages or where the recipe is kept.
func (p *plan) digest() Digest {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(p) // plain data, and a hash never fails
	return Digest(hex.EncodeToString(sum.Sum(nil)))
}
