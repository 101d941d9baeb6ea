package server

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// The server and its jobs have cgroups beside systemd's slices. Below its unit,
// they would share that unit's part of the machine, and systemd could not start
// the server again in a cgroup that divides anything among its children.
const (
	cgroupRoot   = "/sys/fs/cgroup"
	serverCgroup = cgroupRoot + "/paddock-server"
	jobsCgroup   = cgroupRoot + "/paddock-jobs"
)

// serverWeight is the server's claim on the processors. All jobs together have
// 100, as do all of systemd's services.
const serverWeight = 2000

// reserveResources keeps processes, memory and processor time for the server, so
// that it answers whatever a job does, and has room to start the job that cleans up.
// The cgroups are of use even if it fails to set a limit.
func reserveResources() (*cgroups, error) {
	var info unix.Sysinfo_t
	if err := errors.Join(unix.Sysinfo(&info), os.MkdirAll(serverCgroup, 0o755), os.MkdirAll(jobsCgroup, 0o755)); err != nil {
		return nil, err
	}
	memory := uint64(info.Totalram) * uint64(info.Unit)
	tasks := min(kernelLimit("threads-max"), kernelLimit("pid_max"))
	// The kernel allows a task for each 128 KiB. A loop that forks a quarter as many
	// leaves memory for the next job.
	return &cgroups{dir: jobsCgroup, tasksPerJob: tasks / 4}, errors.Join(
		setCgroup(cgroupRoot, "cgroup.subtree_control", "+cpu +memory +pids"),
		setCgroup(jobsCgroup, "cgroup.subtree_control", "+cpu +pids"),
		setCgroup(jobsCgroup, "pids.max", tasks*7/8),
		setCgroup(jobsCgroup, "memory.max", memory-min(memory/3, 96<<20+memory/64)),
		setCgroup(serverCgroup, "cpu.weight", serverWeight),
		setCgroup(serverCgroup, "cgroup.procs", os.Getpid()),
		pinProgram(),
	)
}

// setCgroup does without package os, which would wait for ever on a file that answers EAGAIN.
func setCgroup[T string | int | uint64](dir, file string, value T) error {
	path := filepath.Join(dir, file)
	err := withOpen(path, unix.O_WRONLY, func(fd int) error {
		_, err := unix.Write(fd, fmt.Append(nil, value))
		return err
	})
	return os.NewSyscallError("write "+path, err)
}

func kernelLimit(name string) (limit int) {
	text, _ := os.ReadFile("/proc/sys/kernel/" + name)
	_, _ = fmt.Sscan(string(text), &limit)
	return limit
}
