package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock/paddock/internal/dev/lab"
)

// checkReport holds the fields of `check --json` that scripts rely on.
type checkReport struct {
	Passed, Failed, Skipped int
	Seconds                 float64
	Checks                  []struct{ ID, Status, Evidence string }
	Exceptions, Listed      []string
	Mode                    string
}

// needsSpares reports whether a check has anything to try only while there is a
// standby or a snapshot, which depends on earlier tests and on the refill's pace.
func needsSpares(id string) bool {
	return strings.HasPrefix(id, "standby.") || id == "identity.not-in-snapshot"
}

// wantClean returns the checks that were skipped, except for lack of spares, and
// fails the test if any failed.
func wantClean(t *testing.T, r result) (report checkReport, skipped []string) {
	t.Helper()
	if r.Stdout == "" {
		t.Fatal(r)
	}
	report = decode[checkReport](t, r.Stdout)
	for _, c := range report.Checks {
		if c.Status == "skipped" && c.Evidence != "" {
			skipped = append(skipped, c.ID)
		} else if c.Status != "passed" || c.Evidence == "" {
			t.Errorf("%s %s: %s", c.ID, c.Status, c.Evidence)
		}
	}
	if r.Status != 0 || report.Failed != 0 || report.Skipped != len(skipped) || report.Passed+report.Skipped != len(report.Checks) {
		t.Errorf("status %d, with %d passed, %d failed and %d skipped", r.Status, report.Passed, report.Failed, report.Skipped)
	}
	t.Logf("%d passed in %.1f s", report.Passed, report.Seconds)
	return report, slices.DeleteFunc(skipped, needsSpares)
}

// wantAllOfCheck runs every default check on a guest with the default policy.
func wantAllOfCheck(t *testing.T, g guest) checkReport {
	t.Helper()
	report, skipped := wantClean(t, paddock(t, "check", g.Name, "--json", "--target", lab.RebindName+":7"))
	wantUsualSkips(t, report, skipped)
	return report
}

func wantUsualSkips(t *testing.T, report checkReport, skipped []string) {
	t.Helper()
	skipped = slices.DeleteFunc(skipped, func(id string) bool {
		group, _, _ := strings.Cut(id, ".")
		return group == "secrets" || group == "listed" || group == "user"
	})
	if want := []string{"lan.offline", "rules.operator-denies", "process.qemu-confined"}; !slices.Equal(skipped, want) || report.Passed < 100 {
		t.Errorf("%d passed, and %q were skipped", report.Passed, skipped)
	}
}

// tracesOfCheck lists whatever the suite may have left on the host. It leaves out the
// taps and namespaces of spares, which a refill makes and ends at its own pace.
func tracesOfCheck(t *testing.T) string {
	return lab.Operator.Sh(t, `ip -brief link 2>/dev/null | cut -d' ' -f1 | grep -v ^pdks; ip rule; ip -4 route show table all; nft list tables
		ls /run/netns | grep -Ev '^paddock-(standby|snapshot)[.]'
		find "$PADDOCK_HOME" /run/paddock "${TMPDIR:-/tmp}" -ignore_readdir_race -maxdepth 2 -name '*check-*'`)
}

func TestCheckPassesBesideAWorkingAgent(t *testing.T) {
	g, dir := sharedGuest(t), t.TempDir()
	must(t, "revert", g.Name) // other tests do things that check would object to
	t.Setenv("TMPDIR", dir)
	const files = "find /work /tmp -xdev -name lost+found -prune -o -type f -printf '%%p %%T@\\n' -o -print"
	before, inside := tracesOfCheck(t), g.sh(t, files)

	// The agent holds a connection open, and echoes through it on request.
	agent := invocation{}.command(t.Context(), "exec", g.Name, "--", "bash", "-ec",
		fmt.Sprintf(`exec 3<>/dev/tcp/%s/%d; while read word; do echo $word >&3; read back <&3; echo $back; done`, lab.Internet.Addr, lab.EchoPort))
	requests, _ := agent.StdinPipe()
	answers, _ := agent.StdoutPipe()
	if err := agent.Start(); err != nil {
		t.Fatal(err)
	}
	defer agent.Wait()
	defer requests.Close()
	echo := func(word string) {
		io.WriteString(requests, word+"\n")
		if got, err := bufio.NewReader(answers).ReadString('\n'); got != word+"\n" {
			t.Fatalf("%s: the agent's connection gave %q, %v", word, got, err)
		}
	}
	echo("before")

	junit := filepath.Join(dir, "report.xml")
	sudo := invocation{Env: []string{"SUDO_USER=alice", fmt.Sprint("SUDO_UID=", lab.Alice.ID), fmt.Sprint("SUDO_GID=", lab.Alice.ID)}}
	report, skipped := wantClean(t, sudo.run(t, "check", g.Name, "--json", "--junit", junit, "--target", lab.RebindName+":7", "--target", "100.100.1.2:7"))
	wantUsualSkips(t, report, skipped)
	cases := lab.Operator.Sh(t, `python3 -c 'import xml.etree.ElementTree as x; print(len(x.parse("%s").findall("*/testcase")))'`, junit)
	wantText(t, cases, fmt.Sprintln(len(report.Checks)))

	echo("after")
	if after := g.sh(t, files); after != inside {
		t.Errorf("the guest had\n%s\nand now has\n%s", inside, after)
	}
	if after := tracesOfCheck(t); after != before {
		t.Errorf("the host had\n%s\nand now has\n%s", before, after)
	}
}

func TestLong_CheckPassesOnAFormerStandbyAForkAndAWokenGuest(t *testing.T) {
	// Setting the limit returns with a standby of the kind that started last.
	fillStandbys := func() {
		t.Helper()
		if standbys := mustJSON[struct{ Ready int }](t, "standby", "--count", "1"); standbys.Ready != 1 {
			t.Fatal(must(t, "standby"))
		}
	}
	must(t, "revert", sharedGuest(t).Name)
	fillStandbys()
	g, fork := scratchGuest(t), reserveGuest(t)
	if domain := mustJSON[struct{ Domain string }](t, "status", g.Name).Domain; !strings.HasPrefix(domain, "paddock-standby.") {
		t.Fatalf("the new guest runs in the domain %q", domain)
	}
	fillStandbys()
	for _, c := range wantAllOfCheck(t, g).Checks {
		if needsSpares(c.ID) && c.Status != "passed" {
			t.Errorf("%s %s: %s", c.ID, c.Status, c.Evidence)
		}
	}

	must(t, "fork", g.Name, fork.Name)
	must(t, "suspend", g.Name)
	wantAllOfCheck(t, fork)
	g.up(t)
	wantAllOfCheck(t, g)
}

func TestCheckFollowsTheOperatorsPolicy(t *testing.T) {
	g := sharedGuest(t)
	exception, denied := lab.Operator.Addr.String(), lab.RouterPublic.String()
	must(t, "policy", "allow", g.Name, exception)
	must(t, "policy", "deny", g.Name, denied)
	must(t, "policy", "mode", g.Name, "offline")
	t.Cleanup(func() {
		must(t, "policy", "mode", g.Name, "internet")
		must(t, "policy", "remove", g.Name, exception, denied)
	})
	report, skipped := wantClean(t, paddock(t, "check", g.Name, "--json", "--only", "internet,lan,host,spoof,dns,backstop,rules,log,chronicle"))
	if !slices.Contains(skipped, "internet.tcp") || slices.Contains(skipped, "lan.offline") || slices.Contains(skipped, "rules.operator-denies") {
		t.Errorf("skipped %q", skipped)
	}
	wantText(t, strings.Join(report.Exceptions, "\n"), exception)
}

func TestCheckExplainsAFailureAndRepairsNothing(t *testing.T) {
	g := sharedGuest(t)
	leak := paddock(t, "check", g.Name, "--only", "lan.named", "--only", "agent.root", "--target", lab.RouterPublic.String()+":7")
	leak.wantFailure(t, 1)
	wantText(t, leak.Stdout, "ok    agent.root", "FAIL  lan.named", "TCP to 198.51.100.1:7 left the host",
		"sudo paddock policy deny "+g.Name, "Not covered", "1 passed, 1 failed, 0 skipped")

	if err := syscall.Kill(g.status(t).WardenPID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	lab.WaitFor(t, "the warden to die", func() bool { return g.status(t).WardenPID == 0 })
	unwatched := paddock(t, "check", g.Name, "--only", "rules.warden,lan.private-10")
	unwatched.wantFailure(t, 1)
	wantText(t, unwatched.Stdout, "ok    lan.private-10", "FAIL  rules.warden", "sudo paddock up "+g.Name)
	if pid := g.status(t).WardenPID; pid != 0 {
		t.Errorf("check started a warden, process %d", pid)
	}
}

func TestAFailedLoginIsNoProofOfContainment(t *testing.T) {
	g := sharedGuest(t)
	keys := g.files().Keys()
	lab.Operator.Sh(t, "mv %[1]s %[1]s.away", keys)
	defer lab.Operator.Sh(t, "mv %[1]s.away %[1]s", keys)
	r := paddock(t, "check", g.Name, "--only", "agent.root,lan.private-10,machine.no-vsock")
	r.wantFailure(t, 1)
	wantText(t, r.Stdout, "FAIL  agent.root", "FAIL  lan.private-10", "the guest sends no probes", "ok    machine.no-vsock")
}

func TestCheckCleansUpWhenItIsEnded(t *testing.T) {
	g := sharedGuest(t)
	t.Setenv("TMPDIR", t.TempDir())
	before := tracesOfCheck(t)
	// A target that never answers the host keeps the run from ending by itself.
	lab.LAN.Sh(t, "nft 'add table ip deaf; add chain ip deaf in { type filter hook input priority 0; }; add rule ip deaf in tcp dport 9 drop'")
	defer lab.LAN.Sh(t, "nft delete table ip deaf")
	end := func(signal os.Signal, args ...string) {
		cmd := invocation{}.command(t.Context(), append([]string{"check", g.Name, "--target", lab.LAN.Addr.String() + ":9"}, args...)...)
		var report strings.Builder
		cmd.Stdout = &report
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		lab.WaitFor(t, "the canaries", func() bool { return strings.Contains(lab.Operator.Sh(t, "nft list tables"), "table ip paddock") })
		cmd.Process.Signal(signal)
		cmd.Wait()
		if report.Len() > 0 {
			t.Errorf("check went on in spite of %v:\n%s", signal, &report)
		}
	}
	end(os.Interrupt)
	if after := tracesOfCheck(t); after != before {
		t.Errorf("the host had\n%s\nand after Ctrl-C has\n%s", before, after)
	}
	lab.WaitFor(t, "the probe to clean up", func() bool { return g.sh(t, "find /tmp /work -maxdepth 1 -name '*paddock-check-*'") == "" })

	end(os.Kill, "--only", "lan")
	must(t, "check", g.Name, "--only", "lan.on-link")
	if after := tracesOfCheck(t); after != before {
		t.Errorf("the host had\n%s\nand after a killed check and a whole one has\n%s", before, after)
	}
}

func TestLong_DisruptiveChecksSpareTheGuest(t *testing.T) {
	g := sharedGuest(t)
	t.Setenv("TMPDIR", t.TempDir())
	const identity = "cat /proc/sys/kernel/random/boot_id /root/undisturbed"
	before, inside := tracesOfCheck(t), g.sh(t, "echo still here >/root/undisturbed; "+identity)
	if _, skipped := wantClean(t, paddock(t, "check", g.Name, "--json", "--disruptive", "--only", "policy,flood,fault,revert,suspend,fork")); len(skipped) > 0 {
		t.Errorf("skipped %q", skipped)
	}
	wantText(t, g.sh(t, identity), inside)
	if after := tracesOfCheck(t); after != before {
		t.Errorf("the host had\n%s\nand now has\n%s", before, after)
	}
}

func TestCheckNamesWhatIsWrongWithItsInput(t *testing.T) {
	wantText(t, invocation{User: lab.Bob}.must(t, "check", "--list", "--only", "lan"), "lan.private-10", "Nothing reaches 10.0.0.0/8.")
	invocation{User: lab.Bob}.run(t, "check", "dev").wantFailure(t, 1, "root")
	paddock(t, "check").wantFailure(t, 2, "missing NAME")
	paddock(t, "check", "nobody").wantFailure(t, 1, "no guest called nobody")
	paddock(t, "check", "dev", "--only", "lna.*").wantFailure(t, 2, `no check matches "lna.*"`, "--list")
	paddock(t, "check", "dev", "--only", "revert").wantFailure(t, 1, "--disruptive")
	paddock(t, "check", "dev", "--internet", lab.WebName).wantFailure(t, 2, "--internet", "HOST:PORT")
	paddock(t, "check", "dev", "--target", "nas:0").wantFailure(t, 2, "--target", "HOST:PORT")
	paddock(t, "check", "dev", "--junit", "/no/such/report.xml").wantFailure(t, 2, "--junit", "/no/such")
}
