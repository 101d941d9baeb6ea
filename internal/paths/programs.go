package paths

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// SystemPath is where the host's own programs are. A user's PATH often lacks
// the sbin folders, and root should not run whatever else it holds.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// SystemProgram finds a program in SystemPath.
func SystemProgram(name string) (string, error) {
	for _, dir := range filepath.SplitList(SystemPath) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed", name)
}
