package server

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/guest/wire"
)

// A job is a process to start. With neither args nor script it is a login shell.
type job struct {
	id       string // of a detached job
	args     []string
	script   *string // for the user's shell
	env      []string
	user     string
	setting  wire.Setting
	dir      string // relative to the default, which is the user's home
	inWork   bool   // the default is the image's instead, or /work if that is mounted
	terminal *terminal
	log      string // a file that takes the place of the output pipes
}

// A launcher starts processes the way a login would.
type launcher struct {
	etc     string
	image   *image
	work    func() (dir string, mounted bool)
	cgroups *cgroups // nil where there are none to be had
	oom     *oomShield
	env     atomic.Pointer[[]string] // from the host, for every job
}

func (l *launcher) start(j job) (*process, error) {
	if j.setting == wire.Tool || j.setting == wire.Build {
		j.user = cmp.Or(j.user, "root")
	}
	user, err := l.account(j.user)
	if err != nil {
		return nil, err
	}
	dir, err := l.directory(j, user)
	if err != nil {
		return nil, err
	}
	streams, err := openStreams(j, user)
	if err != nil {
		return nil, fmt.Errorf("make the command's streams: %w", err)
	}
	defer streams.closeChildEnds()

	login := newLogin(l.etc, user, j.setting)
	env := login.env
	l.image.configure(env, j.setting)
	env["PWD"] = dir
	if j.terminal != nil {
		env["TERM"], env["SSH_TTY"] = usableTerm(j.terminal.term, env), streams.child[0].Name()
	}
	if j.terminal != nil && len(j.args) == 0 && j.script == nil {
		showMOTD(streams.child[unix.Stdout], l.etc, user)
	}
	if shared := l.env.Load(); shared != nil {
		env.add(*shared)
	}
	env.add(j.env)

	program, args := j.command(user)
	program = l.image.lendShell(program, env, dir)
	attr := &os.ProcAttr{Dir: dir, Env: env.list(), Files: streams.child[:], Sys: &syscall.SysProcAttr{Setsid: true, Setctty: j.terminal != nil}}
	if os.Geteuid() == 0 {
		attr.Sys.Credential = &syscall.Credential{Uid: user.uid, Gid: user.gid, Groups: user.groups}
	}
	tree := l.cgroups.newTree(j.id)
	if tree.leader, err = l.spawn(program, args, login, attr, tree); err != nil {
		streams.closeServerEnds()
		tree.release()
		return nil, err
	}
	return &process{streams: streams, tree: tree}, nil
}

func (j job) command(user account) (program string, args []string) {
	if len(j.args) > 0 {
		return j.args[0], j.args
	}
	shell := user.shell
	if unix.Access(shell, unix.X_OK) != nil {
		shell = "/bin/sh"
	}
	if j.script != nil {
		return shell, []string{filepath.Base(shell), "-c", *j.script}
	}
	return shell, []string{"-" + filepath.Base(shell)}
}

func (l *launcher) directory(j job, user account) (string, error) {
	base := user.home
	if l.image != nil && j.inWork && l.image.WorkingDir != "" && checkDir(l.image.WorkingDir) == nil {
		base = l.image.WorkingDir
	} else if work, mounted := l.work(); j.inWork && mounted {
		base = work
	} else if checkDir(base) != nil {
		base = "/"
	}
	if j.dir == "" {
		return base, nil
	}
	dir := inDir(base, j.dir)
	if err := checkDir(dir); err != nil {
		return "", fmt.Errorf("cannot start in %s: %w", dir, err)
	}
	return dir, nil
}

func checkDir(dir string) error {
	var st unix.Stat_t
	return unix.Stat(dir+"/.", &st)
}

func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
