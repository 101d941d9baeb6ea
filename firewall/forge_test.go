package firewall

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/lab"
)

// inject writes an Ethernet frame to the guest's link, as root in a guest can.
func (r *rig) inject(kind []byte, payload []byte) {
	r.t.Helper()
	check(r.t, r.guest.Do(func() error {
		fd := must(unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0))
		defer unix.Close(fd)
		frame := slices.Concat(r.Slot.mac(1), r.Slot.MAC(), kind, payload)
		return unix.Sendto(fd, frame, 0, &unix.SockaddrLinklayer{Ifindex: must(net.InterfaceByName("eth0")).Index})
	}))
}

var etherIPv4, etherARP, etherIPv6 = []byte{0x08, 0x00}, []byte{0x08, 0x06}, []byte{0x86, 0xdd}

func ipv4(src, dst netip.Addr, protocol byte, options, payload []byte) []byte {
	h := slices.Concat([]byte{byte(0x45 + len(options)/4), 0, 0, 0, 0, 1, 0, 0, 64, protocol, 0, 0}, src.AsSlice(), dst.AsSlice(), options)
	binary.BigEndian.PutUint16(h[2:], uint16(len(h)+len(payload)))
	return append(summed(h, 10, nil), payload...)
}

// summed fills in the Internet checksum of data, whose length is even.
func summed(data []byte, at int, pseudoHeader []byte) []byte {
	var sum uint32
	for pair := range slices.Chunk(slices.Concat(pseudoHeader, data), 2) {
		sum += uint32(binary.BigEndian.Uint16(pair))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	binary.BigEndian.PutUint16(data[at:], ^uint16(sum))
	return data
}

// datagram goes from port 4000 to port 5000.
var datagram = []byte{0x0f, 0xa0, 0x13, 0x88, 0, 10, 0, 0, 'h', 'i'}

// segment goes from port 4000 to port 5000.
func segment(src, dst netip.Addr, flags byte) []byte {
	tcp := []byte{0x0f, 0xa0, 0x13, 0x88, 0, 0, 0, 1, 0, 0, 0, 0, 5 << 4, flags, 0xff, 0xff, 0, 0, 0, 0}
	pseudoHeader := slices.Concat(src.AsSlice(), dst.AsSlice(), []byte{0, unix.IPPROTO_TCP, 0, 20})
	return ipv4(src, dst, unix.IPPROTO_TCP, nil, summed(tcp, 16, pseudoHeader))
}

// Each packet is bound for the Internet, so only its own rule can stop it. The
// control is the same packet with the rules gone.
func TestForgedPackets(t *testing.T) {
	exposeLayers(t)
	r := newRig(t, Policy{})
	me, there := r.Slot.Guest().Addr(), lab.InternetSpare
	for _, c := range []struct {
		id     RuleID
		listen string
		packet []byte
		logged int
	}{
		{RuleSpoof, "ip4:udp", ipv4(lab.LAN.Addr, there, unix.IPPROTO_UDP, nil, datagram), 1},
		{RuleSpoof, "ip4:udp", ipv4(Slot(9).Guest().Addr(), there, unix.IPPROTO_UDP, nil, datagram), 1},
		{RuleIPOptions, "ip4:udp", ipv4(me, there, unix.IPPROTO_UDP, []byte{7, 7, 4, 0, 0, 0, 0, 0}, datagram), 1},
		{RuleInvalid, "ip4:tcp", segment(me, there, 0x03), 0},
		{RuleProtocol, "ip4:253", ipv4(me, there, 253, nil, datagram), 1},
		{RuleProtocol, "ip4:4", ipv4(me, there, unix.IPPROTO_IPIP, nil, ipv4(me, there, unix.IPPROTO_UDP, nil, datagram)), 1},
		{RuleICMP, "ip4:icmp", ipv4(me, there, unix.IPPROTO_ICMP, nil, summed(append([]byte{13}, make([]byte, 19)...), 2, nil)), 1},
	} {
		listener := canary(t, lab.Internet, c.listen, there.String())
		r.alone(GuardLayer)
		before := r.counters().Guard[c.id]
		r.inject(etherIPv4, c.packet)
		if !isSilent(listener) || r.counters().Guard[c.id] != before+1 {
			t.Errorf("rule %s did not stop % x", c.id, c.packet)
		}
		r.wantRecords(c.logged, false, c.id)

		restore := r.alone(HostLayer)
		r.inject(etherIPv4, c.packet)
		hears(t, listener)
		restore()
	}
}

func TestHostLayerStopsForgedPackets(t *testing.T) {
	r := newRig(t, Policy{})
	r.alone(HostLayer)
	me, there := r.Slot.Guest().Addr(), lab.InternetSpare
	listener := canary(t, lab.Internet, "ip4:tcp", there.String())
	for id, packet := range map[RuleID][]byte{RuleSpoof: segment(lab.LAN.Addr, there, 0x02), RuleInvalid: segment(me, there, 0x03)} {
		if r.inject(etherIPv4, packet); !isSilent(listener) || r.counters().Host[id] != 1 {
			t.Errorf("rule %s did not stop its packet", id)
		}
	}
	r.inject(etherIPv4, segment(me, there, 0x02))
	if from := hears(t, listener).String(); from != lab.Operator.Addr.String() {
		t.Errorf("the Internet heard from %s, want the host's address", from)
	}
}

func TestVLANTags(t *testing.T) {
	r := newRig(t, Policy{})
	lan, internet := canary(t, lab.LAN, "udp", ":5000"), canary(t, lab.Internet, "udp", ":5000")
	to := func(dst netip.Addr) []byte { return ipv4(r.Slot.Guest().Addr(), dst, unix.IPPROTO_UDP, nil, datagram) }
	for _, tags := range [][]byte{{0x81, 0, 0, 0}, {0x81, 0, 0, 5}, {0x88, 0xa8, 0, 0, 0x81, 0, 0, 0}} {
		if r.inject(append(tags, etherIPv4...), to(lab.LAN.Addr)); !isSilent(lan) {
			t.Errorf("a frame with the tags % x reached the LAN", tags)
		}
	}
	// Tag 0 is no VLAN at all, and so meets the usual rules.
	r.take()
	r.inject([]byte{0x81, 0, 0, 0, 0x08, 0}, to(lab.Internet.Addr))
	hears(t, internet)
	r.wantRecords(1, true, RuleInternet)
}

func TestIPv6AndRouterAdvertisements(t *testing.T) {
	r := newRig(t, Policy{})
	src := netip.MustParseAddr("fe80::2")
	ipv6 := func(dst netip.Addr, protocol byte, payload []byte) []byte {
		return slices.Concat([]byte{0x60, 0, 0, 0, 0, byte(len(payload)), protocol, 255}, src.AsSlice(), dst.AsSlice(), payload)
	}
	all := netip.IPv6LinkLocalAllNodes()
	advertisement := summed([]byte{134, 0, 0, 0, 64, 0, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 0}, 2,
		slices.Concat(src.AsSlice(), all.AsSlice(), []byte{0, 16, 0, unix.IPPROTO_ICMPV6}))
	r.inject(etherIPv6, ipv6(all, unix.IPPROTO_ICMPV6, advertisement))
	r.inject(etherIPv6, ipv6(lab.LANIPv6, unix.IPPROTO_UDP, datagram))

	var got []Record
	lab.WaitFor(t, "the record of an IPv6 packet", func() bool {
		got = append(got, r.take()...)
		return slices.ContainsFunc(got, func(r Record) bool { return r.Dst == lab.LANIPv6 && r.Port == 5000 })
	})
	if len(got) < 2 || slices.ContainsFunc(got, func(r Record) bool { return r.Rule != RuleIPv6 || r.Allowed }) {
		t.Errorf("got the records %+v", got)
	}
	if state := lab.Operator.Sh(t, "ip -n %[1]s -6 route; ip -n %[1]s -6 address show scope link; ip -6 address show %s", r.namespace(), r.Slot.Link()); strings.TrimSpace(state) != "" {
		t.Errorf("there is IPv6 on the guard's links:\n%s", state)
	}
}

func TestFragments(t *testing.T) {
	r := newRig(t, Policy{})
	lan, internet := canary(t, lab.LAN, "udp", ":5000"), canary(t, lab.Internet, "udp", ":5000")
	must(must(r.dial("udp", lab.Internet.Addr, 5000)).Write(make([]byte, 9000)))
	hears(t, internet)
	r.wantRecords(1, true, RuleInternet)
	if must(must(r.dial("udp", lab.LAN.Addr, 5000)).Write(make([]byte, 9000))); !isSilent(lan) {
		t.Error("fragments reached the LAN")
	}
	r.wantRecords(1, false, RuleReserved)
}

func TestAnotherMACChangesNothing(t *testing.T) {
	r := newRig(t, Policy{})
	r.guest.Sh(t, "ip link set eth0 address %s; ip neighbour flush all", Slot(9).MAC())
	r.reaches(lab.Internet.Addr)
	r.isRefusedBy(RuleReserved, lab.LAN.Addr)
}

func TestARPCannotFillTheNeighbourTable(t *testing.T) {
	r := newRig(t, Policy{})
	for n := range byte(20) {
		r.inject(etherARP, slices.Concat([]byte{0, 1, 8, 0, 6, 4, 0, 1}, r.Slot.MAC(), []byte{192, 0, 2, n}, make([]byte, 6), r.Slot.Gateway().AsSlice()))
	}
	r.reaches(lab.Internet.Addr)
	if got := lab.Operator.Sh(t, "ip -n %s -4 neighbour show dev %s", r.namespace(), r.Slot.Tap()); strings.Contains(got, "192.0.2.") {
		t.Errorf("the guard learnt:\n%s", got)
	}
}
