//go:build slow

package e2e

import (
	"fmt"
	"net/netip"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/internal/dev/containers"
	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
)

func TestAPodIsAGuest(t *testing.T) {
	s := newSpace(t)
	p := s.pod("task", alice, `echo "in $PWD on $(nproc) with $1 and $2"; echo "$GREETING $c_colour $NAME $MEMORY"; /opt/tools/hello; cat /etc/one.conf
		echo to stderr >&2; grep MemTotal /proc/meminfo; df -BG --output=size /work
		mkdir -p /work/out/deep; echo 42 >/work/out/deep/answer; curl -fsS http://www.example.com/; exit 7`,
		`container:
  args: [bash, '$(GREETING)', 'two  words; $$(HOME) $(UNSET)']
  workingDir: /srv/new
  envFrom: [{prefix: c_, configMapRef: {name: settings}}]
  env:
    - {name: GREETING, value: 'hello $(c_colour)'}
    - {name: NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
  resources: {limits: {cpu: 1500m, memory: 512Mi, ephemeral-storage: 2Gi}}
  volumeMounts: [{name: tools, mountPath: /opt/tools}, {name: tools, mountPath: /etc/one.conf, subPath: colour}]
spec:
  volumes: [{name: tools, configMap: {name: settings, defaultMode: 0755}}]`)
	p.waits("CreateContainerConfigError")
	wantText(t, p.container().State.Waiting.Message, `"settings"`)
	s.kubectl("create", "configmap", "settings", "--from-literal=colour=green", "--from-literal=hello=echo from a script")
	p.exits(7, "Error")

	logs := p.logs()
	wantText(t, logs, "in /srv/new on 2 with hello green and two  words; $(HOME) $(UNSET)\n", "hello green green task 512\n", "from a script\ngreen", "to stderr\n", " 2G\n")
	var memory int
	if fmt.Sscan(logs[strings.Index(logs, "MemTotal:")+9:], &memory); memory < 400<<10 || memory > 512<<10 {
		t.Errorf("the guest has %d KiB", memory)
	}
	if left := guests(); len(left) > 0 {
		t.Errorf("a Pod that has ended has the guest %s", left)
	}

	s.kubectl("delete", "pod", p.name)
	read := p.results(alice)
	wantText(t, read("out/deep/answer"), "42")
	wantText(t, read("output.log"), logs)
	wantText(t, read("connections.jsonl"), `"host":"www.example.com"`, `"dst":"`+lab.Internet.Addr.String(), `"verdict":"allow"`)
	wantText(t, read("result.json"), `"exitCode": 7`, `"phase": "Failed"`, "www.example.com", "kept_until")
	wantText(t, s.kubectl("get", "--raw", "/api/v1/nodes/alice/proxy/results/"), s.name+"/task/")
	wantFailure(t, s.command("get", "--raw", p.resultsURL(bob)), 1, "NotFound")
}

func TestAMountedConfigMapIsRenewed(t *testing.T) {
	s := newSpace(t)
	s.kubectl("create", "configmap", "c", "--from-literal=stays=old", "--from-literal=goes=old")
	p := s.pod("task", alice, `echo began; until grep -q new /c/stays; do sleep 0.2; done; echo $(ls /c) $(cat /fixed) $STAYS`, `
container:
  env: [{name: STAYS, valueFrom: {configMapKeyRef: {name: c, key: stays}}}]
  volumeMounts: [{name: c, mountPath: /c}, {name: c, mountPath: /fixed, subPath: stays}]
spec: {volumes: [{name: c, configMap: {name: c}}]}`).prints("began")
	alice.kill() // the next has to know what this one has put there
	s.kubectl("patch", "configmap", "c", "-p", `{"data": {"stays": "new", "goes": null}}`)
	alice.start()
	p.exits(0, "Completed")
	wantText(t, p.logs(), "\nstays old old\n")
}

func TestARestartHasANewRootAndTheSameVolumes(t *testing.T) {
	s := newSpace(t)
	const script = `test ! -e /dirty; touch /dirty; echo run >>/scratch/runs; echo run >>/work/out/runs; n=$(wc -l </scratch/runs); echo "run $n"; test $n = 2`
	const scratch = `{container: {volumeMounts: [{name: s, mountPath: /scratch}]}, spec: {volumes: [{name: s, emptyDir: {}}]}}`
	p := s.pod("twice", alice, script, scratch, "spec: {restartPolicy: OnFailure}")
	always := s.pod("always", bob, "true", "spec: {restartPolicy: Always}")
	p.waits("CrashLoopBackOff")
	p.exits(0, "Completed")
	c := p.container()
	if last := c.LastTerminationState.Terminated; c.RestartCount != 1 || last.ExitCode != 1 || c.State.Terminated.StartedAt.Sub(last.FinishedAt.Time) < 9*time.Second {
		t.Errorf("got %+v", c)
	}
	if got := p.logs("--previous") + p.logs() + p.results(alice)("out/runs"); got != "run 1\nrun 2\nrun\nrun\n" {
		t.Errorf("got %q", got)
	}
	waitFor(t, "a restart after success", func() bool { return always.container().RestartCount > 0 })
}

func TestAPodIsEndedInGoodOrder(t *testing.T) {
	const polite = `trap 'sleep 3; echo goodbye | tee /work/out/last; exit 0' TERM; echo began; while :; do sleep 1 || :; done`
	const deaf = `trap '' TERM; echo began | tee /work/out/last; sleep 1000`

	t.Run("within its grace period", func(t *testing.T) {
		s := newSpace(t)
		p := s.pod("polite", alice, polite).prints("began")
		s.kubectl("delete", "pod", p.name)
		wantText(t, p.results(alice)("out/last")+p.results(alice)("result.json"), "goodbye", `"phase": "Succeeded"`)
	})
	t.Run("after it", func(t *testing.T) {
		s := newSpace(t)
		p := s.pod("deaf", alice, deaf, "spec: {terminationGracePeriodSeconds: 5}").prints("began")
		asked := time.Now()
		s.kubectl("delete", "pod", p.name)
		if took := time.Since(asked); took < 5*time.Second {
			t.Errorf("it was killed after %s", took)
		}
		wantText(t, p.results(alice)("result.json"), `"exitCode": 137`)
	})
	t.Run("by its deadline", func(t *testing.T) {
		s := newSpace(t)
		p := s.pod("late", alice, polite, "spec: {restartPolicy: OnFailure, activeDeadlineSeconds: 1000}").prints("began")
		s.kubectl("patch", "pod", p.name, "-p", `{"spec": {"activeDeadlineSeconds": 1}}`)
		p.isRefused("DeadlineExceeded", "deadline")
		wantText(t, p.logs(), "goodbye")

		s.pod("unstarted", alice, "true", `{spec: {activeDeadlineSeconds: 2}, container: {envFrom: [{configMapRef: {name: absent}}]}}`).isRefused("DeadlineExceeded")
	})
	t.Run("by the host, if the guest will not", func(t *testing.T) {
		s := newSpace(t)
		p := s.pod("frozen", alice, `echo kept >/work/out/last; sync; echo began; sleep 2; pkill -STOP -f '[p]addock.* guestd'; sleep 1000`,
			"spec: {terminationGracePeriodSeconds: 1}").prints("began")
		time.Sleep(4 * time.Second)
		s.kubectl("delete", "pod", p.name)
		wantText(t, p.results(alice)("out/last")+p.results(alice)("result.json"), "kept", "no exit code of its own")
		p.event("Forced")
	})
}

func TestAPodThatBreaksItsGuest(t *testing.T) {
	s := newSpace(t)
	hog := s.pod("hog", alice, `exec perl -e '$a .= "x" x 1e7 while 1'`, "container: {resources: {limits: {memory: 256Mi}}}")
	off := s.pod("off", bob, `echo kept >/work/out/last; sync; echo o >/proc/sysrq-trigger; sleep 1000`)
	hog.exits(137, "OOMKilled")
	off.exits(137, "Error")
	wantText(t, off.results(bob)("out/last"), "kept")

	wrecker := s.pod("wrecker", alice, `echo kept >/work/out/last; rm /usr/bin/rsync /usr/bin/find`)
	absent := s.pod("absent", bob, "", "container: {command: [no-such-program]}")
	wrecker.exits(0, "Completed")
	wantText(t, wrecker.results(alice)("out/last"), "kept")
	absent.exits(127, "Error")

	spoiler := s.pod("spoiler", alice, `echo kept >/work/out/last; sync; fsfreeze -f /work; dd if=/dev/zero of=/dev/vdb bs=4k count=1 oflag=direct; echo o >/proc/sysrq-trigger; sleep 1000`)
	wantText(t, spoiler.ends(corev1.PodFailed).Message, "stays on the node")
	paddock(t, "work", "rm", spoiler.guest(), "--yes")
}

func TestResultsAreKeptForTheirTime(t *testing.T) {
	s := newSpace(t)
	linker := s.pod("linker", alice, `cd /work/out; echo kept >plain; ln -s plain near; ln -s /etc/passwd far`)
	linker.exits(0, "Completed")
	wantText(t, linker.event("LinksDropped")+linker.results(alice)("out/near"), ": far\nkept")
	sparse := s.pod("sparse", alice, "truncate -s 2G /work/out/large", "container: {resources: {limits: {ephemeral-storage: 1Gi}}}")
	wantText(t, sparse.ends(corev1.PodSucceeded).Message, "1 GiB")

	p := s.pod("left", alice, `cd /work/out; echo kept >plain; mkdir .git; echo stays >.git/HEAD`, "container: {resources: {limits: {ephemeral-storage: 200Gi}}}")
	wantText(t, p.ends(corev1.PodSucceeded).Message+p.event("ResultsLeft"), ".git was not pulled", p.guest())
	wantText(t, p.results(alice)("out/plain"), "kept")
	if disks := paddock(t, "work", "ls"); strings.Contains(disks, linker.guest()) {
		t.Errorf("a link keeps a disk: %s", disks)
	}
	output(t, alice.command("paddock", "up", p.guest(), "--cpus", "1", "--memory", "1G"))
	wantText(t, output(t, alice.command("paddock", "exec", p.guest(), "--", "cat", "out/.git/HEAD")), "stays")
	output(t, alice.command("paddock", "destroy", p.guest(), "--yes"))
	isPressed := func() bool {
		return slices.ContainsFunc(alice.get().Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeDiskPressure })
	}
	waitFor(t, "the node to take no more", isPressed)

	alice.restart(t, "--keep", "1s")
	waitFor(t, "the results to go", func() bool {
		_, err := run(s.command("get", "--raw", p.resultsURL(alice)))
		return err != nil
	})
	wantFailure(t, exec.Command("paddock", "log", p.guest()), 1)
	if left := paddock(t, "work", "ls"); strings.Contains(left, p.guest()) {
		t.Errorf("/work is left: %s", left)
	}
	waitFor(t, "the node to take Pods again", func() bool { return !isPressed() })
}

func TestWhatIsNotSupportedIsNamed(t *testing.T) {
	s := newSpace(t)
	for words, overlay := range map[string]string{
		"the volume v (hostPath)": "spec: {volumes: [{name: v, hostPath: {path: /}}]}",
		"hostNetwork":             "spec: {hostNetwork: true}",
		"several containers":      "spec: {containers: [{}, {name: second, image: default}]}",
	} {
		s.pod(lab.UniqueName("p"), alice, "true", overlay).isRefused("Unsupported", words)
	}
	s.pod("large", alice, "true", "container: {resources: {requests: {cpu: 1}, limits: {cpu: 5}}}").isRefused("Forbidden", "5 CPUs")
	s.pod("nobody", alice, "true", "container: {securityContext: {runAsUser: 4242}}").isRefused("StartError", "4242")
}

func TestAPodWaitsForQuota(t *testing.T) {
	s := newSpace(t)
	const most = "container: {resources: {requests: {memory: 1Mi}, limits: {memory: 3Gi}}}"
	first := s.pod("first", alice, "echo began; sleep 1000", most).prints("began")
	second := s.pod("second", alice, "true", most)
	second.waits("WaitingForRoom")
	s.kubectl("delete", "pod", first.name)
	second.exits(0, "Completed")
}

func TestAnImageComesOnlyFromANamedRegistry(t *testing.T) {
	s, files := newSpace(t), t.TempDir()
	must.Do(t, containers.Make(files, "musl"))
	r := must.Get(containers.Start(files, lab.Internet, netip.AddrPortFrom(lab.InternetSpare, 5000), false))
	defer r.Stop()
	named, other := must.Get(r.Push(files+"/musl.tar", "team/app:1")), must.Get(r.Push(files+"/musl.tar", "teamwork/app:1"))
	with := func(image string, more ...string) pod {
		return s.pod(lab.UniqueName("p"), alice, "", append(more, fmt.Sprintf("container: {command: [], image: %q}", image))...)
	}
	with(named).isRefused("Forbidden", "has named: none")

	alice.restart(t, "--registry", r.Host+"/team")
	with(other).isRefused("Forbidden", "teamwork/app")
	with("oci-archive:" + files + "/musl.tar").ends(corev1.PodFailed)
	never := with(named, "container: {imagePullPolicy: Never}")
	never.waits("ErrImageNeverPull")
	p := with(named)
	p.exits(0, "Completed")
	wantText(t, p.logs()+p.container().ImageID, "65532:65533 /srv/app hello from musl", "@sha256:")
	never.exits(0, "Completed")

	s.kubectl("create", "configmap", "c", "--from-literal=a=b")
	p = with(named, `{spec: {volumes: [{name: e, emptyDir: {}}, {name: c, configMap: {name: c, defaultMode: 0400}}]},
  container: {volumeMounts: [{name: e, mountPath: /tmp}, {name: c, mountPath: /c}]}}`, "container: {env: [{name: GREETING, value: mine}], workingDir: /tmp, securityContext: {runAsUser: 7, runAsGroup: 8, runAsNonRoot: true}}")
	p.exits(0, "Completed")
	wantText(t, p.logs(), "7:8 /tmp mine")
	if pulls := p.events("Pulling"); len(pulls) > 0 {
		t.Errorf("an image that is there was pulled: %v", pulls)
	}
	with(r.Host + "/team/absent:1").waits("ErrImagePull")

	fetched := regexp.MustCompile(`pod-[0-9a-f]{20}`).FindString(paddock(t, "image", "ls"))
	with(fetched).isRefused("Forbidden", fetched)
	alice.restart(t) // with no registry, no Pod has a use for it
	waitFor(t, "the image to go", func() bool { return !strings.Contains(paddock(t, "image", "ls"), fetched) })
}
