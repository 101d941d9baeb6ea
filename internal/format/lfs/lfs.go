// Package lfs reads what Git LFS stores, without running it. LFS keeps a file's contents in
// a store beside the repository, under their SHA-256, and commits a pointer to them.
package lfs

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
)

// MaxPointer is a size that no pointer reaches.
const MaxPointer = 1024

var pointer = regexp.MustCompile(`(?s)^version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?:.*\n)?oid sha256:([0-9a-f]{64})\r?\n`)

// PointsTo returns the object that a file stands for, or "" if it is no pointer.
func PointsTo(content []byte) string {
	if m := pointer.FindSubmatch(content); m != nil && len(content) < MaxPointer {
		return string(m[1])
	}
	return ""
}

// Store returns the folder of a repository's objects, given its lfs.storage setting.
func Store(commonDir, storage string) string {
	dir := cmp.Or(storage, "lfs")
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(commonDir, dir)
	}
	return filepath.Join(dir, "objects")
}

// Path is where a store has an object.
func Path(oid string) string { return path.Join(oid[:2], oid[2:4], oid) }
