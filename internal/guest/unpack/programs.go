package unpack

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/paddock/paddock/internal/guest/wire"
)

// programs are what the init, transfers and checks run, and enough for a shell in an
// image that has none. They come from the guest that this runs in.
var programs = strings.Fields(`
	sh bash /usr/lib/openssh/sftp-server rsync git find xargs grep sed awk tar gzip getent modprobe
	mount umount findmnt setsid unshare ip ss ps pgrep pkill
	basename cat chgrp chmod chown cp cut date dd df dirname du echo env false head id kill ln ls mkdir mkfifo mknod mktemp
	mv od printf pwd readlink realpath rm rmdir seq sha256sum sleep sort stat sync tail tee test timeout touch tr true truncate
	uname uniq wc yes`)

// loadedLater are libraries that modprobe opens by itself.
var loadedLater = []string{"liblzma.so.5"}

// The copies must use the kit's C library, whichever the image has, and pass no
// variable that says so on to the image's programs. So the paths are changed in the
// files themselves, to others that are no longer.
const (
	loader     = wire.Kit + "/ld.so"
	libraries  = wire.Kit + "/lib"
	usualCache = "/etc/ld.so.cache"
	cache      = wire.Kit + "/ld.idx"
	usualExtra = "/etc/ld.so.preload"
	extra      = wire.Kit + "/no-extra"
)

// copyPrograms puts the programs, with all that they load, into the kit under root.
func copyPrograms(ctx context.Context, root string) error {
	c := copier{root, map[string]bool{}}
	if err := cmp.Or(os.MkdirAll(root+wire.KitPath, 0o755), os.MkdirAll(root+libraries, 0o755)); err != nil {
		return err
	}
	for _, name := range programs {
		path, err := exec.LookPath(name)
		if err == nil {
			err = c.copy(path, filepath.Join(wire.KitPath, filepath.Base(name)))
		}
		if err != nil {
			return err
		}
	}
	if err := c.copyLibraries(loadedLater); err != nil {
		return err
	}
	_, err := output(exec.CommandContext(ctx, "ldconfig", "-r", root, "-X", "-C", cache, libraries))
	return err
}

type copier struct {
	root string
	done map[string]bool
}

func (c copier) copy(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	needed, err := file.ImportedLibraries()
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			field := data[segment.Off:][:segment.Filesz]
			err = errors.Join(err, c.copyLoader(string(bytes.TrimRight(field, "\x00"))))
			clear(field)
			copy(field, loader)
		}
	}
	return cmp.Or(err, os.WriteFile(c.root+to, data, 0o755), c.copyLibraries(needed))
}

func (c copier) copyLoader(path string) error {
	if c.done[filepath.Base(path)] {
		return nil
	}
	c.done[filepath.Base(path)] = true // the C library names it too
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for old, replacement := range map[string]string{usualCache: cache, usualExtra: extra} {
		if !bytes.Contains(data, []byte(old)) {
			return fmt.Errorf("%s does not name %s", path, old)
		}
		data = bytes.ReplaceAll(data, []byte(old), []byte(replacement))
	}
	return os.WriteFile(c.root+loader, data, 0o755)
}

func (c copier) copyLibraries(names []string) error {
	dirs, _ := filepath.Glob("/usr/lib/*-linux-gnu")
	for _, name := range names {
		if len(dirs) == 0 {
			return errors.New("this guest's libraries are not where Debian keeps them")
		} else if c.done[name] {
			continue
		}
		c.done[name] = true
		if err := c.copy(filepath.Join(dirs[0], name), filepath.Join(libraries, name)); err != nil {
			return err
		}
	}
	return nil
}
