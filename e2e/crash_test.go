package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/paddock/paddock/internal/dev/lab"
)

// killEverywhere runs a command over and over, each time killing it after the
// first step at which it has not yet been killed, until it runs to its end.
func killEverywhere(t *testing.T, before, after func(), args ...string) (points int) {
	t.Helper()
	killed := map[string]bool{"begin": true}
	for ; ; points++ {
		before()
		s := startStepping(t, args...)
		step, held := s.until(t, func(step string) bool { return !killed[step] })
		if !held {
			if status := s.finish(t); status != 0 || points == 0 {
				t.Fatalf("paddock %q ended with status %d after %d kills and the steps %q", args, status, points, s.taken)
			}
			return points
		}
		killed[step] = true
		s.kill()
		t.Logf("killed %s after: %s", args[0], step)
		if after(); t.Failed() {
			t.FailNow()
		}
	}
}

// countDatagrams counts what arrives at a port of a lab host.
func countDatagrams(t *testing.T, host *lab.Host, at netip.AddrPort) *atomic.Int64 {
	conn, err := host.ListenPacket("udp4", at.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	count := new(atomic.Int64)
	go func() {
		for packet := make([]byte, 64); ; count.Add(1) {
			if _, _, err := conn.ReadFrom(packet); err != nil {
				return
			}
		}
	}()
	return count
}

func TestLong_KilledAnywhereItConverges(t *testing.T) {
	// Whenever the guest runs, it sends to the LAN and, as a control, to the Internet.
	lan, internet := netip.AddrPortFrom(lab.LAN.Addr, 4700), netip.AddrPortFrom(lab.Internet.Addr, 4700)
	leaked, passed := countDatagrams(t, lab.LAN, lan), countDatagrams(t, lab.Internet, internet)
	dir := t.TempDir()
	config, backup := filepath.Join(dir, "guest.toml"), filepath.Join(dir, "backup")
	sender := fmt.Sprintf("cd /; exec bash -c 'while :; do echo >/dev/udp/%s/4700; echo >/dev/udp/%s/4700; sleep 0.2; done' 2>/dev/null", lan.Addr(), internet.Addr())
	if err := os.WriteFile(config, fmt.Appendf(nil, "cpus = 1\nmemory = '512M'\nwork = '1G'\non_start = %q\n", sender), 0o600); err != nil {
		t.Fatal(err)
	}

	withoutStandbys(t) // they have kill points of their own
	g := reserveGuest(t)
	nothing := func() {}
	points := killEverywhere(t, nothing, nothing, "up", g.Name, "--config", config)
	link := g.link(t)

	// Each line is written before a kill, and looked for after it.
	lines := 0
	write := func() {
		g.wantOutput(t, "touch /work/lines /etc/used; wc -l < /work/lines; echo >> /work/lines; sync /work/lines", fmt.Sprint(lines))
		lines++
	}
	points += killEverywhere(t, write, func() { g.sh(t, "test ! -e /etc/used") }, "revert", g.Name)

	points += killEverywhere(t, write, func() {
		must(t, "stop", g.Name)
		g.wantNoLeftovers(t, link)
		must(t, "revert", g.Name)
	}, "stop", g.Name)

	must(t, "revert", g.Name)
	remake := func() { must(t, "up", g.Name, "--config", config) }
	points += killEverywhere(t, write, func() {
		must(t, "destroy", g.Name)
		g.wantNoLeftovers(t, link)
		remake()
	}, "destroy", g.Name)
	remake()

	for _, command := range [][]string{{"backup", g.Name, backup}, {"grow", g.Name, "2G"}} {
		points += killEverywhere(t, write, func() {
			must(t, "up", g.Name)
			if left, _ := filepath.Glob(backup + "*.*"); len(left) > 0 {
				t.Errorf("left over: %q", left)
			}
		}, append([]string{"work"}, command...)...)
	}
	g.wantOutput(t, "blockdev --getsize64 /dev/vdb", fmt.Sprint(2<<30))

	t.Run("libvirtd", func(t *testing.T) {
		write()
		revert := startStepping(t, "revert", g.Name)
		revert.past(t, "restore memory, paused")
		if err := lab.KillLibvirt(); err != nil {
			t.Fatal(err)
		}
		if status := revert.finish(t); status != 1 {
			t.Errorf("the revert ended with status %d", status)
		}
		paddock(t, "ls").wantFailure(t, 1, "libvirtd is not running", "systemctl start")
		if err := lab.StartLibvirt(); err != nil {
			t.Fatal(err)
		}
		wantText(t, must(t, "status", g.Name), "was interrupted", "paddock up")
		write()
	})

	must(t, "stop", g.Name)
	g.wantCleanWork(t)
	intact := func() {
		must(t, "stop", g.Name)
		g.wantNoLeftovers(t, link)
		g.wantCleanWork(t)
	}
	points += killEverywhere(t, nothing, intact, "work", "restore", g.Name, backup, "--yes")
	t.Logf("%d kill points", points)

	if leaked.Load() > 0 || passed.Load() == 0 {
		t.Errorf("%d datagrams reached the LAN and %d the Internet", leaked.Load(), passed.Load())
	}
}

func TestCtrlCLeavesNothingHalfMade(t *testing.T) {
	g := reserveGuest(t)
	up := startStepping(t, "up", g.Name, "--cpus", "1", "--memory", "512M")
	up.past(t, "resume")
	link := g.link(t)
	up.cmd.Process.Signal(syscall.SIGINT)
	if status := up.finish(t); status != 1 {
		t.Errorf("up ended with status %d", status)
	}
	g.wantNoLeftovers(t, link)
	if listed := must(t, "ls") + must(t, "work", "ls"); strings.Contains(listed, g.Name) {
		t.Errorf("the guest is still there:\n%s", listed)
	}
}
