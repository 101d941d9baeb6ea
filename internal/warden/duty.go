package warden

import (
	"context"
	"sync/atomic"
	"time"
)

// A duty is work that one goroutine does in rounds, and that others can ask for.
type duty struct {
	requests chan chan struct{} // each is closed after a round that began later
	outcome  *atomic.Pointer[outcome]
}

// outcome is what a round found.
type outcome struct {
	at       time.Time
	ok       bool
	problems []string
	pid      int // the gateway's
}

func newDuty() duty { return duty{make(chan chan struct{}), new(atomic.Pointer[outcome])} }

// demand returns after a whole new round.
func (d duty) demand(ctx context.Context) {
	done := make(chan struct{})
	select {
	case d.requests <- done:
		<-done
	case <-ctx.Done():
	}
}

func (d duty) report(o outcome) {
	o.at = time.Now()
	d.outcome.Store(&o)
}

func (d duty) last() outcome {
	if o := d.outcome.Load(); o != nil {
		return *o
	}
	return outcome{}
}

// repeat calls round every roundInterval, on demand, and after a hint, until
// ctx ends. A stream of hints brings no more than ten rounds a second.
func (d duty) repeat(ctx context.Context, hints <-chan struct{}, round func()) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for listening, ended := hints, time.Now(); ; {
		done := make(chan struct{})
		select {
		case <-ctx.Done():
			return
		case <-listening:
			timer.Reset(roundInterval/10 - time.Since(ended))
			listening = nil
			continue
		case <-timer.C:
		case done = <-d.requests:
		}
		round()
		close(done)
		timer.Reset(roundInterval)
		listening, ended = hints, time.Now()
	}
}
