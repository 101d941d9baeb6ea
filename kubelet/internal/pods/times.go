package pods

import (
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"sort"
	"time"

	"github.com/paddock/paddock/sandbox"
)

// A job's output has no times, so the kubelet notes when it saw which part of it.

// A mark says that the output from Offset on came no earlier than Nanos.
type mark struct {
	Offset uint64
	Nanos  int64
}

const markInterval = time.Second

type marks []mark

func (t *task) timesFile(job *sandbox.Job) string { return filepath.Join(t.dir, timesPrefix+job.ID()) }

// readMarks returns none for a file that cannot be read, and passes over a torn end.
func readMarks(path string) marks {
	data, _ := os.ReadFile(path)
	all := make(marks, len(data)/binary.Size(mark{}))
	binary.Decode(data, binary.LittleEndian, all)
	return all
}

// at returns the time of the output at an offset. With no mark, it has only just come.
func (all marks) at(offset uint64) time.Time {
	if i := sort.Search(len(all), func(i int) bool { return all[i].Offset > offset }); i > 0 {
		return time.Unix(0, all[i-1].Nanos)
	}
	return time.Now()
}

type marker struct {
	file   *os.File
	offset uint64
	last   time.Time
}

func (m *marker) Write(p []byte) (int, error) {
	if now := time.Now(); now.Sub(m.last) >= markInterval {
		m.last = now
		binary.Write(m.file, binary.LittleEndian, mark{m.offset, now.UnixNano()}) // a full disk costs only the times
	}
	m.offset += uint64(len(p))
	return len(p), nil
}

// timeOutput returns when the job has ended.
func (t *task) timeOutput(ctx context.Context, job *sandbox.Job) error {
	var m marker
	m.file, _ = os.OpenFile(t.timesFile(job), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	defer m.file.Close()
	if all := readMarks(t.timesFile(job)); len(all) > 0 {
		m.offset = all[len(all)-1].Offset + 1
	}
	return job.Logs(ctx, sandbox.LogsOptions{Stdout: &m, Stderr: &m, Follow: true, Skip: m.offset, Dropped: func(bytes uint64) { m.offset += bytes }})
}
