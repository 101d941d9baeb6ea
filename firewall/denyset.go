package firewall

import (
	"net/netip"
	"slices"

	"github.com/paddock/paddock/internal/net/hostnet"
)

// DenySet is the addresses that are not the Internet.
type DenySet []netip.Prefix

// Contains reports whether addr is in the set.
func (s DenySet) Contains(addr netip.Addr) bool {
	return slices.ContainsFunc(s, func(p netip.Prefix) bool { return p.Contains(addr.Unmap()) })
}

// DenySet returns what p denies on every port, on this host as it is now. It
// takes no account of exceptions or of the mode.
func (p Policy) DenySet() (DenySet, error) {
	host, err := hostnet.Take()
	if err != nil {
		return nil, err
	}
	set := slices.Concat(hostAddresses(host), reserved, attached(host))
	for _, r := range p.DeniedAddresses() {
		if r.Port == 0 {
			set = append(set, r.Prefix)
		}
	}
	return set, nil
}

// Reserved returns the private and special ranges, which are denied on every host.
func Reserved() DenySet { return slices.Clone(reserved) }

// reserved leaves out the documentation ranges, which lead nowhere.
var reserved = DenySet{
	netip.MustParsePrefix("0.0.0.0/8"),        // "this network"
	netip.MustParsePrefix("10.0.0.0/8"),       // private
	netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT, Tailscale
	netip.MustParsePrefix("127.0.0.0/8"),      // loopback
	netip.MustParsePrefix("168.63.129.16/32"), // Azure's control plane
	netip.MustParsePrefix("169.254.0.0/16"),   // link-local, cloud metadata
	netip.MustParsePrefix("172.16.0.0/12"),    // private
	netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
	netip.MustParsePrefix("192.168.0.0/16"),   // private
	netip.MustParsePrefix("198.18.0.0/15"),    // benchmarking, proxies' fake addresses
	netip.MustParsePrefix("224.0.0.0/4"),      // multicast
	netip.MustParsePrefix("240.0.0.0/4"),      // future use, broadcast
}

func isReserved(p netip.Prefix) bool {
	return slices.ContainsFunc(reserved, func(r netip.Prefix) bool { return r.Bits() <= p.Bits() && r.Contains(p.Addr()) })
}

// hostAddresses leaves out those on Paddock's own links. They are reserved
// anyway, and so one guest's start changes nothing in another's guard.
func hostAddresses(host hostnet.Survey) (set DenySet) {
	for _, a := range host.Addresses {
		if _, ours := slotOf(a.Link); !ours {
			set = append(set, a.To)
		}
	}
	return set
}

// attached is the public networks that the host has routes for, and its
// gateways, which need not lie in any of them.
func attached(host hostnet.Survey) (set DenySet) {
	set = make(DenySet, 0, len(host.Routes))
	gateways := map[netip.Addr]bool{}
	for _, r := range host.Routes {
		if !r.Default() {
			set = append(set, r.To)
		}
		if r.Gateway.Is4() && !gateways[r.Gateway] {
			gateways[r.Gateway], set = true, append(set, single(r.Gateway))
		}
	}
	return slices.DeleteFunc(set, isReserved)
}

// guestBlocks is the addresses of every live slot.
func guestBlocks(host hostnet.Survey) (set DenySet) {
	for _, link := range host.Links {
		if s, ours := slotOf(link); ours {
			set = append(set, s.block())
		}
	}
	return set
}

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, 32) }
