package e2e

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock/paddock/internal/dev/lab"
	require "github.com/paddock/paddock/internal/dev/must"
)

// startAgent leaves a process that holds a word in its memory alone, and files that
// were never synced.
func (g guest) startAgent(t testing.TB) {
	t.Helper()
	g.sh(t, `mkfifo /run/ask /run/answer; sysctl -q vm.dirty_writeback_centisecs=0
		cd /; setsid -f sh -c 'word=remembered; while :; do eval "$(cat /run/ask)" >/run/answer; done' <&- >&- 2>&-
		echo unsynced | tee /work/file >/etc/file`)
}

// askAgent has that process run a script.
func (g guest) askAgent(t testing.TB, script string) string {
	t.Helper()
	return g.sh(t, "echo '%s' | timeout 60 tee /run/ask >/dev/null; cat /run/answer", script)
}

func (g guest) wantAgent(t testing.TB) {
	t.Helper()
	if got := g.askAgent(t, "echo $word $(cat /work/file /etc/file)"); got != "remembered unsynced unsynced" {
		t.Errorf("the agent in %s says %q", g.Name, got)
	}
}

func (g guest) wantRightClock(t testing.TB) {
	t.Helper()
	before := time.Now()
	clock := time.Unix(0, require.Get(strconv.ParseInt(g.sh(t, "date +%%s%%N"), 10, 64)))
	if clock.Before(before.Add(-time.Second)) || clock.After(time.Now().Add(time.Second)) {
		t.Errorf("the clock of %s says %s at %s", g.Name, clock, before)
	}
}

func TestSuspend(t *testing.T) {
	g := scratchGuest(t, "--work", "1G", "--owner", lab.Alice.Name)
	fillStandby(t)
	must(t, "revert", g.Name) // the memory of what was a standby names the standby's files
	link := g.link(t)
	g.startAgent(t)
	id := g.identity(t)
	client := invocation{}.command(t.Context(), "exec", g.Name, "--", "sh", "-c", "touch /run/client; sleep 1000")
	require.Do(t, client.Start())
	g.sh(t, "until test -e /run/client; do sleep .1; done")

	must(t, "suspend", g.Name)
	must(t, "suspend", g.Name)
	if client.Wait(); client.ProcessState.ExitCode() != 255 {
		t.Errorf("a client ended with %s", client.ProcessState)
	}
	if s := g.status(t); s.State != "stopped" || !s.Suspended {
		t.Errorf("suspended: %+v", s)
	}
	g.wantNoLeftovers(t, link)
	g.try(t, "true").wantFailure(t, 255, "is suspended", "paddock up")

	backup := filepath.Join(t.TempDir(), "backup")
	must(t, "work", "backup", g.Name, backup)
	for _, change := range [][]string{
		{"work", "grow", g.Name, "2G"}, {"work", "restore", g.Name, backup, "--yes"}, {"work", "rm", g.Name, "--yes"},
		{"up", g.Name, "--work", "2G"}, {"up", g.Name, "--memory", "1G"},
	} {
		paddock(t, change...).wantFailure(t, 1, "cannot change while", "is suspended")
	}

	// As much of a host's reboot as the lab can do. TestRealHost does all of one.
	must(t, "stop-all")
	require.Do(t, lab.KillLibvirt(), lab.StartLibvirt())
	time.Sleep(2 * time.Second) // for the clock to be wrong by
	if o := mustJSON[outcome](t, "up", g.Name); o.How != "woken" || g.status(t).Suspended {
		t.Fatalf("up: %+v", o)
	}
	g.wantAgent(t)
	g.wantRightClock(t)
	g.wantVerdict(t, lab.InternetSpare, true, "internet")
	if now := g.identity(t); now["machine-id"] != id["machine-id"] || now["boot-id"] != id["boot-id"] || now["reseed"] == id["reseed"] {
		t.Errorf("it was %q, and is %q", id, now)
	}
	wantText(t, must(t, "log", g.Name, "--kind", "lifecycle"), "suspend", "woken")

	t.Run("memory that does not fit means a cold boot on whole disks", func(t *testing.T) {
		for cause, damage := range map[string]string{
			"the memory file has changed": "echo bad | dd conv=notrunc bs=1M seek=20 of=" + g.machine().Suspended().Memory(),
			"the /work disk has changed":  "echo | dd conv=notrunc of=" + g.files().Work(),
		} {
			g.sh(t, "touch /run/in-memory; echo %q | tee /work/file >/etc/file", cause)
			must(t, "suspend", g.Name)
			lab.Operator.Sh(t, "%s", damage)
			paddock(t, "up", g.Name).wantFailure(t, 0, "loses its processes", cause)
			g.wantOutput(t, "test ! -e /run/in-memory; cat /work/file /etc/file", cause+"\n"+cause)
		}
	})

	t.Run("a fault that would stop a cold boot too costs no memory", func(t *testing.T) {
		g.sh(t, "touch /run/in-memory")
		must(t, "suspend", g.Name)
		lab.Operator.Sh(t, "chmod 0 %s", g.files().Work())
		paddock(t, "up", g.Name).wantFailure(t, 1, "Permission denied", "still suspended")
		lab.Operator.Sh(t, "chmod 600 %s", g.files().Work())
		must(t, "up", g.Name)
		g.sh(t, "test -e /run/in-memory")
	})

	t.Run("revert and stop give the processes up", func(t *testing.T) {
		for _, command := range []string{"revert", "stop"} {
			g.sh(t, "touch /run/in-memory; echo %s >/work/file", command)
			must(t, "suspend", g.Name)
			must(t, command, g.Name)
			if command == "stop" {
				paddock(t, "suspend", g.Name).wantFailure(t, 1, "is stopped")
				must(t, "revert", g.Name)
			}
			g.wantOutput(t, "test ! -e /run/in-memory; cat /work/file", command)
		}
	})
}

func TestLong_SuspendAndWakeKilledAnywhereKeepTheProcesses(t *testing.T) {
	withoutStandbys(t)
	g := scratchGuest(t, "--work", "1G")
	g.startAgent(t)
	intact := func() {
		must(t, "up", g.Name)
		g.wantAgent(t)
	}
	killEverywhere(t, func() {}, intact, "suspend", g.Name)
	killEverywhere(t, func() { must(t, "suspend", g.Name) }, intact, "up", g.Name)
	intact()
}

func TestAGuestStopsWhenItsTimeRunsOut(t *testing.T) {
	g := scratchGuest(t, "--work", "1G", "--ttl", "1h")
	link, first := g.link(t), g.status(t).StopsAt
	must(t, "revert", g.Name)
	g.up(t)
	if now := g.status(t).StopsAt; !now.Equal(first) || time.Until(first).Round(20*time.Minute) != time.Hour {
		t.Errorf("it was to stop at %s, and after a revert and an up at %s", first, now)
	}
	if g.up(t, "--ttl", "0"); !g.status(t).StopsAt.IsZero() {
		t.Error("--ttl 0 lifted nothing")
	}
	paddock(t, "up", g.Name, "--ttl", "-1m").wantFailure(t, 2, "negative")

	g.sh(t, "echo unsynced >/work/file")
	g.up(t, "--ttl", "1s")
	lab.WaitFor(t, "the guest to stop", func() bool { return len(g.leftovers(t, link)) == 0 })
	g.wantCleanWork(t)
	if log := must(t, "log", g.Name, "--kind", "lifecycle"); !strings.Contains(log, "its time ran out") || strings.Contains(log, "poweroff") {
		t.Error(log)
	}
	must(t, "revert", g.Name)
	if g.wantOutput(t, "cat /work/file", "unsynced"); !g.status(t).StopsAt.IsZero() {
		t.Error("the time outlasted the stop")
	}
}
