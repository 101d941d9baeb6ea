// Package bench measures untrusted changes against a frozen baseline.
//
// A run freezes a profile, a spec, inputs and seeds. A trial takes a snapshot
// of some source (package source) to a machine (runner), where a script runs
// the commands (harness). What comes back is parsed (format) and stored
// (evidence), and reports are made from that alone (compare, dashboard).
package bench

import (
	"context"
	"path/filepath"

	"github.com/paddock/paddock/internal/bench/evidence"
	"github.com/paddock/paddock/internal/bench/source"
	"github.com/paddock/paddock/internal/format/progress"
	"github.com/paddock/paddock/internal/paths"
)

// Project is a repository that is being benchmarked.
type Project struct {
	Evidence evidence.Store

	repo     source.Repo
	home     paths.Home
	progress *progress.Reporter
}

// Open finds the project that holds dir. Only the guest runner uses home.
func Open(ctx context.Context, dir string, home paths.Home, progress *progress.Reporter) (*Project, error) {
	repo, err := source.Find(ctx, dir)
	if err != nil {
		return nil, err
	}
	main, err := repo.Main(ctx)
	return &Project{evidence.Store(main), repo, home, progress}, err
}

// SpecFile is the path of the spec in the worktree that was opened.
func (p *Project) SpecFile() string { return filepath.Join(string(p.repo), paths.BenchSpec) }
