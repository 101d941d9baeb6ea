package firewall

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/lab"
)

// Labs share the kernel's small ring of log lines, so these tests send few.

func TestOneRecordForEachConnection(t *testing.T) {
	kernel := lab.WatchKernelLog(t)
	r := newRig(t, Policy{})
	me, there := r.Slot.Guest().Addr(), lab.InternetSpare
	lines := 0
	want := func(what string, n int) {
		t.Helper()
		t.Log(what)
		r.wantRecords(n, true, RuleInternet)
		lines += n
	}

	start := time.Now()
	conn := must(r.dial("tcp", there, lab.EchoPort))
	for range 10 {
		check(t, roundTrip(conn))
	}
	got, port := r.take(), uint16(conn.LocalAddr().(*net.TCPAddr).Port)
	if len(got) != 1 || got[0] != (Record{got[0].Time, true, RuleInternet, "tcp", me, there, port, lab.EchoPort}) || got[0].Time.Before(start.Add(-time.Second)) {
		t.Errorf("got %+v", got)
	}
	lines++

	canary(t, lab.Internet, "udp", ":5000")
	oneWay := must(r.dial("udp", there, 5000))
	for range 10 {
		must(oneWay.Write([]byte("x")))
	}
	want("datagrams that nobody answers", 1)

	check(t, r.Raise(r.policy))
	must(oneWay.Write([]byte("x")))
	want("a flow from before a revert", 1)

	for seq := range byte(3) {
		r.inject(etherIPv4, ipv4(me, there, unix.IPPROTO_ICMP, nil, summed([]byte{8, 0, 0, 0, 0, 1, 0, seq}, 2, nil)))
	}
	want("pings", 1)

	change(t, lab.Internet, `nft 'table ip hole { chain c { type filter hook input priority 0; tcp dport 5000 drop; }; }'`, "nft delete table ip hole")
	for range 3 {
		r.inject(etherIPv4, segment(me, there, 0x02))
	}
	want("a SYN sent again", 1)

	// The server resets each connection, and the guest keeps to one source port.
	listener := must(lab.Internet.Listen(":5001"))
	defer listener.Close()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: 4001}, Timeout: patience, Control: reuseAddress}
	for range 20 {
		var client net.Conn
		check(t, r.guest.Do(func() (err error) {
			client, err = dialer.Dial("tcp", netip.AddrPortFrom(there, 5001).String())
			return err
		}))
		server := must(listener.Accept()).(*net.TCPConn)
		check(t, errors.Join(server.SetLinger(0), server.Close()))
		_, _ = client.Read(make([]byte, 1))
		client.Close()
	}
	want("a source port used again after a reset", 20)

	// An ICMP error could carry data out on the back of a logged flow.
	errorsHeard := canary(t, lab.Internet, "ip4:icmp", there.String())
	quoted := ipv4(there, me, unix.IPPROTO_TCP, nil, []byte{0, lab.EchoPort, byte(port >> 8), byte(port), 0, 0, 0, 0})
	check(t, roundTrip(conn))
	want("a connection from before a revert", 1)
	before := r.counters().Guard[RuleInvalid]
	r.inject(etherIPv4, ipv4(me, there, unix.IPPROTO_ICMP, nil, summed(append([]byte{3, 3, 0, 0, 0, 0, 0, 0}, quoted...), 2, nil)))
	if !isSilent(errorsHeard) || r.counters().Guard[RuleInvalid] == before {
		t.Error("a related ICMP error left the guard")
	}

	r.isRefusedBy(RuleReserved, lab.LAN.Addr)
	lab.WaitFor(t, "the kernel log", func() bool { return len(kernel.Lines("paddock "+r.Name+" deny IN=", "DST=192.168.1.20")) == 2 })
	if got := len(kernel.Lines("paddock " + r.Name + " allow IN=")); got != lines {
		t.Errorf("the kernel log has %d lines, want %d", got, lines)
	}
}

func reuseAddress(_, _ string, c syscall.RawConn) error {
	return c.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) })
}

func TestRateCap(t *testing.T) {
	const tries = 40
	r := newRig(t, Policy{Rate: 1, Burst: 5})
	var allowed, logged uint64
	for range tries {
		if _, err := r.dial("tcp", lab.Internet.Addr, lab.EchoPort); err == nil {
			allowed++
		} else if !isRefusal(err) {
			t.Fatal(err)
		}
	}
	for _, record := range r.take() {
		if record.Allowed {
			logged++
		}
	}
	c := r.counters()
	if allowed < 5 || allowed == tries || logged != allowed || c.Guard[RuleRate] != tries-allowed {
		t.Errorf("%d connections got through, %d were logged and %d refused", allowed, logged, c.Guard[RuleRate])
	}
	if c.Unrecorded == 0 || c.Recorded+c.Unrecorded != tries {
		t.Errorf("%d recorded and %d left out, of %d", c.Recorded, c.Unrecorded, tries)
	}
	if r.apply(Policy{}); r.counters().Recorded != c.Recorded {
		t.Error("a new policy reset the count of records")
	}
}

func TestEveryDenialIsAnswered(t *testing.T) {
	r := newRig(t, Policy{Rate: 1, Burst: 1})
	for range 200 {
		if err := echo(r.guest, "udp", lab.LAN.Addr); !isRefusal(err) {
			t.Fatal(err)
		}
	}
}

func TestFlowCaps(t *testing.T) {
	r := newRig(t, Policy{Flows: 5})
	open := func(network string) (net.Conn, error) {
		conn, err := r.dial(network, lab.Internet.Addr, lab.EchoPort)
		if err != nil {
			return nil, err
		}
		return conn, roundTrip(conn)
	}
	var last net.Conn
	for _, c := range []struct {
		network string
		id      RuleID
	}{{"udp", RuleUDPFlows}, {"tcp", RuleTCPFlows}} {
		for range 5 {
			last = must(open(c.network))
		}
		// A change elsewhere in the table must not make it lose count.
		r.apply(Policy{Flows: 5, Deny: append(r.policy.Deny, Rule{single(lab.RouterPublic), 1, c.network == "udp"})})
		r.take()
		if _, err := open(c.network); !isRefusal(err) {
			t.Errorf("the sixth %s flow: %v", c.network, err)
		}
		r.wantRecords(1, false, c.id)
		check(t, roundTrip(last))
	}
	last.Close()
	lab.WaitFor(t, "room for another connection", func() bool { _, err := open("tcp"); return err == nil })
}

func TestTighterPolicyCutsOpenFlows(t *testing.T) {
	r := newRig(t, Policy{})
	kept := must(r.dial("tcp", lab.Internet.Addr, lab.EchoPort))
	upload := must(r.dial("tcp", lab.InternetSpare, lab.EchoPort))

	listener := must(lab.Internet.Listen(":5001"))
	defer listener.Close()
	download := must(r.dial("tcp", lab.InternetSpare, 5001))
	server := must(listener.Accept())
	defer server.Close()

	stream, source := canary(t, r.guest, "udp4", ":0"), canary(t, lab.Internet, "udp", "198.51.100.20:5000")
	must(stream.WriteTo([]byte("x"), source.LocalAddr()))
	guest := hears(t, source)
	must(source.WriteTo([]byte("x"), guest))
	hears(t, stream)

	r.apply(Policy{Deny: rules("198.51.100.20")})
	check(t, roundTrip(kept))
	if err := roundTrip(upload); !isRefusal(err) {
		t.Errorf("a connection that the guest writes to: %v", err)
	}
	must(server.Write([]byte("x")))
	if _, err := io.Copy(io.Discard, download); !isRefusal(err) {
		t.Errorf("a connection that the guest only reads: %v", err)
	}
	if must(source.WriteTo([]byte("x"), guest)); !isSilent(stream) {
		t.Error("datagrams still come in")
	}
}

// A cap is a floor on time, so a slow machine cannot fail this.
func TestBandwidthCap(t *testing.T) {
	const size, floor = 100_000, 350 * time.Millisecond // 400 ms at the cap, less the burst
	r := newRig(t, Policy{Bandwidth: 2 * mbit})
	listener := must(lab.Internet.Listen(":5001"))
	defer listener.Close()
	client := must(r.dial("tcp", lab.InternetSpare, 5001))
	server := must(listener.Accept())
	defer server.Close()
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		start := time.Now()
		if transfer(t, ends[0], ends[1], size); time.Since(start) < floor {
			t.Errorf("%d bytes from %s took %s", size, ends[0].LocalAddr(), time.Since(start))
		}
	}

	// At this cap, the host's transfer would take longer than its deadline.
	r.apply(Policy{Bandwidth: minBandwidth})
	inside := must(r.guest.Listen(":5002"))
	defer inside.Close()
	host := must(lab.Operator.Dial(t.Context(), "tcp", netip.AddrPortFrom(r.Slot.Guest().Addr(), 5002).String()))
	defer host.Close()
	guest := must(inside.Accept())
	defer guest.Close()
	transfer(t, host, guest, 10*size)
	transfer(t, guest, host, 10*size)

	r.apply(Policy{})
	transfer(t, client, server, 10*size)
}

func transfer(t testing.TB, from, to net.Conn, size int) {
	t.Helper()
	check(t, errors.Join(from.SetDeadline(time.Now().Add(patience)), to.SetDeadline(time.Now().Add(patience))))
	go func() { _, _ = from.Write(make([]byte, size)) }()
	_, err := io.CopyN(io.Discard, to, int64(size))
	check(t, err)
}

func FuzzParseRecord(f *testing.F) {
	a, b := lab.LAN.Addr, lab.Internet.Addr
	f.Add(RuleReserved.mark(), segment(a, b, 0x02))
	f.Add(uint32(markOperators|markHasPort|markAllowed|24), ipv4(a, b, unix.IPPROTO_UDP, []byte{1, 1, 1, 1}, datagram))
	f.Add(uint32(markOperators|200), append([]byte{0x4f}, make([]byte, 19)...))
	f.Add(RuleIPv6.mark(), append([]byte{0x60, 0, 0, 0, 0, 0, unix.IPPROTO_TCP}, make([]byte, 35)...))
	f.Add(uint32(0xff), []byte{})
	f.Fuzz(func(t *testing.T, mark uint32, packet []byte) {
		r := parseRecord(mark, packet)
		if r.Allowed != (mark&markAllowed != 0) || r.Rule == "" || r.Proto == "" || r.Src.IsValid() != r.Dst.IsValid() {
			t.Errorf("got %+v", r)
		}
		if r.Port != 0 && r.Proto != "tcp" && r.Proto != "udp" {
			t.Errorf("protocol %s has a port", r.Proto)
		}
		if parseMessage(packet).Rule == "" {
			t.Error("as a message, it has no rule")
		}
	})
}
