package firewall

import (
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func forgetFlows() error { return netlink.ConntrackTableFlush(netlink.ConntrackTable) }

// forgetDeniedFlows stops a peer from sending on a UDP flow that is now denied.
// TCP flows stay tracked, so that the guest acknowledges the next segment and
// gets a reset for it; otherwise a download would hang.
func (g Guard) forgetDeniedFlows(j judge) error {
	_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, flowFilter(func(f *netlink.ConntrackFlow) bool {
		dst, ok := netip.AddrFromSlice(f.Forward.DstIP)
		if dst = dst.Unmap(); !ok || f.Forward.Protocol != unix.IPPROTO_UDP || g.Slot.Guest().Contains(dst) {
			return false
		}
		return !j.decide(Rule{single(dst), f.Forward.DstPort, true}).allowed
	}))
	return except(err, netlink.ErrDumpInterrupted)
}

type flowFilter func(*netlink.ConntrackFlow) bool

func (f flowFilter) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool { return f(flow) }
