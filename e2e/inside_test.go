package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/settings"
)

// The kernel is the witness here: a probe on the function that replaces the
// generator's key must fire for Paddock's server, and not for a mere write.
func TestWakingRekeysTheKernelsGenerator(t *testing.T) {
	g := sharedGuest(t)
	const rekeys = "grep -c 'paddock-.* rekey:' /sys/kernel/tracing/trace || true"
	g.sh(t, `cd /sys/kernel; mount -t tracefs tracefs tracing; cd tracing
		echo 'p:rekey crng_reseed' > kprobe_events; echo 1 > events/kprobes/rekey/enable
		cp /bin/sh /tmp/paddock; /tmp/paddock -c 'echo stir > /dev/urandom'`)
	defer must(t, "revert", g.Name)
	g.wantOutput(t, rekeys, "0")

	s, err := settings.Load(g.files())
	if err != nil {
		t.Fatal(err)
	}
	conn, err := client.Dial(t.Context(), s.SSHAddr(), g.files().Keys())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Wake(t.Context(), client.WakeOptions{}); err != nil {
		t.Fatal(err)
	}
	g.wantOutput(t, rekeys, "1")
}

// One guest lives through all of this, because each boot is dear.
func TestLong_LifeInsideAGuest(t *testing.T) {
	g := reserveGuest(t)
	config := filepath.Join(t.TempDir(), "guest.toml")
	example := g.manual(t, "agents.md", "Keeping folders and starting things")
	example = strings.Replace(example, `"tmux`, `"cd /; tmux`, 1) // so that it does not hold /work
	example = strings.Replace(example, `-s main"`, `-s main; echo $OLDPWD >> /root/starts"`, 1)
	if err := os.WriteFile(config, []byte(example), 0o644); err != nil {
		t.Fatal(err)
	}
	g.up(t, "--config", config, "--disk", "6G", "--work", "1G")
	starts := 0
	started := func(t *testing.T) {
		t.Helper()
		starts++
		lab.WaitFor(t, "on_start to run", func() bool {
			return g.try(t, "test $(grep -cx /work /root/starts) -ge %d", starts).Status == 0
		})
		g.sh(t, "test $(wc -l < /root/starts) = %d; tmux has-session -t main", starts)
	}
	step := func(name string, test func(*testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}

	step("the first boot", func(t *testing.T) {
		started(t)
		g.sh(t, "test $(df --output=size -BM / | tr -dc 0-9) -gt 5500; test -z \"$(ip -6 address show eth0)\"")
		g.wantOutput(t, "cmp /etc/skel/.bashrc /home/agent/.bashrc; stat -c '%U %a' /root /home/agent", "root 700\nagent 700")
	})

	step("a revert keeps only what persists", func(t *testing.T) {
		g.sh(t, "echo memory > /root/notes; rm /home/agent/.bashrc; touch /srv/lost")
		if o := mustJSON[outcome](t, "revert", g.Name); o.Forced != "" {
			t.Errorf("%+v", o)
		}
		started(t)
		g.wantOutput(t, "test ! -e /srv/lost -a ! -e /home/agent/.bashrc; cat /root/notes", "memory")
	})

	step("Paddock needs no sshd, and its own server comes back", func(t *testing.T) {
		g.sh(t, `ss -Hltn sport = 22 | grep -q LISTEN; systemctl stop ssh.socket; rm -r /etc/ssh /usr/sbin/sshd`)
		server := g.sh(t, "echo $PPID")
		g.try(t, "kill -KILL $PPID; sleep 600").wantFailure(t, 255, "closed")
		lab.WaitFor(t, "a new server", func() bool { return g.try(t, "test $PPID != %s", server).Status == 0 })
		g.up(t)
		g.sh(t, "test $(wc -l < /root/starts) = %d; tmux has-session -t main", starts)
	})

	step("reboot", func(t *testing.T) {
		boot := g.sh(t, "echo unsynced | tee /srv/kept > /work/kept; cat /proc/sys/kernel/random/boot_id")
		g.try(t, "reboot")
		lab.WaitFor(t, "the next boot", func() bool { return g.try(t, "grep -v %s /proc/sys/kernel/random/boot_id", boot).Status == 0 })
		started(t)
		g.wantOutput(t, "cat /srv/kept /work/kept; curl -s "+lab.WebName, "unsynced\nunsynced\n"+strings.TrimSpace(lab.Greeting))
	})

	step("poweroff", func(t *testing.T) {
		g.try(t, "poweroff")
		lab.WaitFor(t, "the guest to stop", func() bool { return g.status(t).State == "stopped" })
		g.try(t, "true").wantFailure(t, 255, "is stopped", "paddock up")
		g.wantCleanWork(t)
	})

	repair := g.manual(t, "agents.md", "When /work is damaged")
	step("a damaged /work is left alone", func(t *testing.T) {
		lab.Operator.Sh(t, "dd if=/dev/zero of=%s bs=1k seek=1 count=1 conv=notrunc", g.files().Work())
		modified := fmt.Sprintf("stat -c '%%b blocks' %s; head -c 64M %[1]s | cksum", g.files().Work())
		before := lab.Operator.Sh(t, "%s", modified)
		paddock(t, "revert", g.Name).wantFailure(t, 0, "/work cannot be mounted", "e2fsck")
		wantText(t, must(t, "status", g.Name), "/work cannot be mounted", "--dir / -- sh -c 'umount -Aq /dev/vdb; e2fsck -y /dev/vdb'")
		wantText(t, invocation{Stdin: "echo in $PWD"}.must(t, "shell", g.Name), "in /root")
		g.try(t, "test ! -e /var/log/paddock-on-start.log; touch /work/lost").wantFailure(t, 1, "not permitted")
		if after := lab.Operator.Sh(t, "%s", modified); after != before {
			t.Errorf("the disk had %q, and has %q", before, after)
		}
		invocation{}.bash(t, "%s", repair)
		started(t)
		g.wantOutput(t, "cat /work/kept /root/notes", "unsynced\nmemory")
	})

	step("a /work with errors is read-only", func(t *testing.T) {
		g.sh(t, "sync; echo test > /sys/fs/ext4/vdb/trigger_fs_error")
		lab.WaitFor(t, "status to tell", func() bool { return strings.Contains(must(t, "status", g.Name), "/work has errors") })
		paddock(t, "revert", g.Name).wantFailure(t, 0, "/work has errors")
		g.try(t, "cat kept; touch lost").wantFailure(t, 1, "Read-only")
		invocation{}.bash(t, "%s", repair)
		started(t)
	})

	for _, c := range []struct{ name, script, forced string }{
		{"a loop device holds /work", "truncate -s 1M /work/loop; losetup -f /work/loop", "froze"},
		{"another namespace has /work mounted", "unshare --mount sh -c 'sleep 7000 &'", ""},
		{"another namespace writes to /work", "unshare --mount sh -c 'exec >>/work/last; sleep 7000 &'", "killed sleep"},
		{"/work is frozen", "fsfreeze --freeze /work", "froze"},
		{"no program is left", "mkdir -p /work/sub; mount -t tmpfs none /work/sub; rm -r /usr/bin /usr/sbin /etc /dev/vdb", ""},
	} {
		step(c.name, func(t *testing.T) {
			g.sh(t, "cd /; echo '%s' > /work/last; %s", c.name, c.script)
			o := mustJSON[outcome](t, "revert", g.Name)
			if !strings.Contains(o.Forced, c.forced) || (o.Forced == "") != (c.forced == "") {
				t.Errorf("%+v", o)
			}
			started(t)
			g.wantOutput(t, "! dmesg | grep 'vdb.*recovery' && cat /work/last", c.name)
		})
	}
}
