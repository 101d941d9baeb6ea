package paths

import (
	"path/filepath"
	"strconv"
)

// StagingParent is where transfers stage files unless told otherwise. It is on
// a disk, every user may write there, and it outlives a reboot.
const StagingParent = "/var/tmp"

// Staging is the private folder in parent where one user's transfers keep what
// has not been delivered yet.
func Staging(parent string, uid int) string {
	return filepath.Join(parent, "paddock-staging-"+strconv.Itoa(uid))
}
