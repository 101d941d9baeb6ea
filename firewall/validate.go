package firewall

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// FieldError is one fault in a policy.
type FieldError struct {
	Field   string // as in JSON and TOML
	Problem string
}

func (e FieldError) Error() string { return e.Field + ": " + e.Problem }

var (
	linkName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.+-]{0,14}$`)
	// Compiled at the start, it would cost every process 100 KiB.
	domainName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^[\w-]{1,63}(\.[\w-]{1,63})+\.?$`)
	})
)

// Validate returns every fault in p, as a FieldError each, under errors.Join.
func (p Policy) Validate() error { return p.validate(p.listingProblem) }

// enforceable is Validate without the judging of listed names, which changes with
// the public suffix list. A name that was accepted once must not keep a guest down.
func (p Policy) enforceable() error { return p.validate(func(Rule) string { return "" }) }

func (p Policy) validate(listingProblem func(Rule) string) error {
	var faults []error
	fault := func(field, format string, args ...any) {
		faults = append(faults, FieldError{field, fmt.Sprintf(format, args...)})
	}
	checkRules := func(field string, rules []Rule) {
		if n := len(addressed(rules)); n > maxRules {
			fault(field, "%d rules by address are more than the limit of %d", n, maxRules)
			return
		} else if len(rules)-n > maxNames {
			fault(field, "%d names are more than the limit of %d", len(rules)-n, maxNames)
			return
		}
		seen := map[Rule]bool{}
		for i, r := range rules {
			problem := ""
			switch again, err := ParseRule(r.String()); {
			case err != nil || again != r:
				fault(field, "rule %d is not one that ParseRule returns", i+1)
			case seen[r]:
				problem = "is listed twice"
			case field == "public" && r.Name != "":
				problem = "is a name, and belongs under allow"
			case field == "public" && slices.Contains(p.Allow, r):
				problem = "is also an exception, under allow"
			case field == "allow" && r.Name == "":
				problem = p.exceptionProblem(r)
			case field == "allow":
				problem = listingProblem(r)
			}
			if seen[r] = true; problem != "" {
				fault(field, "%s %s", r, problem)
			}
		}
	}
	checkCap := func(field string, n int) {
		if n < 0 || n > maxCap {
			fault(field, "%d is not between 1 and %d", n, maxCap)
		}
	}

	if !slices.Contains([]Mode{"", Internet, Listed, Offline}, p.Mode) {
		fault("mode", "%.40q is neither %s, %s nor %s", p.Mode, Internet, Listed, Offline)
	}
	checkRules("allow", p.Allow)
	checkRules("public", p.Public)
	checkRules("deny", p.Deny)
	for _, name := range p.Uplinks {
		if !linkName.MatchString(name) || strings.HasPrefix(name, linkPrefix) || name == "lo" {
			fault("uplinks", "%.40q cannot be an uplink: name an interface, such as tailscale0", name)
		}
	}
	for _, domain := range p.PublicDomains {
		if !domainName().MatchString(domain) {
			fault("public_domains", "%.60q is not a domain, such as example.com", domain)
		}
	}
	checkCap("rate", p.Rate)
	checkCap("burst", p.Burst)
	checkCap("flows", p.Flows)
	if p.Bandwidth != 0 && (p.Bandwidth < minBandwidth || p.Bandwidth > maxBandwidth) {
		fault("bandwidth", "%s is not between %s and %s", p.Bandwidth, minBandwidth, maxBandwidth)
	}
	return errors.Join(faults...)
}

func (p Policy) exceptionProblem(r Rule) string {
	switch a := r.Prefix.Addr(); {
	case r.Prefix.Bits() < widestException:
		return fmt.Sprintf("is too wide: an exception covers a /%d at most", widestException)
	case a.IsLoopback():
		return "would be the guest's own loopback: name another address of the host"
	case a.As4()[0] == 0 || a.As4()[0] >= 224:
		return "is not an address that a connection can be made to"
	case slices.Contains(p.Deny, r):
		return "is also under deny"
	}
	if i := slices.IndexFunc(p.Deny, r.Covers); i >= 0 {
		return fmt.Sprintf("comes before every deny, so denying %s would have no effect: narrow the exception", p.Deny[i])
	}
	return ""
}
