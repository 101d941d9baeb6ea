package warden

import (
	"sync"
	"sync/atomic"

	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/paths"
)

// The scribe writes the guest's traffic into the chronicle. A full disk does
// not close the network, since the kernel log still has every connection; what
// could not be written becomes a gap once there is room.
type scribe struct {
	files     paths.Guest
	hostnames hostnames
	failure   atomic.Pointer[string] // why the last write failed

	mu        sync.Mutex
	unwritten uint64
}

// write adds any gap that is owed, and then the records.
func (s *scribe) write(records ...chronicle.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unwritten > 0 {
		records = append([]chronicle.Record{gap(s.unwritten, whyUnwritten)}, records...)
	}
	if len(records) == 0 {
		return
	}
	s.unwritten = 0
	err := chronicle.Append(s.files, records...)
	if err == nil {
		s.failure.Store(nil)
		return
	}
	s.failure.Store(new(err.Error()))
	for _, r := range records {
		s.unwritten += max(1, r.Lost)
	}
}

// owed is how many records neither were written nor have a gap yet.
func (s *scribe) owed() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unwritten
}

func (s *scribe) problems() []string {
	if failure := s.failure.Load(); failure != nil {
		return []string{"records are being lost: " + *failure}
	}
	return nil
}
