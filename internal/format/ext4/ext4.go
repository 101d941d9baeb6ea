// Package ext4 packs a folder into the root filesystem of an image.
package ext4

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/paddock/paddock/internal/format/bytesize"
)

const (
	blockSize     = 4 * bytesize.KiB
	bytesPerInode = 16 * bytesize.KiB
	journalSize   = 64 * bytesize.MiB
	// headroom lets a guest boot before its filesystem has been grown.
	headroom = 64 * bytesize.MiB
)

// Pack has run make a filesystem at path that is just large enough for the tree. The
// guest grows that to the size of its disk, so it is laid out like a large one, and
// not as mke2fs would lay out something so small.
func Pack(tree, path string, run func(program string, args ...string) error) (bytesize.Size, error) {
	size, err := sizeFor(tree)
	if err != nil {
		return 0, fmt.Errorf("measure the new root: %w", err)
	}
	err = run("mke2fs", "-q", "-F", "-t", "ext4", "-T", "default", "-L", "root", "-m", "1",
		"-b", fmt.Sprint(int64(blockSize)), "-i", fmt.Sprint(int64(bytesPerInode)),
		"-J", fmt.Sprintf("size=%d", journalSize/bytesize.MiB),
		"-d", tree, path, fmt.Sprintf("%dM", size/bytesize.MiB))
	if err != nil {
		return size, err
	}
	// The space that growing adds reads as zeros already. Left alone, the kernel
	// would spend the guest's first minutes zeroing inode tables in it.
	return size, run("tune2fs", "-E", "mount_opts=noinit_itable", path)
}

func sizeFor(tree string) (bytesize.Size, error) {
	var data bytesize.Size
	inodes := map[uint64]bool{}
	err := filepath.WalkDir(tree, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if inode := info.Sys().(*syscall.Stat_t).Ino; !inodes[inode] {
			inodes[inode] = true
			data += (bytesize.Size(info.Size())/blockSize + 1) * blockSize
		}
		return nil
	})
	// A tenth more covers the filesystem's own tables.
	size := max(data+journalSize, bytesize.Size(len(inodes))*bytesPerInode)*11/10 + headroom
	return size - size%bytesize.MiB, err
}
