package spec

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// Registries are where the operator lets Pods' images come from: each is HOST[:PORT],
// which a path may follow.
type Registries []string

// ParseRegistries spells each as a reference would.
func ParseRegistries(list []string) (all Registries, _ error) {
	for _, text := range list {
		host, below, _ := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "/")
		registry, err := name.NewRegistry(host, name.StrictValidation)
		if err != nil || strings.HasSuffix(host, ":") || strings.ContainsAny(host+below, "*@") || strings.Contains(below, ":") {
			return nil, fmt.Errorf("%.80q is no registry: write HOST[:PORT][/PATH], such as ghcr.io/example", text)
		}
		all = append(all, path.Join(registry.RegistryStr(), below))
	}
	return all, nil
}

// Admit returns the reference in full, if it lies within one of the registries.
func (all Registries) Admit(image string) (string, error) {
	ref, err := name.ParseReference(image)
	if err != nil || path.Clean(ref.Context().Name()) != ref.Context().Name() {
		return "", Invalid.Errorf("The image %.200q is neither one of this node's nor a reference", image)
	}
	if !slices.ContainsFunc(all, func(within string) bool { return strings.HasPrefix(ref.Context().Name()+"/", within+"/") }) {
		return "", Forbidden.Errorf("The image %.200q is none of this node's, and %.200s is not among the registries that its operator has named: %s",
			image, ref.Context().Name(), cmp.Or(strings.Join(all, ", "), "none"))
	}
	return ref.Name(), nil
}
