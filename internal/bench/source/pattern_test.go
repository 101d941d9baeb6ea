package source

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/dev/must"
)

func TestPatternsMeanWhatTheyDoToGit(t *testing.T) {
	dir := t.TempDir()
	var all Manifest
	for _, folder := range []string{"", "svc/", "svc/a/", "svc/a/b/", "svc/b/", "svc/b/a/"} {
		for _, name := range []string{"x_test.go", "x.go", "{y,z}", "y", ".hidden"} {
			must.Do(t, os.MkdirAll(filepath.Join(dir, folder), 0o755), os.WriteFile(filepath.Join(dir, folder, name), nil, 0o644))
			all = all.With(Manifest{{Path: folder + name}})
		}
	}
	must.Do(t, exec.Command("git", "init", "-q", dir).Run())
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	for range 300 {
		var patterns []string
		for range 1 + r.IntN(3) {
			patterns = append(patterns, pick("", "", "!")+pick("", "", "/", "**/", "a/", "*/", "a/**/")+
				pick("a", "b", "*", "**", "*_test.go", "x.g?", "[!x]*", "{y,z}", "y")+pick("", "", "", "/", "/**"))
		}
		must.Do(t, os.WriteFile(dir+"/svc/.gitignore", []byte(strings.Join(patterns, "\n")), 0o644))
		want := must.Get(Repo(dir).list(t.Context(), "ls-files", "-z", "--others", "--ignored", "--exclude-per-directory=.gitignore", ":!svc/.gitignore"))
		var got []string
		for _, f := range all.Select("svc", patterns...) {
			got = append(got, f.Path)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q selects\n%q, and git\n%q", patterns, got, want)
		}
	}
}
