package server

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// reportFreePages has the kernel give freed memory back to the host. That leaves out
// what each processor keeps at hand, which would be up to a twentieth of all.
func reportFreePages(ctx context.Context) {
	logError("keep few free pages at hand", setVM("percpu_pagelist_high_fraction", "1000"))
	logError("load the balloon's driver", exec.CommandContext(ctx, tool("/sbin/modprobe"), "virtio_balloon").Run())
}

// bootLeftovers is a little more than programs have mapped of their files by the end of
// a boot. Asked for far more, the kernel would go on evicting what this server reads back.
const bootLeftovers = "24M"

// dropBootLeftovers frees what only the boot needed, which every guest of a snapshot
// would otherwise carry.
//
// The host pays for each block of 2 MiB that has a page in use. So memory is packed while
// no file is cached: what is read back then fills the gaps between the kernel's own pages.
func dropBootLeftovers(root volume) error {
	debug.FreeOSMemory()
	unix.Sync()
	if root.freeze() == nil { // which empties its journal, whose pages can be neither freed nor moved
		logError("thaw the root", root.thaw())
	}
	// Reading ahead would bring back half of this program, for the fifth that a guest runs.
	err := errors.Join(unix.Munlockall(), onProgram(unix.SYS_MADVISE, unix.MADV_RANDOM), onProgram(unix.SYS_MADVISE, unix.MADV_DONTNEED))
	if hasSystemd() {
		// It wakes when memory is reclaimed, and would read its libraries back too soon.
		const systemd = cgroupRoot + "/init.scope"
		logError("freeze systemd", setCgroup(systemd, "cgroup.freeze", 1))
		defer func() { logError("thaw systemd", setCgroup(systemd, "cgroup.freeze", 0)) }()
	}
	err = errors.Join(err, setVM("drop_caches", "3"))
	_ = setCgroup(cgroupRoot, "memory.reclaim", bootLeftovers) // it fails if there is less
	// The first time reads its own code back.
	return errors.Join(err, packMemory(), packMemory(), pinProgram())
}

// packMemory gathers the free pages into blocks that are large enough to go back to the host.
func packMemory() error {
	// The processor would keep the last pages that this empties at hand, and with them
	// their blocks. Freeing a MiB afterwards displaces them.
	ballast, err := unix.Mmap(-1, 0, 1<<20, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_POPULATE)
	if err != nil {
		return err
	}
	return errors.Join(setVM("compact_memory", "1"), unix.Munmap(ballast))
}

func setVM(name, value string) error { return os.WriteFile("/proc/sys/vm/"+name, []byte(value), 0) }
