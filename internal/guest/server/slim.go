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

// bootLeftovers is about how much of their files programs have mapped by the end of a
// boot. Asked for far more, the kernel would go on evicting what this server reads back.
const bootLeftovers = "36M"

// dropBootLeftovers frees what only the boot needed, which every guest of a snapshot
// would otherwise carry.
func dropBootLeftovers() error {
	debug.FreeOSMemory()
	unix.Sync()
	// Reading ahead would bring back half of this program, for the fifth that a guest runs.
	err := errors.Join(unix.Munlockall(), onProgram(unix.SYS_MADVISE, unix.MADV_RANDOM), onProgram(unix.SYS_MADVISE, unix.MADV_DONTNEED))
	_ = setCgroup(cgroupRoot, "memory.reclaim", bootLeftovers) // it fails if there is less
	return errors.Join(err, setVM("drop_caches", "3"), pinProgram())
}

// packMemory gathers the free pages into blocks that are large enough to go back to the host.
func packMemory() error { return setVM("compact_memory", "1") }

func setVM(name, value string) error { return os.WriteFile("/proc/sys/vm/"+name, []byte(value), 0) }
