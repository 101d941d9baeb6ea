// Package firewall lets a guest reach the Internet and nothing else.
//
//	guest           guard: a network namespace          host
//	eth0 --- tap ---[ deny set, lease, caps, log ]--- veth ---[ table inet paddock ]--- uplink
//
// A [Policy] is a plain value. A [Guard] turns it into two layers of nftables
// rules, either of which keeps the guest off the host and its networks. The
// first lives in a namespace of its own, where the host's firewall tools cannot
// remove it, and passes nothing unless somebody keeps renewing its lease.
package firewall
