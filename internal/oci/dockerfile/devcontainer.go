package dockerfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/tidwall/jsonc"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
)

// devcontainer is the part of the file that says what the image is.
type devcontainer struct {
	Image string
	Build struct {
		Dockerfile, Context, Target string
		Args                        map[string]string
	}
	DockerFile, Context string // as older files have them
}

var (
	applied      = []string{"image", "build", "dockerFile", "context", "name", "$schema"}
	appliedBuild = []string{"dockerfile", "context", "target", "args"}
)

// projectOf knows the places where the specification has the file.
func projectOf(file string) string {
	dir := filepath.Dir(file)
	for _, folder := range []string{dir, filepath.Dir(dir)} {
		if filepath.Base(folder) == ".devcontainer" {
			return filepath.Dir(folder)
		}
	}
	return dir
}

func (p *Plan) readDevcontainer(project string) error {
	text, err := read(project, p.File)
	if err != nil {
		return err
	}
	var d devcontainer
	var keys map[string]json.RawMessage
	var inner struct{ Build map[string]json.RawMessage }
	text = jsonc.ToJSON(text)
	if err := cmp.Or(json.Unmarshal(text, &d), json.Unmarshal(text, &keys), json.Unmarshal(text, &inner)); err != nil {
		return errcode.Invalid.Errorf("%s%s: %w", p.File, lineOf(text, err), err)
	}
	p.NotApplied = append(others(keys, applied, ""), others(inner.Build, appliedBuild, "build.")...)
	for _, arg := range slices.Sorted(maps.Keys(d.Build.Args)) {
		// These would take a variable or a path from the host.
		if value := d.Build.Args[arg]; strings.Contains(value, "${") {
			p.NotApplied = append(p.NotApplied, "build.args."+arg)
		} else {
			p.Args[arg] = value
		}
	}
	p.Target = d.Build.Target

	file := cmp.Or(d.Build.Dockerfile, d.DockerFile)
	if file == "" {
		return p.startFrom(d.Image)
	}
	if file, err = p.inside(project, file); err != nil {
		return err
	}
	if p.Context, err = p.inside(project, cmp.Or(d.Build.Context, d.Context, ".")); err != nil {
		return err
	}
	real, _ := filepath.EvalSymlinks(project)
	return p.readDockerfile(real, file)
}

// startFrom has the guest fetch the image, as it would for a Dockerfile.
func (p *Plan) startFrom(image string) error {
	if image == "" {
		return advice.Wrap(errcode.Invalid.Errorf("%s names neither an image nor a Dockerfile", p.File),
			"Give it `image` or `build.dockerfile`. Compose files are not read.")
	}
	if _, err := name.ParseReference(image); err != nil || strings.ContainsAny(image, " \t\r\n$") {
		return errcode.Invalid.Errorf("%s: %.200q is no reference to an image", p.File, image)
	}
	p.Dockerfile = []byte("FROM " + image + "\n")
	return nil
}

// inside returns the real path of what the file names, which must be in the project.
func (p *Plan) inside(project, named string) (string, error) {
	outside := errcode.Invalid.Errorf("%s names %.200q, which is outside %s", p.File, named, project)
	path := filepath.Join(filepath.Dir(p.File), named)
	if filepath.IsAbs(named) || !isWithin(path, project) {
		return "", outside
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", p.File, err)
	}
	if real, _ := filepath.EvalSymlinks(project); !isWithin(path, real) {
		return "", outside
	}
	return path, nil
}

func isWithin(path, dir string) bool {
	relative, _ := filepath.Rel(dir, path)
	return filepath.IsLocal(relative)
}

func others(keys map[string]json.RawMessage, known []string, prefix string) (rest []string) {
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if !slices.ContainsFunc(known, func(k string) bool { return strings.EqualFold(k, key) }) {
			rest = append(rest, prefix+key)
		}
	}
	return rest
}

// lineOf works because comments are blanked out in place.
func lineOf(text []byte, err error) string {
	var offset int64
	switch err := err.(type) {
	case *json.SyntaxError:
		offset = err.Offset
	case *json.UnmarshalTypeError:
		offset = err.Offset
	default:
		return ""
	}
	return fmt.Sprintf(":%d", 1+strings.Count(string(text[:offset]), "\n"))
}
