package source

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/format/bytesize"
)

// Kind is all that git remembers of a file's mode.
type Kind string

// The kinds of file.
const (
	Plain      Kind = ""
	Executable Kind = "executable"
	Link       Kind = "link"
)

// File is one file of a snapshot.
type File struct {
	Path   string        `json:"path"`
	Kind   Kind          `json:"kind,omitempty"`
	Size   bytesize.Size `json:"size"`
	SHA256 string        `json:"sha256"`
}

// Manifest lists files in the order of their paths.
type Manifest []File

// With returns the files of m and of over, which wins where both have a path.
func (m Manifest) With(over Manifest) Manifest {
	all := slices.Concat(over, m)
	slices.SortStableFunc(all, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(all, func(a, b File) bool { return a.Path == b.Path })
}

// Digest is equal for equal files, whether they came from a ref or a worktree.
func (m Manifest) Digest() string {
	digest := sha256.New()
	for _, f := range m {
		fmt.Fprintf(digest, "%s\x00%s\x00%s\x00", f.Path, f.Kind, f.SHA256)
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

// Size is the total of the files' sizes.
func (m Manifest) Size() (total bytesize.Size) {
	for _, f := range m {
		total += f.Size
	}
	return total
}

// Changes describes how m differs from before, as in "adds a" and "changes b".
func (m Manifest) Changes(before Manifest) []string {
	old := make(map[string]File, len(before))
	for _, f := range before {
		old[f.Path] = f
	}
	var changes []string
	for _, f := range m {
		if was, ok := old[f.Path]; !ok {
			changes = append(changes, "adds "+f.Path)
		} else if was != f {
			changes = append(changes, "changes "+f.Path)
		}
		delete(old, f.Path)
	}
	for _, f := range before {
		if _, ok := old[f.Path]; ok {
			changes = append(changes, "removes "+f.Path)
		}
	}
	return changes
}
