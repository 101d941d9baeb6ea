package firewall

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/internal/paths"
)

// everyRule calls for all the rules that only some policies have.
var everyRule = Policy{Allow: rules("192.168.1.10", "10.213.0.0/16:53/udp"), Deny: rules("198.51.100.1:443"), Bandwidth: 10 * mbit}

func TestSupported(t *testing.T) {
	before := hostState(t)
	must.Do(t, Supported())
	if diff := cmp.Diff(before, hostState(t)); diff != "" {
		t.Error(diff)
	}
}

func TestMend(t *testing.T) {
	r := newRig(t, everyRule)
	expand := strings.NewReplacer("GUARD", "ip netns exec "+string(r.namespace()), "LINK", r.Slot.Link(), "TAP", r.Slot.Tap())
	for damage, want := range map[string]string{
		"nft flush ruleset":                                                    "host: table inet paddock is missing",
		"nft flush table inet paddock":                                         "host: chain input differs at rule input",
		"nft 'add table inet paddock { flags dormant; }'":                      "host: table inet paddock is dormant",
		"nft insert rule inet paddock LINK accept":                             "host: chain LINK differs at rule spoof",
		"nft flush set inet paddock LINK":                                      "host: set LINK is out of date",
		"nft flush map inet paddock guards":                                    "host: set guards is out of date",
		"nft 'chain inet paddock input { policy drop; }'":                      "host: chain input has the wrong hook or policy",
		"sysctl net.ipv4.ip_forward=1 net.ipv4.ip_forward=0":                   "host: net.ipv4.conf.eth0.forwarding is off",
		"ip link set LINK down":                                                "host: link LINK is down",
		"ip link del LINK":                                                     "host: link LINK is missing",
		"ip address flush LINK":                                                "host: link LINK lacks its address",
		"ip rule del priority 100":                                             "host: the routing rule for 10.213.0.0/19 is missing",
		"GUARD nft add rule inet paddock deny accept":                          "guard: chain deny has a rule too many",
		"GUARD nft add chain inet paddock extra":                               "guard: chain extra does not belong",
		"GUARD nft delete element inet paddock host {192.168.1.10}":            "guard: set host is out of date",
		"GUARD sysctl net.ipv4.icmp_ratemask=8":                                "guard: net.ipv4.icmp_ratemask is 8, not 0",
		"GUARD tc qdisc del dev TAP root":                                      "guard: link TAP has a bandwidth cap of none, not 10Mbit",
		"GUARD ip route del default":                                           "guard: the route to 0.0.0.0/0 is missing",
		"nft 'flush ruleset; table inet paddock { set LINK { type mark; }; }'": "set LINK is out of date",
	} {
		must.Do(t, r.Verify(r.policy))
		lab.Operator.Sh(t, "%s", expand.Replace(damage))
		want = expand.Replace(want)
		for range 2 { // Verify repairs nothing
			if err := r.Verify(r.policy); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("after %s, Verify says: %v", damage, err)
			}
		}
		if mended, err := r.Mend(r.policy); err != nil || !strings.Contains(strings.Join(mended, "\n"), want) {
			t.Errorf("after %s, Mend says: %q, %v", damage, mended, err)
		}
		r.reaches(lab.Internet.Addr)
	}
	if mended := must.Get(r.Mend(r.policy)); mended != nil {
		t.Errorf("with nothing wrong, Mend did %q", mended)
	}
}

func TestVerifyNoticesAnyRuleReplaced(t *testing.T) {
	g := newGuard(t, everyRule)
	line := regexp.MustCompile(`(?m)chain (\S+) \{|comment ("[^"]+") # handle (\d+)$`)
	for layer, nft := range map[Layer]string{GuardLayer: "ip netns exec " + string(g.namespace()) + " nft", HostLayer: "nft"} {
		list := func() [][]string {
			return line.FindAllStringSubmatch(lab.Operator.Sh(t, "%s -a list ruleset", nft), -1)
		}
		chain := ""
		for i := range len(list()) {
			found := list()[i] // a mended chain has new handles
			if found[1] != "" {
				chain = found[1]
				continue
			}
			lab.Operator.Sh(t, "%s 'replace rule inet paddock %s handle %s counter comment %s'", nft, chain, found[3], found[2])
			want := fmt.Sprintf("%s: chain %s differs at rule %s", layer, chain, strings.Trim(found[2], `"`))
			if got := must.Get(g.Mend(everyRule)); len(got) != 1 || got[0] != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		if chain == "" {
			t.Errorf("found no rules in the %s layer", layer)
		}
	}
}

// The setting exists only in the first namespace, so a file stands in for it.
func TestKernelLoggingIsSwitchedOnAndBack(t *testing.T) {
	const dir = "/proc/sys/net/netfilter"
	change(t, lab.Operator, "mount -t tmpfs none "+dir+"; echo 0 >"+dir+"/nf_log_all_netns", "umount "+dir)
	g := newGuard(t, Policy{})
	on := must.Get(readSetting(logAllNamespaces))
	must.Do(t, g.Lower())
	if after := must.Get(readSetting(logAllNamespaces)); on != "1" || after != "0" {
		t.Errorf("it was %s with the guard up and %s after", on, after)
	}
}

func TestGuestsKeepTheirOwnPolicies(t *testing.T) {
	exposeLayers(t)
	open, closed := newRig(t, Policy{Allow: rules("192.168.1.20")}), newRig(t, Policy{Mode: Offline})
	closed.alone(HostLayer)
	open.reaches(lab.LAN.Addr)
	closed.isRefused(lab.LAN.Addr)
	closed.isRefused(lab.Internet.Addr)

	// After a flush, one warden's repair lets no other guest out.
	closed.apply(Policy{})
	closed.alone(HostLayer)
	open.alone(GuardLayer)()
	closed.isRefused(lab.Internet.Addr)

	must.Do(t, closed.Lower())
	must.Do(t, open.Verify(open.policy))
	open.reaches(lab.Internet.Addr)
}

func TestFrozenHolderCannotKeepTheLock(t *testing.T) {
	g := newGuard(t, Policy{})
	held, thaw, done := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() { done <- withHostLock(func() error { close(held); <-thaw; return nil }) }()
	<-held
	if lock, _, err := tryLock(); lock != nil || err != nil {
		t.Errorf("the lock is not exclusive: %v", err)
	}
	lab.Operator.Sh(t, "nft flush ruleset")
	must.Get(g.Mend(Policy{}))
	close(thaw)
	must.Do(t, errors.Join(<-done, g.Verify(Policy{})))
}

func TestSlots(t *testing.T) {
	g := newGuard(t, Policy{})
	if next := must.Get(FreeSlot([]Slot{2})); g.Slot != 1 || next != 3 {
		t.Errorf("got slots %d and %d, want 1 and 3", g.Slot, next)
	}
	rival := Guard{lab.UniqueName("g"), g.Slot}
	if err := rival.Raise(Policy{}); !errors.Is(err, ErrSlotTaken) {
		t.Errorf("a second guard in one slot: %v", err)
	}
	must.Do(t, errors.Join(rival.Lower(), g.Verify(Policy{}), g.Fits()))

	change(t, lab.Operator, "ip route add 10.0.0.0/8 dev tailscale0 table 52", "ip route del 10.0.0.0/8 table 52")
	if err := g.Fits(); !errors.Is(err, ErrSlotTaken) {
		t.Errorf("under a VPN's route: %v", err)
	}
	moved := Guard{g.Name, must.Get(FreeSlot(nil))}
	must.Do(t, moved.Raise(Policy{}))
	if old := must.Get(findLink(g.Slot.Link())); old != nil || moved.Slot.Guest().String() != "172.29.192.2/30" {
		t.Errorf("moved to %s, and left %v", moved.Slot.Guest(), old)
	}
	for s := Slot(1); s <= lastSlot; s++ {
		if !isReserved(s.block()) || s > 1 && s.block().Overlaps((s-1).block()) {
			t.Fatalf("slot %d has the addresses %s", s, s.block())
		}
	}
}

func TestLowerClearsAnyHalfMadeGuard(t *testing.T) {
	before := hostState(t)
	g := Guard{lab.UniqueName("g"), 1}
	raise := func() error { return g.Raise(everyRule) }
	bare := func() error { return os.WriteFile("/run/netns/"+string(g.namespace()), nil, 0o444) }
	for i, steps := range [][]func() error{
		{},
		{bare},
		{bare, raise},
		{g.claim},
		{g.claim, g.createVeth},
		{raise, g.CreateTap},
		{raise, g.CreateTap, g.AdoptTap, g.CreateTap, g.AdoptTap, g.AdoptTap},
		{raise, g.namespace().Remove, raise},
	} {
		for _, step := range steps {
			must.Do(t, step())
		}
		must.Do(t, Guard{Name: g.Name}.Lower())
		if diff := cmp.Diff(before, hostState(t)); diff != "" {
			t.Errorf("case %d left: %s", i, diff)
		}
	}
	if _, err := g.Mend(Policy{}); !errors.Is(err, errDown) || !errors.Is(g.Verify(Policy{}), errDown) || !errors.Is(g.Renew(), errDown) {
		t.Errorf("a guard that is down: %v", err)
	}
}

func TestLong_HundredGuardsLeaveNothing(t *testing.T) {
	before := hostState(t)
	name := lab.UniqueName("g")
	each := func(step func(Guard) error) {
		t.Helper()
		var all errgroup.Group
		all.SetLimit(8)
		for slot := Slot(1); slot <= 100; slot++ {
			all.Go(func() error { return step(Guard{fmt.Sprint(name, "-", slot), slot}) })
		}
		if err := all.Wait(); err != nil {
			t.Error(err)
		}
	}
	each(func(g Guard) error { return errors.Join(g.Raise(Policy{}), g.CreateTap(), g.AdoptTap()) })
	each(func(g Guard) error { return g.Verify(Policy{}) })
	each(Guard.Lower)
	if diff := cmp.Diff(before, hostState(t)); diff != "" {
		t.Error(diff)
	}
}

func TestLargestPolicyOnAHostWithManyRoutes(t *testing.T) {
	var p Policy
	for n := range maxRules {
		p.Allow = append(p.Allow, Rule{Prefix: single(netip.AddrFrom4([4]byte{10, 9, 9, byte(n)})), Port: 80})
		p.Deny = append(p.Deny, Rule{Prefix: single(netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}))})
	}
	change(t, lab.Operator, `seq 0 4999 | awk '{print "route add blackhole 11." int($1/100) "." $1%100 ".0/25 table 9"}' | ip -batch -`, "ip route flush table 9")
	r := newRig(t, p)
	r.reaches(lab.Internet.Addr)
	for _, layer := range []Layer{GuardLayer, HostLayer} {
		if set := must.Get(r.Installed(layer)); !set.Contains(netip.MustParseAddr("11.49.99.127")) || set.Contains(netip.MustParseAddr("11.49.99.128")) {
			t.Errorf("the %s layer has the last route wrong", layer)
		}
	}
}

// hostState lists all that a guard could leave behind.
func hostState(t testing.TB) []string {
	return strings.Split(lab.Operator.Sh(t, `ip -brief link; ip -4 route show table all; ip rule; ls /run/netns; nft list ruleset
		grep . /proc/sys/net/ipv4/conf/*/forwarding; grep -c nsfs /proc/self/mounts; test -e %s && echo switches || true`, paths.FirewallSwitches), "\n")
}

func BenchmarkGuard(b *testing.B) {
	g := newGuard(b, Policy{})
	must.Do(b, errors.Join(g.CreateTap(), g.AdoptTap()))
	other := Guard{lab.UniqueName("g"), 2}
	for _, c := range []struct {
		name string
		step func() error
	}{
		{"Verify", func() error { return g.Verify(Policy{}) }},
		{"RaiseAgain", func() error { return g.Raise(Policy{}) }},
		{"Renew", g.Renew},
		{"NewTap", func() error { return errors.Join(g.CreateTap(), g.AdoptTap()) }},
		{"ApplyTwice", func() error { return errors.Join(g.Apply(Policy{Mode: Offline}), g.Apply(Policy{})) }},
		{"RaiseAndLower", func() error { return errors.Join(other.Raise(Policy{}), other.Lower()) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				must.Do(b, c.step())
			}
		})
	}
}
