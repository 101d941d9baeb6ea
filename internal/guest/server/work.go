package server

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// workOptions return deleted files' space to the host, and keep the kernel from
// reading or zeroing block groups in the background after every revert. The
// disk is a sparse file, so what was never written is zero already.
const workOptions = "discard,noinit_itable,no_prefetch_block_bitmaps,errors=remount-ro"

var errWorkErrors = errors.New(workDir + " has errors and is read-only")

// mountWork never repairs or formats: what to do with a damaged disk is for its
// owner to say.
func mountWork(v volume) error {
	if v.mounted() {
		_ = v.thaw() // a releaseWork that no revert followed may have frozen it
		return checkWork(v)
	}
	var super superblock
	err := v.withDevice(0, func(fd int) (err error) {
		// Restored memory may hold blocks of the disk as it was when saved.
		if err := unix.IoctlSetInt(fd, unix.BLKFLSBUF, 0); err != nil {
			return err
		}
		super, err = readSuperblock(fd)
		return err
	})
	if err == nil {
		flags := uintptr(unix.MS_RELATIME)
		if super.hasErrors {
			flags |= unix.MS_RDONLY
		}
		_ = os.Mkdir(v.dir, 0o755)
		err = unix.Mount(v.device, v.dir, "ext4", flags, workOptions)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s cannot be mounted (%w) and was left as it is", v.dir, err)
	case super.hasErrors:
		return errWorkErrors
	}
	return nil
}

// checkWork notices what has happened to /work since it was mounted.
func checkWork(v volume) error {
	if !v.mounted() {
		return fmt.Errorf("%s is not mounted: `paddock up` mounts it", v.dir)
	}
	return v.withDevice(0, func(fd int) error {
		if super, err := readSuperblock(fd); err != nil || super.hasErrors {
			return errWorkErrors
		}
		return nil
	})
}

// makeImmutable makes dir immutable. While nothing is mounted on it even
// root's writes fail, instead of landing where the next revert erases them.
func makeImmutable(dir string) error {
	const immutable = 0x10 // FS_IMMUTABLE_FL
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return withOpen(dir, unix.O_DIRECTORY, func(fd int) error {
		flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
		if err != nil || flags&immutable != 0 {
			return err
		}
		return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags|immutable))
	})
}

// makeTransferDirs makes the folders for inputs and results. They and /work
// become the owner's, unless they are somebody else's than root's.
func makeTransferDirs(owner account) error {
	for _, dir := range []string{workDir, workDir + "/in", workDir + "/out"} {
		var st unix.Stat_t
		err := unix.Lstat(dir, &st)
		if errors.Is(err, unix.ENOENT) {
			err = unix.Mkdir(dir, 0o755)
		}
		if err == nil && st.Uid == 0 && owner.uid != 0 {
			err = unix.Lchown(dir, int(owner.uid), int(owner.gid))
		}
		if err != nil {
			return fmt.Errorf("prepare %s: %w", dir, err)
		}
	}
	return nil
}
