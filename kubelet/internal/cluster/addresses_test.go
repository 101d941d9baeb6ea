package cluster

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/dev/must"
)

func TestOnlyWhatAGuestCouldReachGetsARule(t *testing.T) {
	byRoot := []firewall.Rule{must.Get(firewall.ParseRule("192.0.2.0/25")), must.Get(firewall.ParseRule("192.0.2.200:443")), {Name: "example.com"}}
	got := rulesFor([]string{
		"10.0.0.1", "100.96.3.0/24", "2001:db8::1", "2001:db8::/64", "node-1", "", "192.0.2.7",
		"192.0.2.200", "203.0.113.9", "203.0.113.5/24", "::ffff:198.51.100.1", "192.0.2.200",
	}, byRoot)
	if want := "[192.0.2.200 198.51.100.1 203.0.113.0/24]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestTheRulesDenyTheAddressesAndNoMore(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	at := func(last int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(last)}) }
	for range 300 {
		var prefixes []netip.Prefix
		var texts []string
		for range random.IntN(12) {
			prefix := netip.PrefixFrom(at(random.IntN(256)), 26+random.IntN(7))
			prefixes, texts = append(prefixes, prefix), append(texts, prefix.String())
		}
		rules := rulesFor(texts, nil)
		for last := range 256 {
			want := slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(at(last)) })
			matching := slices.DeleteFunc(slices.Clone(rules), func(r firewall.Rule) bool { return !r.Prefix.Contains(at(last)) })
			if len(matching) > 1 || (len(matching) == 1) != want {
				t.Fatalf("of %v, %s has the rules %v", texts, at(last), matching)
			}
		}
	}
}
