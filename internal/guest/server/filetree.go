package server

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// own gives the user what was made for them with root's permissions.
func (c *fileCall) own(path string) error {
	if !c.Privileged {
		return nil
	}
	return os.Lchown(path, int(c.user.uid), int(c.user.gid))
}

// makeFolders is os.MkdirAll, for the user.
func (c *fileCall) makeFolders(path string) error {
	err := needFolder(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := c.makeFolders(filepath.Dir(path)); err != nil {
		return err
	}
	if err = os.Mkdir(path, 0o777); errors.Is(err, fs.ErrExist) { // another call was quicker
		return needFolder(path)
	} else if err != nil {
		return err
	}
	return c.own(path)
}

func (c *fileCall) makeFolder(path string) error {
	if needFolder(path) == nil {
		return refusal(unix.EEXIST, "%s exists already", path)
	}
	if err := c.makeFolders(path); err != nil {
		return err
	}
	return c.sendInfo(path)
}

func (c *fileCall) remove(path string) error {
	if path == "/" {
		return refusal(unix.EINVAL, "/ cannot be removed")
	}
	if _, err := os.Lstat(path); err != nil {
		return orMissing(path, err)
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return c.send(nil)
}

func (c *fileCall) changeMode(path string) error {
	perm, err := strconv.ParseUint(c.To, 8, 9)
	if err != nil {
		return refusal(unix.EINVAL, "%.20q is not between 0 and 777", c.To)
	}
	if err := os.Chmod(path, fs.FileMode(perm)); err != nil {
		return orMissing(path, err)
	}
	return c.sendInfo(path)
}

func (c *fileCall) move(from, to string) error {
	if _, err := os.Lstat(from); err != nil {
		return orMissing(from, err)
	}
	if err := c.makeFolders(filepath.Dir(to)); err != nil {
		return err
	}
	err := unix.Rename(from, to)
	if err == unix.EXDEV {
		err = moveAcross(from, to)
	}
	if err != nil {
		return fmt.Errorf("move %s to %s: %w", from, to, err)
	}
	return c.sendInfo(to)
}

// moveAcross moves to another filesystem. The source stays until its copy is whole.
func moveAcross(from, to string) error {
	if below, _ := filepath.Rel(from, to); filepath.IsLocal(below) {
		return unix.EINVAL
	}
	draft := draftIn(filepath.Dir(to))
	defer os.RemoveAll(draft)
	if err := copyTree(from, draft); err != nil {
		return err
	}
	if err := unix.Rename(draft, to); err != nil {
		return err
	}
	return os.RemoveAll(from)
}

func copyTree(from, to string) error {
	stat, err := os.Lstat(from)
	if err != nil {
		return err
	}
	sys, mode := stat.Sys().(*syscall.Stat_t), stat.Mode()
	switch mode.Type() {
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err == nil {
			err = os.Symlink(target, to)
		}
		_ = os.Lchown(to, int(sys.Uid), int(sys.Gid))
		return err
	case fs.ModeDir:
		err = copyFolder(from, to)
	default:
		err = copyFile(from, to)
	}
	if err != nil {
		return err
	}
	if os.Lchown(to, int(sys.Uid), int(sys.Gid)) != nil { // as mv does for a user
		mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	return errors.Join(setAttributes(to, attributesOf(from)), os.Chmod(to, mode), os.Chtimes(to, time.Time{}, stat.ModTime()))
}

func copyFolder(from, to string) error {
	entries, err := os.ReadDir(from)
	if err == nil {
		err = os.Mkdir(to, 0o700)
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		err = copyTree(filepath.Join(from, entries[i].Name()), filepath.Join(to, entries[i].Name()))
	}
	return err
}

func copyFile(from, to string) error {
	source, _, err := openRegular(from, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer source.Close()
	f, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, source)
	return errors.Join(err, f.Close())
}
