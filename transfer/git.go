package transfer

import (
	"slices"
	"strings"
	"unicode"
)

// Git runs commands that a repository's configuration and hooks name, as soon
// as anything, even a shell prompt, calls it in that folder. It finds a
// repository in two ways: by the name .git, and by what a folder holds.

// gitNames are what git reads in a folder that it takes for a repository.
var gitNames = []string{
	"HEAD", "commondir", "objects", "refs", "packed-refs", "reftable", "index", "shallow", "gitdir",
	"config", "config.worktree", "hooks", "info", "modules", "worktrees", "remotes", "branches",
	"rebase-merge", "rebase-apply", "sequencer",
}

// isDotGit reports whether any file system would take name for ".git".
func isDotGit(name string) bool {
	name = plainName(name)
	return strings.EqualFold(name, ".git") || strings.EqualFold(name, "git~1")
}

// gitName returns the one of gitNames that name may stand for, or "".
func gitName(name string) string {
	name = plainName(name)
	if i := slices.IndexFunc(gitNames, func(own string) bool { return strings.EqualFold(name, own) }); i >= 0 {
		return gitNames[i]
	}
	return ""
}

// plainName drops what HFS+ ignores in a name (invisible characters) and what
// NTFS does (a stream's name, and trailing dots and spaces).
func plainName(name string) string {
	name, _, _ = strings.Cut(name, ":")
	name = strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name)
	return strings.TrimRight(name, ". ")
}

// isRepository is git's own test of a folder, without the look inside the files.
func isRepository(has func(name string) bool) bool {
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}
