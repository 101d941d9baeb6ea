package warden

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/chronicle"
)

// A recorder turns the guard's records into the chronicle's, and holds their
// number against the guard's own count. The kernel drops records without
// saying how many, so that count is the only way to know of a gap.
type recorder struct {
	scribe *scribe
	post   post
	log    *firewall.Log
	cancel context.CancelFunc
	done   chan struct{}

	tally     tally
	tallyFile *os.File
}

const (
	auditDelay = time.Second
	// The kernel holds a batch back for 10 ms, so a log that stays silent this
	// long, this many times, is empty. One silence could be this process sleeping.
	silence, silences = 30 * time.Millisecond, 3
)

func startRecorder(s *scribe, guard firewall.Guard) (*recorder, error) {
	r := &recorder{scribe: s, post: postOf(guard), tally: readTally(s.files), done: make(chan struct{})}
	before, err := guard.Counters()
	if err != nil {
		return nil, err
	}
	if r.log, err = guard.Listen(); err != nil {
		return nil, err
	}
	if r.tallyFile, err = os.OpenFile(s.files.WardenTally(), os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		r.log.Close()
		return nil, err
	}
	r.tally.follow(before)
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(r.done)
		defer r.tallyFile.Close()
		defer r.log.Close()
		r.settle(&r.tally.Recorded, before.Recorded, whyNoWarden)
		if err := r.run(ctx); err != nil {
			log.Printf("read the guard's records: %v", err) // the next round starts another
		}
	}()
	return r, nil
}

// serves reports whether r is still reading the records of guard.
func (r *recorder) serves(guard firewall.Guard) bool {
	select {
	case <-r.done:
		return false
	default:
		return r.post.is(guard)
	}
}

// stop returns once the records that the kernel holds are written.
func (r *recorder) stop() {
	if r != nil {
		r.cancel()
		<-r.done
	}
}

// run audits a second after any traffic, and otherwise sleeps.
func (r *recorder) run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { r.log.SetDeadline(time.Now()) })()
	for due := time.Now().Add(auditDelay); ; {
		r.log.SetDeadline(due)
		if ctx.Err() != nil {
			r.audit()
			return nil
		}
		switch err := r.copyBatch(); {
		case errors.Is(err, os.ErrDeadlineExceeded):
			if due = time.Now().Add(auditDelay); r.audit() {
				due = time.Time{}
			}
		case err != nil:
			return err
		case due.IsZero():
			due = time.Now().Add(auditDelay)
		}
	}
}

func (r *recorder) copyBatch() error {
	batch, err := r.log.Read()
	if err != nil {
		return err
	}
	records := make([]chronicle.Record, len(batch))
	for i, c := range batch {
		records[i] = chronicle.Record{
			Time: c.Time, Kind: chronicle.Connection, Verdict: chronicle.Deny, Proto: c.Proto, Dst: c.Dst, Port: c.Port,
			Rule: string(c.Rule), Host: r.scribe.hostnames.at(c.Dst, c.Time),
		}
		if c.Allowed {
			records[i].Verdict = chronicle.Allow
		}
		if c.Src == r.post.guard.Slot.Guard() && c.Rule != firewall.RuleSpoof {
			records[i].Detail = "for the broker"
		}
	}
	r.scribe.write(records...)
	r.tally.Recorded += uint64(len(batch))
	r.saveTally()
	return nil
}

// audit writes a gap for whatever the guard has counted and the log has not
// delivered. It reports whether the chronicle now accounts for everything.
func (r *recorder) audit() bool {
	counters, err := r.post.guard.Counters()
	if err != nil || !r.post.is(r.post.guard) {
		return false
	}
	r.scribe.write() // any gap that is owed
	r.settle(&r.tally.Unrecorded, counters.Unrecorded, whyFlood)
	for silent := 0; r.tally.Recorded < counters.Recorded && silent < silences; silent++ {
		r.log.SetDeadline(time.Now().Add(silence))
		if r.copyBatch() == nil {
			if r.tally.Recorded >= counters.Recorded {
				return false // newer records may hide a loss, so look again later
			}
			silent = -1
		}
	}
	r.settle(&r.tally.Recorded, counters.Recorded, whyBehind)
	return r.scribe.owed() == 0
}

// settle brings one side of the tally to the guard's count. A count that has
// gone down belongs to a table that was built anew.
func (r *recorder) settle(accounted *uint64, counted uint64, why string) {
	if counted > *accounted {
		r.scribe.write(gap(counted-*accounted, why))
	}
	*accounted = counted
	r.saveTally()
}

// saveTally is on the path of every batch, so it overwrites the file in place,
// in one write of a fixed length. If that fails, a later gap is too large.
func (r *recorder) saveTally() {
	saved := r.tally
	saved.Unwritten = r.scribe.owed()
	object, _ := json.Marshal(saved)
	r.tallyFile.WriteAt(fmt.Appendf(nil, "%-127s\n", object), 0)
}
