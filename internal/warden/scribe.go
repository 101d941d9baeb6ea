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

func (s *scribe) write(records ...chronicle.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unwritten > 0 {
		records = append([]chronicle.Record{gap(s.unwritten, "the chronicle could not be written")}, records...)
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

// catchUp writes the gap that is owed, if there is one.
func (s *scribe) catchUp() {
	if s.failure.Load() != nil {
		s.write()
	}
}

func (s *scribe) problems() []string {
	if failure := s.failure.Load(); failure != nil {
		return []string{"records are being lost: " + *failure}
	}
	return nil
}

func gap(lost uint64, why string) chronicle.Record {
	return chronicle.Record{Kind: chronicle.Gap, Lost: lost, Detail: why}
}
