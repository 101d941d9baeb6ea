package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/paddock/paddock/internal/dev/lab"
	require "github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/internal/paths"
)

// onlyGuest returns a new guest on a host where no other runs.
func onlyGuest(t *testing.T) guest {
	if paddock(t, "status", shared.Name).Status == 0 {
		must(t, "revert", shared.Name) // so that the next test need not boot it
		must(t, "suspend", shared.Name)
	}
	return scratchGuest(t, "--work", "1G")
}

func wantNoSpares(t *testing.T) {
	t.Helper()
	if left := append(spares(t), require.Get(filepath.Glob(lab.Home().Standbys()+"/standby.*"))...); len(left) > 0 {
		t.Errorf("left over: %q", left)
	}
}

func TestAStandbyBecomesAGuest(t *testing.T) {
	g := onlyGuest(t)
	lab.WaitFor(t, "a standby that nobody asked for", func() bool { return g.status(t).Standbys.Ready == 1 })
	wantText(t, must(t, "status", g.Name), "1 of 1 ready")

	t.Run("its link leads nowhere while it rehearses", func(t *testing.T) {
		withoutStandbys(t)
		fill := startStepping(t, "standby", "--count", "1")
		fill.past(t, "bring the standby's link up")
		inside := "ip netns exec $(ip netns list | grep -o '^paddock-standby[^ ]*') "
		for _, c := range []struct{ question, want string }{
			{"ip -brief link | grep -cv '^lo '", "1"},
			{"ip route show | cut -d' ' -f1", "192.0.2.0/30"},
			{"ss -Htuwl | wc -l", "0"},
			{"sysctl -n net.ipv6.conf.all.disable_ipv6 net.ipv4.conf.all.rp_filter net.ipv4.conf.all.arp_ignore | xargs", "1 1 2"},
		} {
			if got := strings.TrimSpace(lab.Operator.Sh(t, "%s", inside+c.question)); got != c.want {
				t.Errorf("%s: got %q, want %q", c.question, got, c.want)
			}
		}
		if status := fill.finish(t); status != 0 {
			t.Errorf("the standby was not made: status %d", status)
		}
		if keys := require.Get(filepath.Glob(paths.Spare(lab.Home().Standbys() + "/*").Keys())); len(keys) > 0 {
			t.Errorf("left over: %q", keys)
		}
	})

	standby := fillStandby(t)
	wantText(t, lab.Operator.Sh(t, "virsh domstate %s", standby), "paused")
	if links := lab.Operator.Sh(t, "ip -n %s -brief link", standby); strings.Count(links, " DOWN ") != 2 || strings.Count(links, "\n") != 2 {
		t.Errorf("want only a loopback and a tap, both down:\n%s", links)
	}
	const disks = "ls -l /proc/$(cat /run/libvirt/qemu/%s.pid)/fd | grep -c 'work[/.]' || true"
	if own, its := lab.Operator.Sh(t, disks, g.status(t).Domain), lab.Operator.Sh(t, disks, standby); own == "0\n" || its != "0\n" {
		t.Errorf("the guest has %q /work disks open, and the standby %q", own, its)
	}

	before := g.identity(t)
	g.sh(t, "echo kept >/work/file; touch /etc/dropped")
	must(t, "revert", g.Name)
	if domain := g.status(t).Domain; domain != standby {
		t.Fatalf("the guest runs in %s, not in %s", domain, standby)
	}
	g.wantOutput(t, "test ! -e /etc/dropped; ls /work; cat /work/file; grep 127.0.1.1 /etc/hosts", "file\nin\nlost+found\nout\nkept\n127.0.1.1\t"+g.Name)
	g.wantOutput(t, "(ip address; ip route; ip neighbour) | grep -cF 192.0.2. || true", "0")

	standby = fillStandby(t)
	other := scratchGuest(t, "--work", "2G")
	if domain := other.status(t).Domain; domain != standby {
		t.Errorf("a new guest runs in %s, not in %s", domain, standby)
	}
	wantStrangers(t, g, other)

	t.Run("its name is taken for other homes", func(t *testing.T) {
		elsewhere := invocation{Env: []string{paths.HomeVariable + "=" + t.TempDir()}}
		elsewhere.run(t, "up", g.Name).wantFailure(t, 1, "another PADDOCK_HOME")
	})

	t.Run("its identity holds after a reboot, and its root after a stop", func(t *testing.T) {
		boot := g.sh(t, "touch /etc/kept; cat /proc/sys/kernel/random/boot_id")
		g.try(t, "reboot")
		lab.WaitFor(t, "the next boot", func() bool { return g.try(t, "grep -v %s /proc/sys/kernel/random/boot_id", boot).Status == 0 })
		after := g.identity(t)
		for _, fleeting := range []string{"boot-id", "uuid", "reseed", "random"} {
			delete(before, fleeting)
			delete(after, fleeting)
		}
		if !maps.Equal(before, after) {
			t.Errorf("it was %q, and is %q", before, after)
		}
		g.sh(t, "test -e /work/file; echo last words >/dev/console")
		must(t, "stop", g.Name)
		wantText(t, string(require.Get(os.ReadFile(g.machine().ConsoleLog()))), "last words")
		g.up(t)
		g.wantOutput(t, "test -e /etc/kept; cat /etc/machine-id", before["machine-id"])
	})
}

func TestStandbysAreBounded(t *testing.T) {
	g := onlyGuest(t)
	if s := limitStandbys(t, "--count", "2"); s.Ready != 2 || s.Memory < 100<<20 {
		t.Errorf("with a count of 2: %+v", s)
	}
	paddock(t, "standby", "--memory", "64M").wantFailure(t, 1, "a standby takes at least", "64 MiB")
	if s := g.status(t).Standbys; s.Ready != 0 || !strings.Contains(s.Problem, "the limit leaves") {
		t.Errorf("with too little memory: %+v", s)
	}
	paddock(t, "standby", "--count", "-1").wantFailure(t, 1, "0 to 64")
	invocation{User: lab.Alice}.run(t, "standby", "--count", "3").wantFailure(t, 1, "only root")

	limitStandbys(t, "--count", "1", "--memory", "1G", "--keep")
	must(t, "destroy", g.Name)
	if s := decode[standbys](t, invocation{User: lab.Alice}.must(t, "standby", "--json")); s.Ready != 1 || s.Problem != "" {
		t.Errorf("kept while no guest runs: %+v", s)
	}
	must(t, "stop-all")
	wantNoSpares(t)
	limitStandbys(t, "--keep=false")

	// The last guest takes them along, however it ends and however far the refill has come.
	for _, end := range []func(){
		func() { must(t, "destroy", g.Name) },
		func() {
			lab.WaitFor(t, "the refill", func() bool { return strings.Contains(lab.Operator.Sh(t, "virsh list"), "standby.") })
			must(t, "destroy", g.Name)
		},
		func() { fillStandby(t); must(t, "stop", g.Name) },
		func() {
			fillStandby(t)
			g.signalQEMU(t, syscall.SIGKILL)
			lab.WaitFor(t, "the warden to clear up", func() bool { return lab.Operator.Sh(t, "pgrep -x paddock || true") == "" })
		},
	} {
		g.up(t, "--work", "1G")
		end()
		wantNoSpares(t)
	}
}

func TestLong_StandbysKilledAnywhere(t *testing.T) {
	g := onlyGuest(t)
	killEverywhere(t, func() { withoutStandbys(t); wantNoSpares(t) }, func() {}, "standby", "--count", "1")

	// A standby that has died is no obstacle.
	lab.Operator.Sh(t, "virsh destroy %s", fillStandby(t))
	must(t, "revert", g.Name)

	for _, step := range []string{"take a standby", "plug /work in", "write the identity", "resume"} {
		g.sh(t, "echo %q >/work/step; sync", step)
		fillStandby(t)
		revert := startStepping(t, "revert", g.Name)
		revert.past(t, step)
		revert.kill()
		g.wantOutput(t, "cat /work/step", step)
	}
	must(t, "destroy", g.Name)
	wantNoSpares(t)
	g.wantCleanWork(t)
}
