// Package cluster follows the public addresses that lead into a cluster. A guard denies
// the private ones by itself, and cannot know these.
package cluster

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/paddock/paddock/firewall"
)

func ofNode(node *corev1.Node) []string {
	all := slices.Clone(node.Spec.PodCIDRs)
	for _, a := range node.Status.Addresses {
		all = append(all, a.Address)
	}
	return all
}

// ofService leaves out the cluster IP, which exists only as a rule on other nodes.
func ofService(service *corev1.Service) []string {
	all := slices.Clone(service.Spec.ExternalIPs)
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		all = append(all, ingress.IP)
	}
	return all
}

func ofEndpoints(slice *discoveryv1.EndpointSlice) (all []string) {
	for _, e := range slice.Endpoints {
		all = append(all, e.Addresses...)
	}
	return all
}

// rulesFor returns rules, in order, for those of the addresses and ranges that a guest could
// reach although some are denied for all guests. It passes over what is a name.
func rulesFor(addresses []string, denied []firewall.Rule) []firewall.Rule {
	denied = slices.DeleteFunc(slices.Clone(denied), func(r firewall.Rule) bool { return r.Name != "" })
	for _, prefix := range firewall.Reserved() {
		denied = append(denied, firewall.Rule{Prefix: prefix})
	}
	var prefixes []netip.Prefix
	for _, text := range addresses {
		prefix, err := netip.ParsePrefix(text)
		if addr, errAddr := netip.ParseAddr(text); errAddr == nil {
			prefix, err = addr.Unmap().Prefix(32)
		}
		if err == nil && prefix.Addr().Is4() {
			prefixes = append(prefixes, prefix.Masked())
		}
	}
	slices.SortFunc(prefixes, netip.Prefix.Compare) // a range comes before all that it holds
	rules := []firewall.Rule{}
	for _, prefix := range prefixes {
		rule := firewall.Rule{Prefix: prefix}
		covers := func(wide firewall.Rule) bool { return wide.Covers(rule) }
		if !slices.ContainsFunc(denied, covers) && (len(rules) == 0 || !covers(rules[len(rules)-1])) {
			rules = append(rules, rule)
		}
	}
	return rules
}
