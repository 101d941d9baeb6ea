package server

import (
	"fmt"
	"os"
)

const (
	onStartLog = "/var/log/paddock-on-start.log"
	// startedFile is in memory that the next boot or revert forgets, but that
	// outlives this server.
	startedFile = runDir + "/started"
)

// onStart runs the configured script in the background, once a boot.
func (m *machine) onStart() {
	if m.id.OnStart != "" && os.Mkdir(startedFile, 0o755) == nil {
		go m.launcher.runScript(m.id.OnStart, onStartLog)
	}
}

// runScript runs script as root, even if the log cannot be written.
func (l *launcher) runScript(script, logPath string) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o644)
	if err != nil {
		logPath = os.DevNull
	}
	defer log.Close()
	p, err := l.start(job{script: &script, user: "root", inWork: true, log: logPath})
	if err != nil {
		fmt.Fprintln(log, "paddock:", err)
		return
	}
	defer p.tree.release()
	if status := shellStatus(p.tree.wait()); status != 0 {
		fmt.Fprintln(log, "paddock: exit status", status)
	}
}
