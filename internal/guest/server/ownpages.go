package server

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// allowHugePages gives them to every program but this one, whose few scattered
// megabytes they would double. The kernel boots without, so that it has none yet.
func allowHugePages() error {
	return errors.Join(
		eachMapping(func(m mapping) error {
			if m.file != "" {
				return nil
			}
			return m.call(unix.SYS_MADVISE, unix.MADV_NOHUGEPAGE)
		}),
		os.WriteFile("/sys/kernel/mm/transparent_hugepage/enabled", []byte("always"), 0))
}

// pinProgram keeps in memory those pages of this program that it has used or will
// use. When memory runs short, the kernel would drop them and read them back for
// every request.
func pinProgram() error {
	const onFault = 1 // MLOCK_ONFAULT
	return onProgram(unix.SYS_MLOCK2, onFault)
}

// onProgram makes a system call on this program's code and constants.
func onProgram(trap, arg uintptr) error {
	return eachMapping(func(m mapping) error {
		if !strings.HasPrefix(m.file, seedDir) || strings.Contains(m.perms, "w") {
			return nil
		}
		return m.call(trap, arg)
	})
}

// A mapping is a line of /proc/self/maps.
type mapping struct {
	start, end  uintptr
	perms, file string
}

func (m mapping) call(trap, arg uintptr) error {
	if _, _, errno := unix.Syscall(trap, m.start, m.end-m.start, arg); errno != 0 {
		return errno
	}
	return nil
}

func eachMapping(do func(mapping) error) error {
	maps, err := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		var m mapping
		var offset, device, inode string
		if n, _ := fmt.Sscanf(line, "%x-%x %s %s %s %s %s", &m.start, &m.end, &m.perms, &offset, &device, &inode, &m.file); n >= 6 {
			err = errors.Join(err, do(m))
		}
	}
	return err
}
