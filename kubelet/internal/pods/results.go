package pods

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// Results are those of a finished Pod, which the cluster may have deleted since.
type Results struct {
	// Path is NAMESPACE/POD/UID.
	Path     string
	Dir      string
	finished time.Time
}

// Results lists those that are kept, the oldest first.
func (m *Manager) Results() (all []Results) {
	for _, t := range m.all() {
		if finished := t.state.Get().Finished; !finished.IsZero() {
			all = append(all, Results{path.Join(t.pod.Namespace, t.pod.Name, string(t.pod.UID)), filepath.Join(t.dir, resultsDir), finished})
		}
	}
	slices.SortFunc(all, func(a, b Results) int { return cmp.Or(a.finished.Compare(b.finished), cmp.Compare(a.Path, b.Path)) })
	return all
}
