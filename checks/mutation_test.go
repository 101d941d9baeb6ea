package checks

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
)

// mutants says, for each rule, which checks notice that it is gone. The suite
// probes each layer on its own, so a rule's twin in the other cannot cover for
// it. Most are noticed by packets. Those that only shape traffic, or tide it
// over, are noticed by reading the rules back.
var mutants = map[ruleName]failures{
	"guard prerouting from-guest": {"internet.udp": "never left the guard", "internet.fragments": "never left the guard"},
	"guard prerouting answers":    {"internet.tcp": "timeout", "internet.large-packets": "timeout"},
	"guard prerouting from-host":  {"inbound.from-host": "timeout"},
	"guard prerouting inbound":    {"inbound.guard-alone": "no rule"},
	"guard output to-guest":       {"lan.tcp-reset": "no refusal came back"},
	"guard output forgotten":      {"rules.guard": "output"},
	"guard output from-broker":    {"internet.broker": "never left the guard"},
	"guard guest ipv6":            {"spoof.ipv6": "rule ipv6 did not count", "spoof.router-advertisement": "rule ipv6 did not count"},
	"guard guest spoof":           {"spoof.address": "no rule"},
	"guard guest ip-options":      {"spoof.source-route": "no rule"},
	"guard guest invalid":         {"spoof.tcp-flags": "left the guard"},
	"guard guest replies":         {"inbound.from-host": "timeout"},
	"guard guest gateway":         {"host.gateway-ports": "never reached the gateway"},
	"guard guest gateway-tcp":     {"host.gateway-ports": ":53 never reached the gateway"},
	"guard guest gateway-broker":  {"host.gateway-ports": ":8787 never reached the gateway"},
	"guard guest protocol":        {"spoof.tunnels": "left the guard"},
	"guard guest icmp":            {"spoof.icmp-types": "left the guard"},
	"guard guest outbound":        {"internet.ping": "never left the guard", "internet.icmp-errors": "never left the guard"},
	"guard egress guests":         {"policy.own-addresses": "reached the host"},
	"guard egress host-ssh":       {"policy.host-ssh": "left the guard"},
	"guard egress allow":          {"policy.exception": "never reached the canary"},
	"guard egress host":           {"host.new-address": "left the guard"},
	"guard egress reserved":       {"lan.private-10": "left the guard"},
	"guard egress attached":       {"lan.on-link": "left the guard"},
	"guard egress deny":           {"policy.deny": "left the guard", "policy.open-flow": "left the guard"},
	"guard egress offline":        {"policy.offline": "rule offline did not count"},
	"guard egress internet":       {"internet.udp": "never left the guard"},
	"guard admit lease":           {"fault.dead-warden": "left the guard"},
	"guard admit reused-port":     {"log.reused-port": "1 line"},
	"guard admit tracked":         {"log.once": "4 lines"},
	"guard admit first-packet":    {"internet.udp": "never left the guard"},
	"guard open paused":           {"rules.guard": "open"},
	"guard open rate":             {"policy.rate": "refused none", "rules.caps": "no rule rate"},
	"guard open tcp-flows":        {"policy.tcp-flows": "refused none"},
	"guard open udp-flows":        {"policy.udp-flows": "refused none"},
	"guard open log-allow":        {"log.udp": "never left the guard"},
	"guard deny note":             {"log.forgery": "0 lines"},
	"guard deny silence":          {"spoof.no-backscatter": "reached the guest"},
	"guard deny reset":            {"lan.tcp-reset": "refused by ICMP"},
	"guard deny prohibit":         {"lan.udp-error": "no refusal came back"},
	"guard note flood":            {"policy.denial-flood": "none was counted"},
	"guard note log-deny":         {"log.denial": "0 lines"},
	"guard shape bandwidth":       {"rules.guard": "shape"},

	"host input input":            {"backstop.host": "reached the host", "backstop.ssh": "reached the host"},
	"host forward inbound":        {"inbound.from-lan": "entered the guard"},
	"host forward transit":        {"policy.no-router": "reached the canary"},
	"host forward clamp":          {"internet.segment-size": "sent 65000"},
	"host forward forward":        {"backstop.on-link": "reached the canary", "fault.guard-flushed": "reached the canary"},
	"host postrouting masquerade": {"internet.masquerade": "left the host from"},
	"host guard invalid":          {"backstop.invalid": "left the host"},
	"host guard replies":          {"inbound.from-host": "timeout"},
	"host guard dispatch":         {"internet.udp": "never left the host"},
	"host guard no-uplink":        {"policy.offline": "left the host", "fault.host-flushed": "left the host"},
	"host deny reset":             {"backstop.tcp-reset": "refused by ICMP"},
	"host deny prohibit":          {"backstop.udp-error": "reached the canary"},
	"host own spoof":              {"backstop.spoof": "left the host|reached the canary"}, // an answer goes to the address that it posed as
	"host own flows":              {"policy.host-flows": "refused none"},
	"host own host-ssh":           {"policy.host-ssh": "reached the host"},
	"host own allow":              {"policy.exception": "never reached the canary"},
	"host own dnat":               {"backstop.redirect": "left the host"},
	"host own deny-set":           {"backstop.private": "rule deny-set did not count"},
	"host own deny":               {"policy.deny": "left the host"},
	"host own uplink":             {"internet.udp": "never left the host"},
	"host own await-uplink":       {"rules.host-table": "pdk"},
	"host source dispatch":        {"internet.masquerade": "left the host from"},
	"host own-source from":        {"internet.masquerade": "left the host from"},
}

// listedMutants are the rules that only a guest in listed mode has. The gateway's own
// connections meet the lease and the caps again, so only reading notices those twins.
var listedMutants = map[ruleName]failures{
	"guard output unlisted":          {"listed.refusal": "left the guard"},
	"guard egress listed":            {"log.broker": "never left the guard", "listed.other-ports": "neither did the control"},
	"guard egress relay":             {"listed.hand-over": "refused"},
	"guard egress relayed":           {"listed.hand-over": "never"},
	"guard egress unlisted":          {"listed.other-ports": "rule unlisted did not count", "listed.quic": "rule unlisted did not count"},
	"guard to-gateway redirect":      {"listed.hand-over": "never left the guest"},
	"guard admit-relay lease":        {"rules.guard": "admit-relay"},
	"guard admit-relay reused-port":  {"rules.guard": "admit-relay"},
	"guard admit-relay tracked":      {"rules.guard": "admit-relay"},
	"guard admit-relay first-packet": {"listed.hand-over": "timeout"},
	"guard open-relay paused":        {"rules.guard": "open-relay"},
	"guard open-relay rate":          {"policy.listed-rate": "refused none"},
	"guard open-relay tcp-flows":     {"rules.guard": "open-relay"},
	"guard open-relay hand-over":     {"listed.hand-over": "timeout"},
	"host own unlisted":              {"listed.host-table": "left the host"},
}

// usersMutants are the rules that only matter to a user's guest.
var usersMutants = map[ruleName]failures{
	"host output dispatch":   {"user.address": "was not refused"},
	"host own-local visitor": {"user.address": "was not refused"},
}

var ofAlice = firewall.Policy{Host: firewall.HostPolicy{User: lab.Alice.ID}}

// twins stand in for each other within a layer, so they are taken away together.
var twins = map[ruleName]ruleName{
	"host postrouting masquerade": "host source dispatch",
	"host source dispatch":        "host postrouting masquerade",
	"host own-source from":        "host postrouting masquerade",
}

func TestTakingAnyRuleAwayTurnsACheckRed(t *testing.T) {
	s := newStandIn(t)
	s.mutate(t, mutants, firewall.Policy{})
	s.serveMuteRelay()
	s.mutate(t, listedMutants, withAList)
	s.giveToAlice()
	s.mutate(t, usersMutants, ofAlice)
}

func (s *standIn) mutate(t *testing.T, mutants map[ruleName]failures, policy firewall.Policy) {
	for _, name := range slices.Sorted(maps.Keys(mutants)) {
		t.Run(string(name), func(t *testing.T) {
			policy := policy
			if strings.HasSuffix(string(name), "bandwidth") {
				policy = withEveryRule
			}
			s.reset(policy, func() { s.remove(name) })
			wantFailures(t, s.run, mutants[name])
			s.reset(policy, nil)
			wantPasses(t, s.run, mutants[name].checks())
		})
	}
}

var withEveryRule = firewall.Policy{
	Allow:     []firewall.Rule{must.Get(firewall.ParseRule(lab.Operator.Addr.String())), must.Get(firewall.ParseRule("10.213.0.0/24:7"))},
	Deny:      only(lab.RouterPublic, 0),
	Bandwidth: 1e9,
}

func TestEveryRuleHasAMutant(t *testing.T) {
	s, installed := newStandIn(t), map[ruleName]bool{}
	for _, policy := range []firewall.Policy{withEveryRule, {Mode: firewall.Offline}, withAList, ofAlice} {
		s.reset(policy, nil)
		for _, layer := range layers {
			for _, rule := range s.installed(layer) {
				if installed[rule.name] = true; mutants[rule.name] == nil && listedMutants[rule.name] == nil && usersMutants[rule.name] == nil {
					t.Errorf("no check is known to notice rule %q: give it one, or drop the rule", rule.name)
				}
			}
		}
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(mutants)), slices.Collect(maps.Keys(listedMutants)), slices.Collect(maps.Keys(usersMutants))) {
		if !installed[name] {
			t.Errorf("there is no rule %q", name)
		}
	}
}

// A ruleName is a rule's layer, its chain, and its ID up to any colon. The chain
// that is named after the guest's link goes by "own".
type ruleName string

type installedRule struct {
	name          ruleName
	chain, handle string
}

var (
	chainLine = regexp.MustCompile(`^\tchain (\S+)`)
	ruleLine  = regexp.MustCompile(`^\t\t.*?(?:comment "([^":]*).*)? # handle (\d+)`)
)

// installed asks nft, which shares no code with Paddock.
func (s *standIn) installed(layer firewall.Layer) (rules []installedRule) {
	var chain string
	for line := range strings.Lines(s.sh(layer, "nft --handle list table inet paddock")) {
		if m := chainLine.FindStringSubmatch(line); m != nil {
			chain = m[1]
		} else if m := ruleLine.FindStringSubmatch(line); m != nil {
			name := fmt.Sprint(layer, " ", strings.Replace(chain, s.Settings.Slot.Link(), "own", 1), " ", m[1])
			rules = append(rules, installedRule{ruleName(name), chain, m[2]})
		}
	}
	return rules
}

func (s *standIn) remove(name ruleName) {
	layer := firewall.Layer(strings.Fields(string(name))[0])
	for _, rule := range s.installed(layer) {
		if rule.name == name || rule.name == twins[name] {
			s.sh(layer, fmt.Sprintf("nft delete rule inet paddock %s handle %s", rule.chain, rule.handle))
		}
	}
}
