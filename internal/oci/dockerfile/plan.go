// Package dockerfile prepares what a builder in a guest is given: a Dockerfile, which
// it does not read, the files of the context, and registries that need a login.
//
// An agent may have written all of these files, so none can lead outside its folder.
package dockerfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/userpath"
)

const maxFile = bytesize.MiB

// A Plan is one build.
type Plan struct {
	File       string // as the caller named it, made absolute
	Dockerfile []byte
	Context    string // a folder on the host; empty if the build needs none
	Args       map[string]string
	Target     string
	// NotApplied names the keys of a devcontainer.json that have no effect.
	NotApplied []string

	ignored *patternmatcher.PatternMatcher
}

// Load reads a Dockerfile or a devcontainer.json. The context defaults to the folder
// of the first, and to the project of the second.
func Load(file, context string) (p Plan, err error) {
	if p.File, err = userpath.Abs(file); err != nil {
		return p, err
	}
	if context != "" {
		if context, err = userpath.Abs(context); err != nil {
			return p, err
		}
	}
	p.Args = map[string]string{}
	if filepath.Ext(p.File) == ".json" {
		err = p.readDevcontainer(cmp.Or(context, projectOf(p.File)))
	} else {
		p.Context = cmp.Or(context, filepath.Dir(p.File))
		err = p.readDockerfile(p.Context, p.File)
	}
	return p, err
}

func (p *Plan) readDockerfile(top, file string) (err error) {
	if info, err := os.Stat(p.Context); err != nil {
		return fmt.Errorf("find the context: %w", err)
	} else if !info.IsDir() {
		return errcode.Invalid.Errorf("the context %s is not a folder", p.Context)
	}
	if p.Dockerfile, err = read(top, file); err != nil {
		return err
	}
	name := file + ".dockerignore"
	text, err := read(top, name)
	if errors.Is(err, fs.ErrNotExist) {
		name = filepath.Join(p.Context, ".dockerignore")
		text, err = read(top, name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
	if err == nil {
		p.ignored, err = patternmatcher.New(patterns)
	}
	if err != nil {
		return errcode.Invalid.Errorf("%s: %w", name, err)
	}
	return nil
}

// Ignores reports whether a path in the context is left out, with all that is in it.
func (p Plan) Ignores(path string, isDir bool) bool {
	matches, _ := p.ignored.MatchesOrParentMatches(path) // the guest's builder judges again
	if !matches || !isDir {
		return matches
	}
	for _, pattern := range p.ignored.Patterns() {
		// An exception may bring back something inside.
		start, _, _ := strings.Cut(pattern.String(), "/")
		if pattern.Exclusion() && (strings.ContainsAny(start, `*?[\`) || strings.HasPrefix(path+"/", start+"/")) {
			return false
		}
	}
	return true
}

// IgnoreFile returns the patterns as the builder reads them.
func (p Plan) IgnoreFile() (text []byte) {
	if p.ignored == nil {
		return nil
	}
	for _, pattern := range p.ignored.Patterns() {
		if pattern.Exclusion() {
			text = append(text, '!')
		}
		text = fmt.Appendln(text, pattern)
	}
	return text
}

// read returns a file's text as UTF-8. It follows no link out of top, or out of the
// file's own folder if that is elsewhere.
func read(top, file string) ([]byte, error) {
	name, _ := filepath.Rel(top, file)
	if !filepath.IsLocal(name) {
		top, name = filepath.Split(file)
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("read %s, within %s: %w", file, top, errors.Unwrap(err))
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errcode.Invalid.Errorf("%s is not a file", file)
	} else if info.Size() > int64(maxFile) {
		return nil, errcode.Limit.Errorf("%s is larger than %s", file, maxFile)
	}
	return io.ReadAll(transform.NewReader(io.LimitReader(f, int64(maxFile)), unicode.BOMOverride(transform.Nop)))
}
