package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/sandbox"
)

// The annotations.
const (
	annotationPrefix = "paddock/"
	modeAnnotation   = annotationPrefix + "mode"
	allowAnnotation  = annotationPrefix + "allow"
	denyAnnotation   = annotationPrefix + "deny"
	lendAnnotation   = annotationPrefix + "lend"
)

var annotations = []string{modeAnnotation, allowAnnotation, denyAnnotation, lendAnnotation}

// checkAnnotations refuses a misspelt one, which would leave open what it was to close.
func checkAnnotations(pod *corev1.Pod) error {
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if strings.HasPrefix(strings.ToLower(key), "paddock") && !slices.Contains(annotations, key) {
			return Invalid.Errorf("The annotation %s is none of %s", key, strings.Join(annotations, ", "))
		}
	}
	for _, name := range Lent(pod) {
		if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Secret != nil && v.Secret.SecretName == name }) {
			return Invalid.Errorf("%s: no volume has the Secret %.80q, so this node may not read it. Add one, and do not mount it", lendAnnotation, name)
		}
	}
	_, err := Policy(pod, sandbox.Grant{})
	return err
}

// Policy returns what the annotations ask for, and for the rest all that is granted.
// No address in it is an exception, so a deny comes first. The service judges whether it is
// within the grant.
func Policy(pod *corev1.Pod, grant sandbox.Grant, denies ...firewall.Rule) (p firewall.Policy, err error) {
	allowed, err := rulesIn(pod, allowAnnotation)
	if err != nil {
		return p, err
	}
	if p.Deny, err = rulesIn(pod, denyAnnotation); err != nil {
		return p, err
	}
	_, lists := pod.Annotations[allowAnnotation]
	if text, given := pod.Annotations[modeAnnotation]; given {
		p.Mode = firewall.Mode(strings.ToLower(strings.TrimSpace(text)))
		if !slices.Contains([]firewall.Mode{firewall.Internet, firewall.Listed, firewall.Offline}, p.Mode) {
			return p, Invalid.Errorf("%s: %.40q is not %s, %s or %s", modeAnnotation, text, firewall.Internet, firewall.Listed, firewall.Offline)
		}
	} else if lists {
		p.Mode = firewall.Listed
	}
	if p.Mode = cmp.Or(p.Mode, grant.Mode); p.Mode == firewall.Listed && !lists {
		allowed = grant.Allow
	}
	for _, rule := range denies {
		if !slices.Contains(p.Deny, rule) {
			p.Deny = append(p.Deny, rule)
		}
	}
	for _, rule := range allowed {
		switch {
		case slices.Contains(p.Deny, rule):
		case rule.Name == "":
			p.Public = append(p.Public, rule)
		default:
			p.Allow = append(p.Allow, rule)
		}
	}
	return p, nil
}

func rulesIn(pod *corev1.Pod, annotation string) (rules []firewall.Rule, _ error) {
	for _, word := range words(pod.Annotations[annotation]) {
		rule, err := firewall.ParseRule(word)
		if err != nil {
			return nil, Invalid.Errorf("%s: %v", annotation, err)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// words splits a list at commas and at white space.
func words(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
