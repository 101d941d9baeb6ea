package warden

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/settings"
)

// guardKeeper verifies the guard and renews its lease.
type guardKeeper struct {
	*warden
	duty
	recorder  *recorder
	kernelLog kernelLog
	closed    bool   // the chronicle last said that the lease is withheld
	mended    string // what the last round mended
}

func (k *guardKeeper) keep(ctx context.Context, changes <-chan struct{}) {
	k.repeat(ctx, changes, k.round)
	k.settings.Load().Guard().Revoke() // if this fails, the lease runs out
	k.recorder.stop()
	k.kernelLog.close()
}

func (k *guardKeeper) round() {
	began := time.Now()
	err := k.verify()
	guard := k.settings.Load().Guard()
	if err == nil && time.Since(began) > firewall.LeaseTime {
		err = errors.New("the warden was held up, and what it read is stale")
	}
	if err == nil {
		err = guard.Renew()
	}
	// Revoking cuts open flows, so it takes a fault that was really seen. A mere
	// failure to look may pass before the lease runs out.
	if _, seen := errors.AsType[firewall.Fault](err); seen || errors.Is(err, errNotLogging) {
		guard.Revoke()
	}

	if err != nil {
		k.report(outcome{problems: []string{"the lease is withheld: " + err.Error()}})
	} else {
		k.report(outcome{ok: true})
	}
	switch {
	case err != nil && !k.closed:
		k.note("close", err.Error())
	case err == nil && k.closed:
		k.note("open", "the guard is sound again")
	}
	k.closed = err != nil
}

// verify returns nil if the lease may be renewed.
func (k *guardKeeper) verify() error {
	s, err := settings.Load(k.files)
	if errors.Is(err, settings.ErrNoGuest) {
		k.retire(fmt.Errorf("%w: %w", ErrNotNeeded, err))
	}
	if err != nil {
		return err
	}
	before := k.settings.Swap(&s)
	mended, err := s.Guard().Mend(s.Policy)
	// A new policy is no fault, and whoever set it has recorded it. A fault that
	// comes back round after round is recorded once.
	what := strings.Join(mended, "; ")
	if what != "" && what != k.mended && reflect.DeepEqual(before.Policy, s.Policy) {
		k.note("mend", what)
	}
	if k.mended = what; what != "" {
		k.gateway.hint()
	}

	if k.recorder != nil && !k.recorder.serves(s.Guard()) {
		k.recorder.stop()
		k.recorder = nil
	}
	if k.recorder == nil {
		var listenErr error
		if k.recorder, listenErr = startRecorder(k.scribe, s.Guard()); err == nil {
			err = listenErr
		}
	}
	if err != nil {
		return err
	}
	return k.kernelLog.verify()
}
