package stock

import (
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/paddock/paddock/internal/net/netns"
)

// Tap is where a spare's network card ends: a link alone in a namespace, and down
// but for a rehearsal.
type Tap struct {
	Namespace netns.Name
	Name      string
}

// TapOf returns the tap of the spare with that domain.
func TapOf(domain string) Tap {
	_, id, _ := strings.Cut(domain, ".")
	return Tap{netns.Name(domain), "pdks" + id}
}

// The two ends of a standby's link, for as long as it rehearses.
var (
	standbyAddress = netip.MustParsePrefix("192.0.2.2/30")
	tapAddress     = netip.MustParsePrefix("192.0.2.1/30")
)

// connect lets a process that enters the namespace reach the standby. Nothing listens there.
func (t Tap) connect() error {
	return t.change(func(link netlink.Link, address *netlink.Addr) error {
		// The image may be a user's, and the neighbour table's size limit is shared with the host.
		for path, value := range map[string]string{"ipv6/conf/all/disable_ipv6": "1", "ipv4/conf/all/rp_filter": "1", "ipv4/conf/all/arp_ignore": "2"} {
			if err := os.WriteFile("/proc/sys/net/"+path, []byte(value), 0); err != nil && !errors.Is(err, fs.ErrNotExist) { // no IPv6
				return err
			}
		}
		// ARP would ask too early, and only a second later again.
		standby := &netlink.Neigh{LinkIndex: link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: standbyAddress.Addr().AsSlice(), HardwareAddr: spareMAC}
		return errors.Join(netlink.AddrAdd(link, address), netlink.LinkSetUp(link), netlink.NeighAdd(standby))
	})
}

func (t Tap) disconnect() error {
	return t.change(func(link netlink.Link, address *netlink.Addr) error {
		return errors.Join(netlink.LinkSetDown(link), netlink.AddrDel(link, address))
	})
}

func (t Tap) change(do func(netlink.Link, *netlink.Addr) error) error {
	return t.Namespace.Do(func() error {
		link, err := netlink.LinkByName(t.Name)
		if err != nil {
			return err
		}
		return do(link, &netlink.Addr{IPNet: &net.IPNet{IP: tapAddress.Addr().AsSlice(), Mask: net.CIDRMask(tapAddress.Bits(), 32)}})
	})
}

func (t Tap) remove() error {
	if link, err := netlink.LinkByName(t.Name); err == nil {
		if err := netlink.LinkDel(link); err != nil {
			return err
		}
	}
	return t.Namespace.Remove()
}
