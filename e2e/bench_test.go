package e2e

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock/paddock/internal/bench/benchtest"
	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/dev/lab"
)

// benchProject is a repository of Alice's, whose profile "vm" runs on the guest.
func benchProject(t *testing.T, g guest, flags ...string) *benchtest.Project {
	p := benchtest.NewProject(t)
	p.Bench(t, append([]string{"profile", "set", "vm", "--runner", "guest", "--guest", g.Name}, flags...)...).Want(t, 0)
	return p
}

func TestLong_GuestRunnerConforms(t *testing.T) {
	g, p, scratch := sharedGuest(t), benchtest.NewProject(t), "/tmp/"+lab.UniqueName("scratch")
	g.sh(t, "mkdir %s", scratch)
	benchtest.Conform(t, p, benchtest.Target{
		Flags:   []string{"--runner", "guest", "--guest", g.Name},
		Scratch: scratch,
		Shell:   func(t *testing.T, script string) string { return g.sh(t, "%s", script) },
	})
	if left := g.sh(t, "find /work/in/paddock-bench /work/out/paddock-bench -mindepth 1"); left != "" {
		t.Errorf("trials left files in the guest:\n%s", left)
	}
}

func TestBenchRecordsWhatEntersAndLeavesAGuest(t *testing.T) {
	g := sharedGuest(t)
	// The benchmark also plants things in its own evidence, behind the harness's back.
	p := benchProject(t, g).Simple(t, benchtest.Once+"env = ['LICENCE']", fmt.Sprintf(`
		curl -s http://%s http://%s:%d
		planted=/work/out/paddock-bench/$PADDOCK_TRIAL/artifacts
		mkdir $planted; cd $planted; ln -s /etc/passwd link; mkfifo pipe; echo data >file; chmod 4755 file
		`, lab.WebName, lab.LAN.Addr, lab.EchoPort)+benchtest.Reports("1"))
	licence := lab.UniqueName("licence")
	p.Env = append(p.Env, "LICENCE="+licence)
	p.Write(t, ".env", "DATABASE_PASSWORD=Zq8vLw3nTx7e\n")

	o := p.Bench(t, "baseline", "r", "--profile", "vm", "--ref", ".")
	p.WantNoResult(t, o, "r", evidence.Failed, "nothing was sent", ".env:1")
	wantText(t, o.Stderr, "--allow-secrets")
	fingerprint := fmt.Sprintf("sha256:%.6x", sha256.Sum256([]byte(licence)))
	if exposed := must(t, "secret", "exposed", g.Name); strings.Contains(exposed, fingerprint) {
		t.Errorf("a trial that was never sent exposed its variable:\n%s", exposed)
	}

	report := p.Bench(t, "baseline", "r", "--profile", "vm", "--ref", ".", "--allow-secrets").Want(t, 0)
	wantText(t, must(t, "secret", "exposed", g.Name), fingerprint, "bench", "$LICENCE", "source/.env:1")
	wantText(t, must(t, "log", g.Name, "--kind", "exec"), "bench sh run.sh, by alice")

	trial, _ := p.Last(t, "r")
	accel := g.status(t).Accel
	if f := trial.Fingerprint; f.Get("accelerator") != accel || f.Get("host cpu") == "none" || !strings.Contains(must(t, "image", "ls", "--json"), f.Get("image")) {
		t.Errorf("the fingerprint is %q", f)
	}
	if strings.Contains(report, "emulated") != (accel == "tcg") {
		t.Errorf("the accelerator is %s, and the report is:\n%s", accel, report)
	}
	for _, want := range []evidence.Connections{
		{Verdict: "allow", Proto: "tcp", Dst: lab.Internet.Addr, Port: 80, Host: lab.WebName, Count: 1},
		{Verdict: "deny", Proto: "tcp", Dst: lab.LAN.Addr, Port: lab.EchoPort, Count: 1},
	} {
		if !slices.ContainsFunc(trial.Network.Connections, func(c evidence.Connections) bool {
			c.Count = min(c.Count, 1) // a slow guest sends its SYN again
			return c == want
		}) {
			t.Errorf("%+v is not among the trial's connections: %+v", want, trial.Network)
		}
	}
	if got := p.Sh(t, `cd "$1"; stat -c '%n %a' *`, trial.Dir.Artifacts()); got != "file 644\n" {
		t.Errorf("of the planted files, these arrived:\n%s", got)
	}
}

func TestBenchGetsTheGuestsVariablesAndSurvivesThem(t *testing.T) {
	g := sharedGuest(t)
	t.Cleanup(func() { must(t, "revert", g.Name) })
	g.sh(t, `echo 'root - fsize 0' >>/etc/security/limits.conf; printf '%%s\n' 'PATH="/opt/tool/bin:$PATH"' TOOL=chosen >>/etc/environment`)
	p := benchProject(t, g).Simple(t, benchtest.Once, `[ "$TOOL" = chosen ] && `+benchtest.Reports("1"))
	p.Bench(t, "baseline", "r", "--profile", "vm").Want(t, 0)
}

// It also reverts under a running trial, which is how a guest vanishes.
func TestBenchRevertsBeforeEachTrial(t *testing.T) {
	g := sharedGuest(t)
	p := benchProject(t, g, "--revert").Simple(t, benchtest.Once+"checks = [['sh', 'check.sh']]", benchtest.Reports("1"))
	p.Write(t, "check.sh", `touch /etc/mark "$PADDOCK_CACHE/mark"`)
	p.Commit(t)
	p.WantNoResult(t, p.Bench(t, "baseline", "r", "--profile", "vm"), "r", evidence.Failed, "only root can revert")

	p.Sudo = true
	p.Bench(t, "baseline", "r", "--profile", "vm").Want(t, 0)
	p.Bench(t, "try", "r", "main").Want(t, 0)
	g.sh(t, "test -e /etc/mark; rm /usr/bin/sh") // as a careless candidate might

	p.Write(t, "check.sh", `[ -e /etc/mark ] || root=clean; [ -e "$PADDOCK_CACHE/mark" ] && cache=warm; echo "root $root, cache $cache"; sleep 600`)
	try := p.Start(t, "try", "r", ".")
	p.AwaitLog(t, "r", ", cache ")
	p.WantNoResult(t, p.Bench(t, "try", "r", "main"), "r", evidence.Failed, "another trial is running")
	must(t, "revert", g.Name)
	try.Wait().Want(t, 1, "Its output", "root clean, cache warm")
	p.Bench(t, "resume", "r").Want(t, 0, "no trial to collect")

	p.Sudo = false
	p.Bench(t, "compare", "r").Want(t, 0, "reverted before each trial")
	if foreign := p.Sh(t, "find .paddock ! -user alice"); foreign != "" {
		t.Errorf("sudo left evidence that is not Alice's:\n%s", foreign)
	}
}

func TestBenchGivesEachTrialAFreshGuest(t *testing.T) {
	alice, prepared := addUser(t, lab.Alice), lab.UniqueName("prepared")
	alice.must(t, "up", prepared, "--cpus", "1", "--memory", "512M")
	alice.must(t, "exec", prepared, "--", "sh", "-c", "echo 7 >/dev/shm/tool")
	p := benchtest.NewProject(t).Simple(t, benchtest.Once+"checks = [['sh', 'check.sh']]", benchtest.Reports("$(cat /dev/shm/tool || echo 1)"))
	p.Write(t, "check.sh", `test ! -e "$PADDOCK_CACHE/left" && touch "$PADDOCK_CACHE/left"`)
	p.Commit(t)
	p.Bench(t, "profile", "set", "image", "--runner", "guest", "--image", "default", "--cpus", "1", "--memory", "512M").Want(t, 0)
	p.Bench(t, "profile", "set", "fork", "--runner", "guest", "--from", prepared).Want(t, 0)
	p.Bench(t, "baseline", "image", "--profile", "image").Want(t, 0, "a fresh guest of the image default", " 1 to 1 ")
	p.Bench(t, "try", "image", ".").Want(t, 0)
	p.Bench(t, "baseline", "fork", "--profile", "fork").Want(t, 0, " 7 to 7 ")

	p.Write(t, "check.sh", `test ! -e "$PADDOCK_CACHE/left" && echo waiting && sleep 3`)
	try := p.Start(t, "try", "fork", ".")
	p.AwaitLog(t, "fork", "waiting")
	try.Signal(syscall.SIGKILL)
	try.Wait()
	wantText(t, alice.must(t, "ls"), "bench-")
	p.Bench(t, "resume", "fork").Want(t, 0, " 7 to 7 ")
	if left := alice.must(t, "ls") + alice.must(t, "work", "ls"); strings.Contains(left, "bench-") {
		t.Errorf("these are left:\n%s", left)
	}
}
