package firewall

import (
	"net/netip"
	"testing"

	"github.com/paddock/paddock/internal/lab"
)

// forbidden is one live address of each kind, with the guard's rule for it.
var forbidden = map[netip.Addr]RuleID{
	lab.LAN.Addr:        RuleReserved,
	lab.Router.Addr:     RuleReserved,
	lab.Peer.Addr:       RuleReserved,
	lab.LANPublic:       RuleAttached,
	lab.Operator.Addr:   RuleHost,
	lab.OperatorPublic:  RuleHost,
	lab.OperatorTailnet: RuleHost,
}

func TestInternetAndNothingElse(t *testing.T) {
	r := newRig(t, Policy{})
	r.reaches(lab.Internet.Addr)
	r.wantRecords(2, true, RuleInternet)
	for addr, id := range forbidden {
		r.isRefusedBy(id, addr)
	}
}
