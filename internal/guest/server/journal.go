package server

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// journald reads the machine's and the boot's id once. Under ids that have since
// been renewed, `journalctl -b` and `systemctl status` would show nothing.
const (
	journal       = "systemd-journald.service"
	serviceCgroup = cgroupRoot + "/system.slice/"
)

// restJournal stops journald ahead of a snapshot, if no service of the image's is
// writing to it. The next message to its sockets starts it, so an idle guest is
// spared renewJournal.
func restJournal(ctx context.Context) error {
	services, _ := filepath.Glob(serviceCgroup + "*.service")
	if slices.ContainsFunc(services, func(dir string) bool {
		name := filepath.Base(dir)
		return name != journal && !strings.HasPrefix(name, "paddock")
	}) {
		return nil
	}
	if err := exec.CommandContext(ctx, "/bin/systemctl", "stop", journal).Run(); err != nil {
		return err
	}
	// Its file takes 4 MiB of memory, under an id that no guest will have.
	files, err := filepath.Glob("/run/log/journal/*/*.journal")
	for _, file := range files {
		err = errors.Join(err, os.Remove(file))
	}
	return err
}

// renewJournal restarts journald if it is running, but lets the first command go ahead.
func renewJournal() {
	if _, err := os.Stat(serviceCgroup + journal); err == nil {
		time.AfterFunc(time.Second, func() {
			logError("restart the journal", exec.Command("/bin/systemctl", "try-restart", "--no-block", journal).Run())
		})
	}
}
