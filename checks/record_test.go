package checks

import (
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/dev/must"
)

var (
	behindAnUnfoldingGateway = failures{"flood.requests": "nothing was folded", "flood.lookups": "nothing was folded"}
	underOneCap              = failures{"flood.caps": "rotated away the connection"}
)

func TestLong_ARecordThatCanBeDrownedIsNoticed(t *testing.T) {
	s := newStandIn(t)
	listen := func(at netip.AddrPort) (l net.Listener) {
		must.Do(t, s.guard().Do(func() (err error) {
			l, err = net.Listen("tcp", at.String())
			return err
		}))
		t.Cleanup(func() { l.Close() })
		return l
	}
	var mu sync.Mutex
	var records []chronicle.Record
	record := func(r chronicle.Record) {
		mu.Lock()
		defer mu.Unlock()
		r.Verdict = chronicle.Deny
		if records = append(records, r); len(records) == floodSize {
			must.Do(t, chronicle.Append(s.Files, records...))
			records = nil
		}
	}
	go http.Serve(listen(s.gatewayBroker()), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		record(chronicle.Record{Kind: chronicle.Secret, Method: r.Method})
		http.NotFound(w, r)
	}))
	resolver := dns.Server{Listener: listen(s.gatewayDNS()), MaxTCPQueries: -1, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		record(chronicle.Record{Kind: chronicle.DNS})
		w.WriteMsg(new(dns.Msg).SetRcode(query, dns.RcodeNameError))
	})}
	go resolver.ActivateAndServe()
	wantFailures(t, s.run, behindAnUnfoldingGateway)

	requests := s.Files.ChronicleTraffic(string(chronicle.RefusedRequests))
	must.Do(t, os.RemoveAll(requests), os.Symlink(string(chronicle.Connections), requests))
	wantFailures(t, s.run, underOneCap)
}
