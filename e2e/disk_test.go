package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/paths"
)

// The guest's home is a small filesystem here, so that it can be filled.
func TestLong_Disks(t *testing.T) {
	home := filepath.Join(filepath.Dir(string(lab.Home())), "small home")
	lab.Operator.Sh(t, "mkdir '%[1]s'; mount -t tmpfs -o size=600M,mode=755 tmpfs '%[1]s'; mkdir '%[1]s/images'; mount --bind %s '%[1]s/images'", home, lab.Home().Images())
	t.Cleanup(func() { unix.Unmount(home, unix.MNT_DETACH) })
	backup := filepath.Join(t.TempDir(), "backup")
	t.Setenv(paths.HomeVariable, home)
	g := scratchGuest(t, "--work", "1G")
	link := g.link(t)

	t.Run("grow, back up and restore", func(t *testing.T) {
		g.sh(t, "echo friday > /work/day")
		must(t, "work", "grow", g.Name, "3G")
		g.wantOutput(t, "df --output=size -BG /work | tail -1", "3G")
		paddock(t, "work", "grow", g.Name, "2G").wantFailure(t, 1, "cannot shrink")

		must(t, "work", "backup", g.Name, backup)
		paddock(t, "work", "backup", g.Name, backup).wantFailure(t, 1, "exists already")
		if info, err := os.Stat(backup); err != nil || info.Size() > 32<<20 {
			t.Errorf("the backup: %v, %v", info, err)
		}
		g.sh(t, "echo monday > /work/day")
		paddock(t, "work", "restore", g.Name, backup).wantFailure(t, 1, "--yes")
		paddock(t, "work", "rm", g.Name).wantFailure(t, 1, "--yes")
		paddock(t, "work", "rm", g.Name, "--yes").wantFailure(t, 1, "is running")
		paddock(t, "work", "restore", g.Name, backup, "--yes").wantFailure(t, 1, "is running")
		must(t, "stop", g.Name)
		paddock(t, "work", "restore", g.Name, "/etc/passwd", "--yes").wantFailure(t, 1, "not a backup", "as it was")
		must(t, "work", "restore", g.Name, backup, "--yes")
		g.wantCleanWork(t)
		must(t, "revert", g.Name)
		g.wantOutput(t, "cat /work/day; blockdev --getsize64 /dev/vdb", fmt.Sprint("friday\n", 3<<30))
	})

	t.Run("the console works and its log is capped", func(t *testing.T) {
		g.wantConsole(t)

		// A serial port is too slow to write the 2 MiB that reach the cap.
		must(t, "stop", g.Name)
		log := g.machine().ConsoleLog()
		if err := os.Truncate(log, 2<<20-10); err != nil {
			t.Fatal(err)
		}
		must(t, "revert", g.Name)
		g.sh(t, "seq 100 > /dev/console")
		lab.WaitFor(t, "the log to be rotated", func() bool {
			info, err := os.Stat(log)
			return err == nil && info.Size() < 1<<20
		})
	})

	filler := filepath.Join(home, "filler")
	fillUp := func(t *testing.T) {
		if err := os.WriteFile(filler, make([]byte, 600<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatal(err)
		}
	}
	fill := func(t *testing.T) {
		client := invocation{}.command(t.Context(), "exec", g.Name, "--dir", "/", "--", "sh", "-c",
			`echo ready; read go; (head -c 8M /dev/zero | tr '\0' x >> /work/big; sync; touch /run/written) >/dev/null 2>&1 &`)
		release, _ := client.StdinPipe()
		var output screen
		client.Stdout = &output
		if err := client.Start(); err != nil {
			t.Fatal(err)
		}
		go client.Wait()
		lab.WaitFor(t, "the writer", func() bool { return output.String() != "" })
		fillUp(t)
		release.Close()
		lab.WaitFor(t, "QEMU to pause", func() bool { return g.status(t).State == "paused" })
	}

	t.Run("suspend and fork find that there is no room before they begin", func(t *testing.T) {
		copy := reserveGuest(t)
		lab.Operator.Sh(t, "fallocate -l $(($(df --output=avail -B1 '%s' | tail -1) - 100000000)) '%s'", home, filler)
		defer os.Remove(filler)
		paddock(t, "suspend", g.Name).wantFailure(t, 1, "no room to suspend", "is free under")
		paddock(t, "fork", g.Name, copy.Name).wantFailure(t, 1, "no room to fork", "is free under")
		if left := remains(copy.Name); len(left) > 0 || g.status(t).State != "running" {
			t.Errorf("%s is %s, and left over: %q", g.Name, g.status(t).State, left)
		}
	})

	t.Run("a full host disk pauses the guest until there is room", func(t *testing.T) {
		fill(t)
		wantText(t, must(t, "status", g.Name), "disk is full", "Free at least")
		paddock(t, "exec", g.Name, "--", "true").wantFailure(t, 255, "disk is full")
		os.Remove(filler)
		lab.WaitFor(t, "the write to finish", func() bool { return g.try(t, "test -e /run/written").Status == 0 })
		g.wantOutput(t, "tr -dc x < /work/big | wc -c", fmt.Sprint(8<<20))
	})

	// unsynced leaves the guest with files that are only in its memory, and the disk full.
	unsynced := func(t *testing.T) {
		os.Remove(filler)
		g.up(t)
		g.sh(t, "rm -f big out/*; sync; sysctl -q vm.dirty_writeback_centisecs=0 vm.dirty_background_ratio=80 vm.dirty_ratio=90; yes | head -c 20M >out/result; echo done >out/summary")
		fillUp(t)
	}
	wantSaved := func(t *testing.T) {
		os.Remove(filler)
		g.up(t)
		g.wantOutput(t, "echo $(numfmt --to=iec $(wc -c <out/result)) $(cat out/summary)", "20M done")
	}
	const loss = "what it had not synced is lost: the host's disk is full"

	t.Run("revert refuses to lose writes, and the guest can go offline", func(t *testing.T) {
		unsynced(t)
		g.sh(t, "setsid -f sleep 7000 <&- >&- 2>&-")
		for range 2 { // running at first, and then paused
			paddock(t, "revert", g.Name).wantFailure(t, 1, "disk is full", "free at least 64 MiB", "--force")
		}
		must(t, "policy", "mode", g.Name, "offline")
		wantText(t, must(t, "log", g.Name, "--kind", "policy"), "offline")
		os.Remove(filler)
		lab.WaitFor(t, "the guest to resume as it was", func() bool { return g.try(t, "pgrep -x sleep").Status == 0 })
		wantText(t, must(t, "policy", "show", g.Name), "offline")
		must(t, "revert", g.Name)
		wantSaved(t)
	})

	t.Run("a forced revert says and records the loss", func(t *testing.T) {
		unsynced(t)
		paddock(t, "revert", g.Name, "--force").wantFailure(t, 0, loss)
		wantText(t, must(t, "log", g.Name, "--kind", "lifecycle"), loss)
		os.Remove(filler)
		must(t, "revert", g.Name) // the snapshot made way for that boot
	})

	t.Run("stop makes room for what the guest holds", func(t *testing.T) {
		unsynced(t)
		paddock(t, "stop", g.Name).wantFailure(t, 0, "took force", "made way")
		g.wantNoLeftovers(t, link)
		wantSaved(t)
	})

	t.Run("destroy with nothing left to give says and records the loss", func(t *testing.T) {
		unsynced(t)
		paddock(t, "destroy", g.Name).wantFailure(t, 0, loss)
		g.wantNoLeftovers(t, link)
		if records := must(t, "log", g.Name, "--kind", "lifecycle"); strings.Count(records, loss) != 2 {
			t.Errorf("want a second loss in:\n%s", records)
		}
		wantText(t, must(t, "work", "ls"), g.Name)
	})
}

func (g guest) wantConsole(t *testing.T) {
	console := invocation{}.command(t.Context(), "console", g.Name)
	terminal, err := pty.Start(console)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	var shown screen
	go io.Copy(&shown, terminal)
	lab.WaitFor(t, "a root shell", func() bool {
		fmt.Fprint(terminal, "echo I am user $(id -u)\r")
		return strings.Contains(shown.String(), "I am user 0")
	})
	fmt.Fprint(terminal, "\x1d")
	if err := console.Wait(); err != nil {
		t.Errorf("leaving the console: %v", err)
	}
}
