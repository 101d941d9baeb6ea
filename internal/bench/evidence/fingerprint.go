package evidence

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Memory is the field that holds the machine's memory, as "N MiB".
const Memory = "memory"

// Fact is one field of a fingerprint.
type Fact struct {
	Field string `json:"field"`
	Value string `json:"value"`
}

// Fingerprint is what must be equal for two trials to be comparable.
type Fingerprint []Fact

// Get returns a field's value, or "none".
func (f Fingerprint) Get(field string) string {
	for _, fact := range f {
		if fact.Field == field {
			return fact.Value
		}
	}
	return "none"
}

// Match fails, naming each field, where f differs from the baseline's.
func (f Fingerprint) Match(baseline Fingerprint) error {
	var differences []string
	for _, fact := range slices.Concat(baseline, f) {
		was, is := baseline.Get(fact.Field), f.Get(fact.Field)
		if was == is || fact.Field == Memory && sameMemory(was, is) {
			continue
		}
		if text := fmt.Sprintf("%s was %q and is now %q", fact.Field, was, is); !slices.Contains(differences, text) {
			differences = append(differences, text)
		}
	}
	if differences == nil {
		return nil
	}
	return fmt.Errorf("the runner's fingerprint differs from the baseline's: %s", strings.Join(differences, "; "))
}

// sameMemory allows 1%, since what the kernel reserves varies between boots.
func sameMemory(a, b string) bool {
	var x, y float64
	_, errA := fmt.Sscanf(a, "%f MiB", &x)
	_, errB := fmt.Sscanf(b, "%f MiB", &y)
	return errA == nil && errB == nil && math.Abs(x-y) <= x/100
}
