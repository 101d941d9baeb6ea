// Package bench measures untrusted changes against a frozen baseline.
//
// A run freezes a profile, a spec, inputs and seeds. A trial takes a snapshot
// of some source (package source) to a machine (runner), where a script runs
// the commands (harness). What comes back is parsed (format) and stored
// (evidence), and reports are made from that alone (compare, dashboard).
package bench

import (
	"cmp"
	"context"
	"os"
	"path"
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
	here     string // the folder that was opened, from the top of repo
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
	here, errHere := source.Repo(dir).Prefix(ctx)
	return &Project{evidence.Store(main), repo, here, home, progress}, cmp.Or(err, errHere)
}

// folder is the nearest that has a spec, from the one that was opened upwards, or else the top.
func (p *Project) folder() string {
	for dir := p.here; dir != "."; dir = path.Dir(dir) {
		if _, err := os.Stat(filepath.Join(string(p.repo), dir, paths.BenchSpec)); err == nil {
			return dir
		}
	}
	return ""
}

// SpecFile is the path of the spec in the worktree that was opened.
func (p *Project) SpecFile() string {
	return filepath.Join(string(p.repo), p.folder(), paths.BenchSpec)
}
