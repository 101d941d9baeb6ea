package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/dev/containers"
	"github.com/paddock/paddock/internal/dev/lab"
	require "github.com/paddock/paddock/internal/dev/must"
)

func TestLong_DockerfilesAreBuiltInAGuardedGuest(t *testing.T) {
	withoutStandbys(t)
	alice := addUser(t, lab.Alice)
	private, public, onLAN := startRegistry(t, lab.Internet, 5444, true), startRegistry(t, lab.Internet, 5445, false), startRegistry(t, lab.LAN, 5446, true)
	refs := map[*containers.Registry]string{}
	for _, r := range []*containers.Registry{private, public, onLAN} {
		refs[r] = require.Get(r.Push(archiveOf("static"), "base:1"))
	}
	dir := lastingDir("context")
	write := func(name, format string, args ...any) string {
		path := filepath.Join(dir, name)
		require.Do(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o644))
		return path
	}
	alice.Env = []string{"DOCKER_CONFIG=" + private.Logins}
	small := []string{"--cpus", "1", "--memory", "1G", "--cache", "2G"}
	build := func(file string, flags ...string) []string {
		return slices.Concat([]string{"build", "app", "--dockerfile", file}, small, flags)
	}
	try := func(in invocation, args []string) result { return in.run(t, append([]string{"image"}, args...)...) }

	// A step looks for the login wherever the builder might keep it.
	file := write("Dockerfile", `FROM %s AS first
ARG WORD=unset
COPY . /context
RUN echo $WORD >/word; cat /proc/sys/kernel/random/uuid >/once; wget -qO /page http://%s/; \
    wget -qO /other http://other.example.com/ || echo refused >/other; \
    grep -rl 'correct-hors[e]\|YnVpbGRlcjpjb3JyZWN[0]' /proc/[0-9]*/environ /proc/1/root/etc/containers /proc/1/root/var/tmp/build /proc/1/root/root >/login; \
    ls /proc/1/root/var/tmp/build/context >/sent
FROM %s
COPY --from=first /word /once /page /other /login /sent /
COPY --from=first /context /context
ENV MADE=here
`, refs[private], lab.WebName, refs[public])
	write("kept.txt", "kept")
	write("notes/a.log", "ignored")
	write("notes/wanted.log", "wanted")
	write(".env", "GITHUB_TOKEN=ghp_%s\n", strings.Repeat("aB3dE9", 6))
	flags := []string{"--build-arg", "WORD=two words", "--allow", private.Host + "," + public.Host + "," + lab.WebName}
	withLogin := append([]string{"--login", private.Host}, flags...)

	try(alice, build(file, withLogin...)).wantFailure(t, 1, ".env", "nothing was sent", ".dockerignore")
	write(".dockerignore", ".env\r\n**/*.log\r\n!notes/wanted.log\r\n")
	try(alice, build(file, flags...)).wantFailure(t, 1, "the build failed", "authentication required")
	made := alice.makeImage(t, build(file, withLogin...)...)
	wantNoThrowaway(t)

	g := guest{lab.UniqueName("built")}
	alice.must(t, "up", g.Name, "--image", "app", "--cpus", "1", "--memory", "512M")
	t.Cleanup(func() { paddock(t, "destroy", g.Name) })
	got := g.sh(t, "cat /word /page /other /login /sent; find /context -type f | sort; echo $MADE")
	if want := "two words\n" + lab.Greeting + "refused\nDockerfile\nkept.txt\nnotes\n" +
		"/context/.dockerignore\n/context/Dockerfile\n/context/kept.txt\n/context/notes/wanted.log\nhere"; got != want {
		t.Errorf("the image has:\n%s", got)
	}
	name := func(r *containers.Registry) string { return strings.Split(r.Host, ":")[0] }
	wantText(t, alice.must(t, "log", made.Builder, "--summary"), name(private), name(public), lab.WebName)
	wantText(t, alice.must(t, "log", made.Builder, "--denied"), "other.example.com")
	if again := alice.makeImage(t, build(file, withLogin...)...); !again.UpToDate || again.Digest != made.Digest {
		t.Errorf("a second build did not use the cache: %+v", again)
	}

	// A registry that a user types is reached, and one that a file names is judged by the guard, login or not.
	atHome := invocation{User: lab.Alice, Env: []string{"DOCKER_CONFIG=" + onLAN.Logins}}
	try(atHome, []string{"import", "near", refs[onLAN], "--max-size", "1M"}).wantFailure(t, 1, "more than the limit of 1 MiB", "--max-size")
	config := write(".devcontainer/devcontainer.json", `{"image": %q, /* and */ "initializeCommand": "touch %s/ran", "mounts": [],}`, refs[onLAN], dir)
	try(atHome, build(config, "--login", onLAN.Host)).wantFailure(t, 1, "not applied: initializeCommand, mounts", "cannot be reached")
	wantText(t, alice.must(t, "log", made.Builder, "--denied"), name(onLAN))
	if _, err := os.Stat(dir + "/ran"); err == nil {
		t.Error("a command of the file's ran on the host")
	}

	alice.must(t, "destroy", g.Name)
	alice.must(t, "image", "rm", "app")
	if disks := alice.must(t, "work", "ls"); strings.Contains(disks, made.Builder) {
		t.Errorf("the cache outlives its image:\n%s", disks)
	}
}
