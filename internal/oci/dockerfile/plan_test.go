package dockerfile

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock/paddock/internal/dev/must"
)

// project makes files in a folder that lies beside one called outside. A text that
// starts with -> makes a link.
func project(t *testing.T, files map[string]string) string {
	top := must.Get(filepath.EvalSymlinks(t.TempDir()))
	files["../outside/Dockerfile"] = "FROM private"
	for name, text := range files {
		path := filepath.Join(top, "project", name)
		must.Do(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(text, "->"); isLink {
			must.Do(t, os.Symlink(target, path))
		} else {
			must.Do(t, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return filepath.Join(top, "project")
}

const config = ".devcontainer/devcontainer.json"

func TestADevcontainerGivesItsImageAndNamesTheRest(t *testing.T) {
	dir := project(t, map[string]string{".devcontainer/Dockerfile": "FROM base", config: "\ufeff" + `{ // as editors save it
		"name": "app", "features": {}, "initializeCommand": "true",` + "\r\n" + `
		"build": {"dockerfile": "Dockerfile", "context": "..", "target": "dev", "options": ["--volume=/:/host"],
			"args": {"URL": "https://example.com//a", "TOKEN": "${localEnv:TOKEN}"},},
	}`})
	p := must.Get(Load(filepath.Join(dir, config), ""))
	if string(p.Dockerfile) != "FROM base" || p.Context != dir || p.Target != "dev" || !maps.Equal(p.Args, map[string]string{"URL": "https://example.com//a"}) ||
		!slices.Equal(p.NotApplied, []string{"features", "initializeCommand", "build.options", "build.args.TOKEN"}) {
		t.Errorf("%+v", p)
	}
	p = must.Get(Load(filepath.Join(project(t, map[string]string{config: `{"image": "example.com/a:1"}`}), config), ""))
	if string(p.Dockerfile) != "FROM example.com/a:1\n" || p.Context != "" {
		t.Errorf("%+v", p)
	}
}

func TestNoFileLeadsOutside(t *testing.T) {
	for text, want := range map[string]string{
		`{"build": {"dockerfile": "../../outside/Dockerfile"}}`:            "outside",
		`{"build": {"dockerfile": "/etc/passwd"}}`:                         "outside",
		`{"build": {"dockerfile": "../link/Dockerfile"}}`:                  "outside",
		`{"dockerFile": "../Dockerfile", "context": "../.."}`:              "outside",
		`{"build": {"dockerfile": "../Dockerfile", "context": "../link"}}`: "outside",
		`{"image": "a\nRUN b"}`:                                            "no reference",
		`{"dockerComposeFile": "compose.yml"}`:                             "neither an image nor",
		"{\n\n\"image\": 3}":                                               "devcontainer.json:3",
		"{\n\"image\" \"a\"}":                                              "devcontainer.json:2",
		"":                                                                 "unexpected end",
		"->../../outside/Dockerfile":                                       "escapes",
	} {
		dir := project(t, map[string]string{config: text, "Dockerfile": "FROM base", "link": "->../outside"})
		if _, err := Load(filepath.Join(dir, config), ""); err == nil || !strings.Contains(strings.ReplaceAll(err.Error(), "/outside", ""), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
	for _, name := range []string{"Dockerfile", ".dockerignore"} {
		files := map[string]string{"Dockerfile": "FROM base"}
		files[name] = "->../outside/Dockerfile"
		if _, err := Load(filepath.Join(project(t, files), "Dockerfile"), ""); err == nil || !strings.Contains(err.Error(), "escapes") {
			t.Errorf("%s: %v", name, err)
		}
	}
	pipe := filepath.Join(t.TempDir(), "Dockerfile")
	must.Do(t, syscall.Mkfifo(pipe, 0o600))
	if _, err := Load(pipe, ""); err == nil || !strings.Contains(err.Error(), "not a file") {
		t.Errorf("a pipe: %v", err)
	}
}

func TestIgnoringFollowsDocker(t *testing.T) {
	dir := project(t, map[string]string{
		"Dockerfile": "\xff\xfeF\x00R\x00O\x00M\x00", ".dockerignore": "\ufeff.env\r\n# a comment\r\n/node_modules/\r\ndocs\r\n!docs/api.md\r\n**/*.log",
		"other.Dockerfile": "FROM base", "other.Dockerfile.dockerignore": "main.go",
	})
	p := must.Get(Load(dir+"/Dockerfile", ""))
	for path, want := range map[string]bool{
		".env": true, "sub/.env": false, "node_modules/": true, "docs/": false, "docs/api.md": false, "docs/draft.md": true, "a/b/c.log": true, "main.go": false,
	} {
		if name, isDir := strings.CutSuffix(path, "/"); p.Ignores(name, isDir) != want {
			t.Errorf("%s is ignored: %t", path, !want)
		}
	}
	if string(p.Dockerfile) != "FROM" || string(p.IgnoreFile()) != ".env\nnode_modules\ndocs\n!docs/api.md\n**/*.log\n" {
		t.Errorf("%q and %q", p.Dockerfile, p.IgnoreFile())
	}
	if p = must.Get(Load(dir+"/other.Dockerfile", "")); !p.Ignores("main.go", false) || p.Ignores(".env", false) {
		t.Error("a Dockerfile's own patterns do not take the place of the context's")
	}
}
