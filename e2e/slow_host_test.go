//go:build slow

package e2e

import (
	"context"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/lab"
)

// A realHost is a guest in the part of an operator's machine:
//
//	lab --[ guard ]-- real host: systemd, libvirt, AppArmor --[ guard ]-- inner guest
type realHost struct {
	guest
	t *testing.T
}

// run has the patience for emulation within emulation.
func (h realHost) run(script string) string {
	h.t.Helper()
	began := time.Now()
	ctx, cancel := context.WithTimeout(h.t.Context(), time.Hour)
	defer cancel()
	var stderr strings.Builder
	cmd := invocation{}.command(ctx, "exec", h.Name, "--", "sh", "-ec", script)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		journal := h.try(h.t, "journalctl --no-pager -n 60; dmesg | grep DENIED | tail")
		h.t.Fatalf("%s: %v\n%s%s\n%s", script, err, out, &stderr, journal.Stdout)
	}
	h.t.Logf("%v: %s", time.Since(began).Round(time.Second), script)
	return string(out)
}

func (h realHost) await(what, script string) {
	h.t.Helper()
	for deadline := time.Now().Add(time.Hour); h.try(h.t, "%s", script).Status != 0; time.Sleep(15 * time.Second) {
		if time.Now().After(deadline) {
			h.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// TestRealHost is run by `make test-host`.
func TestRealHost(t *testing.T) {
	debs, _ := filepath.Glob("../dist/paddock_*_" + runtime.GOARCH + ".deb")
	image, err := images.Store(lab.Home().Images()).Find("default")
	if err != nil || len(debs) != 1 {
		t.Fatal(debs, err)
	}
	h := realHost{scratchGuest(t, "--image", cachedImage(t, "real-host"), "--cpus", "2", "--memory", "3G"), t}

	// With no mirror in the lab, the image is carried in rather than built.
	must(t, "push", h.Name, debs[0], "--allow-secrets")
	must(t, "push", h.Name, filepath.Dir(image.Root()), "--allow-secrets")
	h.run("mkdir -p /var/lib/paddock/images; cp -a /work/in/" + string(image.Digest) + " /var/lib/paddock/images; dpkg -i /work/in/*.deb")
	wantText(t, h.run("paddock image build"), image.Digest.Short())
	wantText(t, h.run("man paddock-up; systemctl is-active paddock-guests.service"), "--autostart", "active")
	t.Log(h.run("paddock doctor"))

	const hostState = "nft list tables; ip -br link; ip rule; ip netns; grep . /proc/sys/net/ipv4/conf/*/forwarding /proc/sys/net/netfilter/nf_log_all_netns"
	before := h.run(hostState)
	h.run("paddock up inner --cpus 1 --memory 512M --autostart")
	const confined = `cat /proc/$(cat /run/libvirt/qemu/paddock-inner.pid)/attr/current; systemctl is-active paddock-warden@inner.service`
	wantText(t, h.run(confined), "libvirt-", "(enforce)", "active")
	wantContained(t, h.run("paddock check inner --json || true"))
	wantText(t, h.run("paddock revert inner --json"), "restored")

	// Neither write is synced, so only an orderly stop keeps them.
	boot := strings.TrimSpace(h.run(`paddock exec inner -- sh -c 'sysctl -q vm.dirty_writeback_centisecs=0; echo work >/work/file; echo root >/file'
		cat /proc/sys/kernel/random/boot_id; systemd-run --quiet --on-active=1 systemctl reboot`))
	h.await("the host to reboot", "test $(cat /proc/sys/kernel/random/boot_id) != "+boot)
	h.await("the inner guest to start", "systemctl show --property=SubState paddock-guests.service | grep exited")
	wantText(t, h.run("paddock exec inner -- cat /work/file /file"), "work\nroot\n")
	wantText(t, h.run("paddock log inner --kind lifecycle"), "stop")
	wantText(t, h.run(confined), "(enforce)")
	wantText(t, h.run("paddock exec inner -- curl -sS http://"+lab.WebName), lab.Greeting)

	// An upgrade leaves the guest running.
	const qemu = "cat /run/libvirt/qemu/paddock-inner.pid"
	if was, is := h.run(qemu), h.run("dpkg -i /work/in/*.deb >&2; "+qemu); was != is {
		t.Errorf("QEMU was %s and is %s", was, is)
	}
	h.run("dpkg --purge paddock; test -s /var/lib/paddock/work/inner.raw")
	if after := h.run(hostState + "; find /etc/systemd -name 'paddock-guests*'; pgrep -l qemu || true"); after != before {
		t.Errorf("the host before:\n%s\nand after:\n%s", before, after)
	}
}
