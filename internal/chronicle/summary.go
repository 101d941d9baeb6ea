package chronicle

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The guest chooses how many names and ports there are, so both are bounded.
const (
	maxPeers     = 20_000
	maxNameBytes = 2 << 20 // of all names together
	maxPorts     = 8
)

// Others stands for every host beyond the number that a summary tells apart.
const Others = "(others)"

// Summary answers "what did the guest talk to?".
type Summary struct {
	Hosts []*Peer `json:"hosts"` // the busiest first
	Lost  uint64  `json:"lost"`  // records that gaps stand for
}

// Peer sums up one host: a name, or an address that was reached without one.
type Peer struct {
	Host    string    `json:"host"`
	Allowed int       `json:"allowed"`  // connections
	Denied  int       `json:"denied"`   // connections, lookups and requests
	Lookups int       `json:"lookups"`  // DNS queries
	Broker  int       `json:"requests"` // through the broker
	Ports   []Service `json:"ports"`    // the first few
	First   time.Time `json:"first"`
	Last    time.Time `json:"last"`
}

// Service is a port and its protocol.
type Service struct {
	Proto string `json:"proto"`
	Port  uint16 `json:"port"`
}

// String spells s as "443/tcp", or as "icmp" if it has no port.
func (s Service) String() string {
	if s.Port == 0 {
		return s.Proto
	}
	return strconv.Itoa(int(s.Port)) + "/" + s.Proto
}

// Summarize adds up the traffic among records, by host.
func Summarize(records iter.Seq2[Record, error]) (Summary, error) {
	summary := Summary{Hosts: []*Peer{}}
	peers, nameBytes := map[string]*Peer{}, 0
	for r, err := range records {
		if err != nil {
			return Summary{}, err
		}
		summary.Lost += r.Lost
		host := r.Host
		if host == "" && r.Dst.IsValid() {
			host = r.Dst.String()
		}
		if host == "" || !r.isTraffic() {
			continue
		}
		p := peers[host]
		if p == nil && (len(peers) >= maxPeers || nameBytes >= maxNameBytes) {
			host, p = Others, peers[Others]
		}
		if p == nil {
			p = &Peer{Host: strings.Clone(host), Ports: []Service{}, First: r.Time, Last: r.Time}
			peers[p.Host], nameBytes = p, nameBytes+len(host)
		}
		p.add(&r)
	}
	summary.Hosts = slices.AppendSeq(summary.Hosts, maps.Values(peers))
	slices.SortFunc(summary.Hosts, func(a, b *Peer) int {
		return cmp.Or(cmp.Compare(b.Allowed+b.Denied, a.Allowed+a.Denied), cmp.Compare(b.Lookups, a.Lookups), cmp.Compare(a.Host, b.Host))
	})
	return summary, nil
}

func (p *Peer) add(r *Record) {
	if r.Time.Before(p.First) {
		p.First = r.Time
	}
	if r.Time.After(p.Last) {
		p.Last = r.Time
	}
	if r.Verdict == Deny {
		p.Denied++
	}
	switch r.Kind {
	case DNS:
		p.Lookups++
	case Secret:
		p.Broker++
	case Connection:
		if r.Verdict == Allow {
			p.Allowed++
		}
		if len(p.Ports) < maxPorts && !slices.Contains(p.Ports, Service{r.Proto, r.Port}) {
			// A record's strings share the memory of its whole line.
			p.Ports = append(p.Ports, Service{strings.Clone(r.Proto), r.Port})
		}
	}
}
