package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/paddock/paddock/internal/dev/lab"
	require "github.com/paddock/paddock/internal/dev/must"
)

// listTree describes every file of a root but those that docs/containers.md says are changed.
const listTree = `cd %s; find . -xdev -mindepth 1 -regextype posix-extended \
	-regex './(.paddock|lost.found|dev|proc|sys|run|work|var/lib|usr/lib/modules|etc/(machine-id|hostname|hosts|resolv.conf|gitconfig|paddock|profile.d/00-paddock-path.sh))' -prune \
	-o -regex './(tmp|root|var|var/log)' -o -type d -printf '%%p %%y %%m %%U:%%G\n' \
	-o -printf '%%p %%y %%m %%U:%%G %%n %%s %%Ts %%l\n' -type f -exec sha256sum {} + | LC_ALL=C sort`

// works tries what Paddock promises of any guest.
func (g guest) works(t *testing.T) {
	dir := t.TempDir()
	require.Do(t, os.WriteFile(dir+"/note", []byte("kept"), 0o644))
	must(t, "push", g.Name, dir+"/note")
	must(t, "exec", g.Name, "--user", "root", "--", "sh", "-c", "cat /work/in/note >/work/out/back; echo >/undone")
	standby := fillStandby(t)
	if must(t, "revert", g.Name); !strings.Contains(must(t, "status", g.Name, "--json"), standby) {
		t.Errorf("the revert did not take %s", standby)
	}
	must(t, "exec", g.Name, "--user", "root", "--", "sh", "-c", "test ! -e /undone && echo in memory >/dev/shm/mark")
	twin := reserveGuest(t)
	must(t, "fork", g.Name, twin.Name)
	must(t, "pull", twin.Name, dir)
	if back, mark := require.Get(os.ReadFile(dir+"/back")), twin.sh(t, "cat /dev/shm/mark"); string(back) != "kept" || mark != "in memory" {
		t.Errorf("the fork has %q and %q", back, mark)
	}
	if out := must(t, "stop", twin.Name); strings.Contains(out, "force") {
		t.Error(out)
	}
	_, skipped := wantClean(t, paddock(t, "check", g.Name, "--json", "--target", lab.RebindName+":7"))
	if !slices.Contains(skipped, "image.no-machine-id") {
		t.Errorf("the host has read a filesystem that a guest wrote; it skipped %q", skipped)
	}
}

func TestLong_ImportedImagesBecomeGuests(t *testing.T) {
	registry := startRegistry(t, lab.Internet, 5443, true)
	loggedIn := invocation{Env: []string{"DOCKER_CONFIG=" + registry.Logins}}

	t.Run("glibc, from a registry", func(t *testing.T) {
		ref := require.Get(registry.Push(archiveOf("glibc"), "team/glibc:1", "--dest-compress-format=zstd"))
		paddock(t, "image", "import", "glibc", ref).wantFailure(t, 1, "refused the login", "docker login")
		made := loggedIn.makeImage(t, "import", "glibc", ref)
		if o := made.Origin; o.Source != ref || !strings.HasPrefix(o.Manifest, "sha256:") || o.Init != "paddock" || made.UpToDate {
			t.Errorf("%+v", made)
		}
		wantNoThrowaway(t)
		wantText(t, loggedIn.must(t, "image", "import", "glibc", ref), "is up to date")
		wantText(t, must(t, "image", "ls"), ref)
		g := scratchGuest(t, "--image", "glibc")

		want := lab.Operator.Sh(t, "cd %s; skopeo copy -q oci-archive:%s oci:layout:it; umoci unpack --image layout:it bundle\n"+listTree,
			t.TempDir(), archiveOf("glibc"), "bundle/rootfs")
		got := must(t, "exec", g.Name, "--user", "root", "--env", "PATH=/.paddock/bin", "--", "sh", "-c", fmt.Sprintf(listTree, "/"))
		if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" {
			t.Errorf("beside umoci's tree:\n%s", diff)
		}
		wantText(t, got, "./t/owned f 4755 70000:70001", "./t/second f 644 0:0 2", "./t/emptied/new", "./t/file d", "./t/folder f", "./t/pipe p")
		if strings.Contains(got, "/t/gone") || strings.Contains(got, "emptied/old") {
			t.Errorf("what a layer deleted is there:\n%s", got)
		}
		must(t, "exec", g.Name, "--", "/sbin/setcap", "-v", "cap_net_raw+ep", "/t/capable")

		const show = `echo "$(id -un) $(id -G) $PWD $TOOL $PATH"`
		for _, shell := range []string{"-c", "-lc"} {
			if got := must(t, "exec", g.Name, "--", "bash", shell, show); got != "dev 1001 1002 /home/dev it's here /opt/tool:/usr/bin\n" {
				t.Errorf("bash %s: %s", shell, got)
			}
		}
		g.sh(t, `test -d /run/app; touch /work/out/mine; test "$(cat /etc/machine-id)" != shared`)
		asRoot := func(script string) string {
			return must(t, "exec", g.Name, "--user", "root", "--", "bash", "-c", script)
		}
		wantText(t, asRoot("ulimit -Hn; trap -p INT QUIT; echo and no more"), "524288\nand no more")
		wantText(t, lab.Operator.Sh(t, "cd %s; paddock ssh-config %s >config; echo ls /t | sftp -F config -b - paddock-%[2]s", t.TempDir(), g.Name), "/t/linked")
		g.works(t)
		paddock(t, "image", "rm", "glibc").wantFailure(t, 1, "in use by ", g.Name)
	})

	t.Run("musl, with no shell and no accounts", func(t *testing.T) {
		made := invocation{}.makeImage(t, "import", "musl", "oci-archive:"+archiveOf("musl"))
		g := scratchGuest(t, "--image", "musl")
		if got := must(t, "exec", g.Name, "--", "hello"); got != "65532:65533 /srv/app hello from musl\n" || !slices.Equal(made.Origin.Entrypoint, []string{"/hello"}) {
			t.Errorf("%s%+v", got, made)
		}
		paddock(t, "exec", g.Name, "--", "ls").wantFailure(t, 127, "command not found")
		g.works(t)
	})

	t.Run("busybox, from Docker's archive", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "saved.tar")
		lab.Operator.Sh(t, "skopeo copy -q oci-archive:%s docker-archive:%s:busybox:1", archiveOf("static"), file)
		invocation{}.makeImage(t, "import", "static", "docker-archive:"+file)
		g := scratchGuest(t, "--image", "static")
		g.works(t)
		g.wantConsole(t)
		// The kernel finds its modules, orphans are reaped, and the server comes back.
		g.sh(t, `mkdir /l /u /w /m; mount -t overlay -o lowerdir=/l,upperdir=/u,workdir=/w overlay /m
			orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.1; done; echo >/rebooted; echo >/dev/shm/mark`)
		g.try(t, "kill -9 $PPID")
		lab.WaitFor(t, "the server", func() bool { return g.try(t, "true").Status == 0 })
		g.try(t, "reboot")
		lab.WaitFor(t, "the reboot", func() bool {
			return g.try(t, "test ! -e /dev/shm/mark; test -e /rebooted; test -e /work/out/back").Status == 0
		})
	})

	t.Run("systemd", func(t *testing.T) {
		made := invocation{}.makeImage(t, "import", "systemd", "oci-archive:"+archiveOf("systemd"))
		g := scratchGuest(t, "--image", "systemd")
		if state := g.sh(t, "systemctl is-active mine"); state != "active" || made.Origin.Init != "systemd" {
			t.Errorf("its service is %s, under %s", state, made.Origin.Init)
		}
		if out := must(t, "stop", g.Name); strings.Contains(out, "force") {
			t.Error(out)
		}
	})
}

func TestLong_AUsersImagesAreTheirOwn(t *testing.T) {
	withoutStandbys(t)
	alice, bob := addUser(t, lab.Alice), addUser(t, lab.Bob, "--disk", "1G")
	source := "oci-archive:" + archiveOf("musl")
	bob.run(t, "image", "import", "mine", source).wantFailure(t, 1, "quota")
	alice.run(t, "image", "import", "default", source).wantFailure(t, 1, "needed to make others")
	made := alice.makeImage(t, "import", "mine", source)
	wantNoThrowaway(t)
	if made.Owner != "alice" {
		t.Errorf("%+v", made)
	}

	must(t, "user", "add", "bob", "--disk", "500G")
	root := fmt.Sprintf("%s/.users/%d/%s/root.raw", lab.Home().Images(), lab.Alice.ID, made.Digest)
	const read = "head -c1 %s >/dev/null 2>&1 && echo yes || echo no"
	if hers, his := alice.bash(t, read, root), bob.bash(t, read, root); hers != "yes" || his != "no" {
		t.Errorf("Alice can read it: %s; Bob: %s", hers, his)
	}
	for _, name := range []string{"mine", made.Digest} {
		bob.run(t, "up", lab.UniqueName("bobs"), "--image", name).wantFailure(t, 1, "no such image")
		bob.run(t, "image", "rm", name).wantFailure(t, 1, "no such image")
	}
	alice.run(t, "image", "rm", "default").wantFailure(t, 1, "only root")
	if list := bob.must(t, "image", "ls"); strings.Contains(list, "mine") {
		t.Errorf("Bob sees:\n%s", list)
	}
	wantText(t, must(t, "image", "ls"), "mine", "alice")
	if used := decode[[]struct{ Used struct{ Disk int64 } }](t, alice.must(t, "user", "ls", "--json")); used[0].Used.Disk < made.Size || used[0].Used.Disk > 2*made.Size {
		t.Errorf("an image of %d bytes counts for %v", made.Size, used)
	}
	bob.run(t, "up", fmt.Sprintf("build-app-0000-u%d", lab.Alice.ID)).wantFailure(t, 1, "another account's builds")

	// A run needs git, which the image lacks.
	project := invocation{User: lab.Alice, Dir: newProject(t, "app")}
	name := lab.UniqueName("run")
	out := project.must(t, "run", "--name", name, "--image", "mine", "--cpus", "1", "--memory", "512M", "--", "sh", "-c", "/hello >greeting; cat greeting")
	wantText(t, out, "65532:65533 /work/in/app")
	wantText(t, project.bash(t, "git show paddock/%s:greeting", name), "hello from musl")

	s := startServer(t, "--memory", "512M")
	wantText(t, s.sdk(t, `const box = await Sandbox.create('mine')
		await box.files.write('/work/out/note', 'written')
		console.log((await box.commands.run('/hello; cat /work/out/note')).stdout)
		await box.kill()
		await assert.rejects(Sandbox.create('registry.example.com/other:1'), /no such image/)`), "65532:65533", "written")

	alice.makeImage(t, "import", "mine", "oci-archive:"+archiveOf("static"))
	if list := alice.must(t, "image", "ls", "--json"); strings.Contains(list, made.Digest) {
		t.Errorf("the image that was replaced stays:\n%s", list)
	}
	alice.must(t, "image", "rm", "mine")
}

func TestAKilledImportLeavesNothingHalfMade(t *testing.T) {
	withoutStandbys(t)
	args := []string{"image", "import", "killed", "oci-archive:" + archiveOf("static"), "--verbose"}
	before := must(t, "image", "ls", "--json")
	killAt := func(in invocation, step string) {
		s := in.startStepping(t, args...)
		s.past(t, step)
		s.kill()
	}
	gone := func() bool { return throwaways(t) == "" }

	// Whoever is left removes the guest: the service, or the warden.
	killAt(addUser(t, lab.Alice), "Starting a guest to unpack them in")
	lab.WaitFor(t, "the service to tidy up", gone)
	killAt(invocation{}, "Unpacking")
	if gone() {
		t.Fatal("control: there was no guest to remove")
	}
	lab.WaitFor(t, "the warden to tidy up", gone)

	// Otherwise the next command on an image does.
	for _, step := range []string{"prepare /work", "write the identity", "Computing the digest"} {
		killAt(invocation{}, step)
		if now := must(t, "image", "ls", "--json"); now != before {
			t.Errorf("after a kill at %q, the images are:\n%s", step, now)
		}
	}
	paddock(t, "image", "rm", "killed").wantFailure(t, 1, "no such image")
	wantNoThrowaway(t)
	if left, _ := os.ReadDir(lab.Home().Images() + "/.building"); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
