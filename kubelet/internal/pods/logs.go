package pods

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/errdefs"

	"github.com/paddock/paddock/sandbox"
)

// LogOptions are those of `kubectl logs`.
type LogOptions struct {
	Follow, Previous, Timestamps bool
	Since                        time.Time
	Tail                         *int
}

// Logs finds a container's output, and returns what writes it out.
func (m *Manager) Logs(namespace, name string, opts LogOptions) (write func(context.Context, io.Writer) error, _ error) {
	t, err := m.find(namespace, name)
	if err != nil {
		return nil, err
	}
	c := t.state.Get().Container
	if last := c.LastTerminationState.Terminated; opts.Previous && last == nil {
		return nil, errdefs.InvalidInputf("the container %s has not run before", c.Name)
	} else if opts.Previous {
		c.ContainerID = last.ContainerID
	} else if c.ContainerID == "" {
		return nil, errdefs.InvalidInputf("the container %s is waiting to start: %s", c.Name, c.State.Waiting.Reason)
	}
	job, err := t.guest.Job(jobIn(c.ContainerID))
	if err != nil {
		return nil, errdefs.AsNotFound(err)
	}
	return func(ctx context.Context, w io.Writer) error { return t.writeLogs(ctx, w, job, opts) }, nil
}

func (t *task) writeLogs(ctx context.Context, w io.Writer, job *sandbox.Job, opts LogOptions) error {
	var kept bytes.Buffer // a job keeps 17 MiB at most
	var offset uint64
	err := job.Logs(ctx, sandbox.LogsOptions{Stdout: &kept, Stderr: &kept, Dropped: func(bytes uint64) {
		offset += uint64(kept.Len()) + bytes
		kept.Reset()
	}})
	if err != nil {
		return err
	}
	lines := &lineWriter{LogOptions: opts, to: w, offset: offset, timeOf: readMarks(t.timesFile(job)).at}
	if offset > 0 && opts.Tail == nil && opts.Since.IsZero() {
		lines.noteDropped(offset)
	}
	if err := lines.writeTail(kept.Bytes()); err != nil || !opts.Follow {
		return err
	}
	kept, lines.timeOf = bytes.Buffer{}, marks(nil).at
	return job.Logs(ctx, sandbox.LogsOptions{Stdout: lines, Stderr: lines, Follow: true, Skip: lines.offset, Dropped: lines.noteDropped})
}

// A lineWriter leaves out the lines that are too old, and gives the others their times.
type lineWriter struct {
	LogOptions
	to     io.Writer
	timeOf func(offset uint64) time.Time

	offset          uint64
	midLine, hidden bool
}

func (w *lineWriter) writeTail(all []byte) error {
	start := 0
	if w.Tail != nil {
		start = len(all)
		for n := 0; n < *w.Tail && start > 0; n++ {
			start = bytes.LastIndexByte(all[:start-1], '\n') + 1
		}
	}
	w.offset += uint64(start)
	for piece := range slices.Chunk(all[start:], 32<<10) { // times can make a piece 30 times as long
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

func (w *lineWriter) Write(p []byte) (int, error) {
	var out []byte
	for line := range bytes.Lines(p) {
		if !w.midLine {
			at := w.timeOf(w.offset)
			// A line may be as much later than its time as marks are apart.
			if w.hidden = at.Add(markInterval).Before(w.Since); w.Timestamps && !w.hidden {
				out = at.UTC().AppendFormat(out, "2006-01-02T15:04:05.000000000Z ")
			}
		}
		if !w.hidden {
			out = append(out, line...)
		}
		w.offset, w.midLine = w.offset+uint64(len(line)), line[len(line)-1] != '\n'
	}
	_, err := w.to.Write(out)
	return len(p), err
}

func (w *lineWriter) noteDropped(bytes uint64) {
	defer func(offset uint64) { w.offset = offset }(w.offset)
	fmt.Fprintf(w, "[paddock: %d bytes of output were dropped here]\n", bytes)
}
