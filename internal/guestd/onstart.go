package guestd

import (
	"fmt"
	"os"
	"time"
)

const (
	onStartLog = "/var/log/paddock-on-start.log"
	// startedFile is in memory that the next boot or revert forgets, but that
	// outlives this server.
	startedFile = runDir + "/started"
)

// onStart runs the configured commands in the background, once a boot.
func (m *machine) onStart() {
	if len(m.seed.OnStart) > 0 && os.Mkdir(startedFile, 0o755) == nil {
		go m.launcher.runInOrder(m.seed.OnStart, onStartLog)
	}
}

// runInOrder runs each script as root in /work. Neither one that fails nor a
// log that cannot be written keeps the next from running.
func (l *launcher) runInOrder(scripts []string, logPath string) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o644)
	if err != nil {
		logPath = os.DevNull
	}
	defer log.Close()
	for _, script := range scripts {
		fmt.Fprintf(log, "%s $ %s\n", time.Now().Format(time.RFC3339), script)
		p, err := l.start(job{script: &script, inWork: true, log: logPath})
		if err != nil {
			fmt.Fprintln(log, "paddock:", err)
			continue
		}
		if status := shellStatus(p.tree.wait()); status != 0 {
			fmt.Fprintln(log, "paddock: exit status", status)
		}
		p.tree.release()
	}
}
