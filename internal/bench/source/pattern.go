package source

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// plain keeps doublestar from taking braces for alternatives, which git and shells do not.
var plain = strings.NewReplacer("{", `\{`, "}", `\}`).Replace

// literal makes a path match only itself.
var literal = strings.NewReplacer("*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`, `\`, `\\`).Replace

// ValidPattern reports whether a pattern is well formed.
func ValidPattern(pattern string) bool { return doublestar.ValidatePattern(plain(pattern)) }

// Select returns the files that a .gitignore in folder, with the patterns as its lines, would ignore.
func (m Manifest) Select(folder string, patterns ...string) Manifest {
	return slices.DeleteFunc(slices.Clone(m), func(f File) bool {
		name, inside := f.Path, true
		if folder != "" {
			name, inside = strings.CutPrefix(name, folder+"/")
		}
		// Nothing brings a file back from a folder that is matched.
		return !inside || !below(name, func(part string) bool { return lastSays(patterns, part, part != name) })
	})
}

func lastSays(patterns []string, name string, isDir bool) bool {
	for _, pattern := range slices.Backward(patterns) {
		pattern, negated := strings.CutPrefix(pattern, "!")
		pattern, onlyDirs := strings.CutSuffix(pattern, "/")
		if !strings.Contains(pattern, "/") {
			pattern = "**/" + pattern
		}
		if strings.HasSuffix(pattern, "/**") { // what is inside, and not the folder itself
			pattern += "/*"
		}
		if (isDir || !onlyDirs) && doublestar.MatchUnvalidated(plain(path.Clean("./"+pattern)), name) {
			return !negated
		}
	}
	return false
}
