package guestd

import (
	"fmt"
	"io"
	"os"
	"strings"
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
	if len(m.seed.OnStart) == 0 || os.Mkdir(startedFile, 0o755) != nil {
		return
	}
	go func() {
		log := io.Discard
		if f, err := os.Create(onStartLog); err == nil {
			defer f.Close()
			log = f
		}
		m.launcher.runInOrder(m.seed.OnStart, log)
	}()
}

// runInOrder runs each script as root in /work. One that fails does not keep
// the next from running.
func (l *launcher) runInOrder(scripts []string, log io.Writer) {
	for _, script := range scripts {
		fmt.Fprintf(log, "%s $ %s\n", time.Now().Format(time.RFC3339), script)
		p, err := l.start(job{script: &script, inWork: true})
		if err != nil {
			fmt.Fprintln(log, "paddock:", err)
		} else if status := shellStatus(<-p.relay(strings.NewReader(""), log, log)); status != 0 {
			fmt.Fprintln(log, "paddock: exit status", status)
		}
	}
}
