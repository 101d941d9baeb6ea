package source

import (
	"time"

	"golang.org/x/time/rate"
)

// A Meter counts the bytes that are written to it, and reports a few times a second.
type Meter struct {
	Done, Total int64
	Report      func(done, total int64)

	often rate.Sometimes
}

func (m *Meter) Write(p []byte) (int, error) {
	m.Done, m.often.Interval = m.Done+int64(len(p)), 200*time.Millisecond
	m.often.Do(func() { m.Report(m.Done, m.Total) })
	return len(p), nil
}
