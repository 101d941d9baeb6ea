// Package local runs trials on this machine, as this user, in a scratch copy.
// It is no sandbox.
package local

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/paddock/paddock/internal/bench/runner"
	"github.com/paddock/paddock/internal/paths"
)

// Runner implements runner.Runner.
type Runner struct{ machine runner.Machine }

// Open uses the user's cache folder.
func (r *Runner) Open(context.Context, string) (runner.Machine, error) {
	cache, err := os.UserCacheDir()
	r.machine = runner.Under(paths.BenchScratch(cache))
	r.machine.Caveats = []string{"measured by the local runner, which is no sandbox"}
	return r.machine, err
}

// Exec passes on only what a login would set, so that a benchmark depends on no
// variable that its spec does not declare.
func (*Runner) Exec(ctx context.Context, c runner.Command) error { return run(ctx, c, nil) }

func run(ctx context.Context, c runner.Command, stdin io.Reader) error {
	cmd := runner.Process(ctx, c.Args[0], c.Args[1:]...)
	for _, name := range []string{"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "TMPDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout = "/", append(cmd.Env, c.Env...), stdin, c.Stdout
	return runner.Run(ctx, cmd)
}

// Send implements runner.Runner.
func (r *Runner) Send(ctx context.Context, dir, job string) error {
	archive := runner.Pack(dir)
	defer archive.Close()
	return run(ctx, runner.Extract("-", filepath.Join(r.machine.In, job)), archive)
}

// Fetch implements runner.Runner.
func (r *Runner) Fetch(ctx context.Context, job, dir string) error {
	return runner.FetchArchive(ctx, r, filepath.Join(r.machine.Out, job), dir)
}

// Close has nothing to do.
func (*Runner) Close(context.Context) error { return nil }
