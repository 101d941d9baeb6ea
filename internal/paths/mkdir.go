package paths

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MakeOpen creates dir and its missing parents so that QEMU's user and a
// guest's owner can enter them, whatever the umask. Folders that exist are
// left as they are.
func MakeOpen(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MakeOpen(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(dir, 0o755)
}
