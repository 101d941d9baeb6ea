package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// planVariable carries a plan from the launcher to the lab's first process.
const planVariable = "PADDOCK_LAB_PLAN"

type plan struct {
	Scratch      scratch
	Options      []Option
	OutsideNet   string
	OutsideMount string
}

func (p plan) wants(o Option) bool { return slices.Contains(p.Options, o) }

// launch does what needs the real machine, then starts the lab and waits for it.
func launch(options []Option) (status int, err error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("the lab needs root: run `sudo make test`")
	}
	p := plan{Options: options}
	if p.OutsideNet, err = namespaceID("net"); err != nil {
		return 0, err
	}
	if p.OutsideMount, err = namespaceID("mnt"); err != nil {
		return 0, err
	}
	// The switch exists only in the machine's first network namespace.
	err = os.WriteFile("/proc/sys/net/netfilter/nf_log_all_netns", []byte("1"), 0)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("let namespaces write to the kernel log: %w", err)
	}

	var remove func()
	if p.Scratch, remove, err = newScratch(); err != nil {
		return 0, err
	}
	defer remove()
	if p.wants(WithPaddock) || p.wants(WithImage) {
		if err := p.Scratch.buildPaddock(); err != nil {
			return 0, err
		}
	}
	for option, image := range map[Option]string{WithImage: "default", WithE2BImage: "e2b", WithBuilderImage: "buildah"} {
		if p.wants(option) {
			if err := p.Scratch.linkCachedImage(image); err != nil {
				return 0, err
			}
		}
	}
	return p.run()
}

func (p plan) run() (int, error) {
	encoded, err := json.Marshal(p)
	if err != nil {
		return 0, err
	}
	cmd, err := rerun()
	if err != nil {
		return 0, err
	}
	cmd.Env = append(os.Environ(), planVariable+"="+string(encoded))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		Pdeathsig:  unix.SIGKILL,
	}
	runtime.LockOSThread() // Pdeathsig follows the thread that forked
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("make namespaces: %w", err)
	}
	forwardSignals(cmd.Process)
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	return shellStatus(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

// rerun prepares this program to run again with the same arguments and streams.
func rerun() (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd, nil
}

// forwardSignals leaves it to child to end the lab. Ctrl-C is not passed on,
// since the terminal has already sent it to the whole process group.
func forwardSignals(child *os.Process) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)
	go func() {
		for s := range signals {
			if s != unix.SIGINT {
				_ = child.Signal(s) // it may be gone already
			}
		}
	}()
}

func shellStatus(s syscall.WaitStatus) int {
	if s.Signaled() {
		return 128 + int(s.Signal())
	}
	return s.ExitStatus()
}
