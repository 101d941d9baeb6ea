package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/host/operator"
)

// ErrOutsideGit says that a folder is in no git checkout.
var ErrOutsideGit = errcode.Invalid.Wrap(errors.New("not in a git checkout"))

// Top returns the top folder of the checkout that dir is in, free of links. An
// empty dir is the working folder.
func Top(ctx context.Context, dir string) (string, error) {
	top, err := findTop(ctx, dir)
	return top.dir, err
}

func findTop(ctx context.Context, dir string) (checkout, error) {
	runner, err := newHostRunner()
	if err != nil {
		return checkout{}, err
	}
	dir = cmp.Or(dir, ".")
	c := checkout{runner: runner, env: gitEnv}
	top, err := c.git(ctx, "", "-C", dir, "rev-parse", "--show-toplevel")
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return checkout{}, advice.Wrap(err, "Install git on the host.")
	case errcode.ExitStatus(err) != 0 && strings.Contains(err.Error(), "not a git repository (or any"):
		return checkout{}, fmt.Errorf("%q is %w", dir, ErrOutsideGit)
	case errcode.ExitStatus(err) != 0:
		return checkout{}, errcode.Invalid.Errorf("cannot use %q as a checkout: %w", dir, err)
	}
	return c.from(top), err
}

// hostRunner runs commands as the person behind this process.
type hostRunner struct {
	env        []string
	credential *syscall.Credential
}

func newHostRunner() (Runner, error) {
	if who := operator.Current(); who.UID != os.Geteuid() {
		home, err := who.Home()
		return hostRunner{[]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}, who.Credential()}, err
	}
	// A hook or an alias that calls Paddock leaves variables that point into its own repository.
	return hostRunner{env: slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_") && !strings.HasPrefix(v, "GIT_CONFIG_") &&
			!strings.HasPrefix(v, "GIT_CEILING_DIRECTORIES=") && !strings.HasPrefix(v, "GIT_EXEC_PATH=")
	})}, nil
}

// Run implements Runner.
func (h hostRunner) Run(ctx context.Context, c Command) (int, error) {
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Dir, cmd.Env = c.Dir, slices.Concat(h.env, c.Env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.Stdin, c.Stdout, c.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: h.credential, Setpgid: true}
	// On SIGTERM git removes its lock files.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = time.Minute
	err := cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode(), nil
	}
	return 0, err
}

// A repository is a checkout on the host, with what git says of it.
type repository struct {
	checkout
	path    string // from the top of the outermost checkout; "." for that one
	format  string // sha1 or sha256
	common  string // the git folder that its worktrees share
	objects string
	config  map[string]string
	partial bool // a clone that fetches objects only as it needs them
}

// openRepository fails with ErrOutsideGit unless top has a checkout of its own at path.
func openRepository(ctx context.Context, top checkout, path string) (*repository, error) {
	r := &repository{checkout: top.from(filepath.Join(top.dir, path)), path: path, config: map[string]string{}}
	const script = `cd "$1" 2>/dev/null && [ -e .git ] && [ "$(pwd -P)" = "$1" ] || exit 3
		above=$(git rev-parse --show-cdup); [ -z "$above" ] || exit 3
		git rev-parse --show-object-format; printf '\0'
		git rev-parse --path-format=absolute --git-common-dir; printf '\0'
		exec git config -z --list`
	out, err := top.output(ctx, "", sh(script, r.dir)...)
	if errcode.ExitStatus(err) == 3 {
		return nil, fmt.Errorf("%q is %w", r.dir, ErrOutsideGit)
	} else if err != nil {
		return nil, err
	}
	parts := records(out)
	r.format, r.common = strings.TrimSuffix(parts[0], "\n"), strings.TrimSuffix(parts[1], "\n")
	r.objects = filepath.Join(r.common, "objects")
	for _, entry := range parts[2:] {
		key, value, _ := strings.Cut(entry, "\n")
		r.config[key] = value
		r.partial = r.partial || key == "extensions.partialclone" || strings.HasSuffix(key, ".promisor") && value == "true"
	}
	return r, nil
}

// remove deletes a temporary file or folder, even if ctx has ended.
func (r *repository) remove(ctx context.Context, path string) {
	_ = r.run(context.WithoutCancel(ctx), nil, nil, "rm", "-rf", "--", path)
}
