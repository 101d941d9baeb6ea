// Package fleet keeps the sandboxes of E2B's API: which guest each is, what its caller
// has said of it, and when it ends. It knows nothing of HTTP.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/sandbox"
)

// Options are the options of Open.
type Options struct {
	Host *sandbox.Host
	Dir  paths.Serve
	// Size is that of every sandbox, so that they share a snapshot and the standby.
	Size sandbox.Config
	// Warn hears of what fails with no caller to tell.
	Warn func(error)
}

// Fleet is one user's sandboxes. A change that has begun is finished even if its
// caller leaves: only the context of Open ends it.
type Fleet struct {
	Options
	ctx  context.Context
	lock *flock.Flock

	mu  sync.Mutex
	all map[string]*member
}

// A member is a sandbox or a snapshot.
type member struct {
	guest *sandbox.Guest
	turn  chan struct{} // held during a change

	// The fleet's mutex guards these.
	record  Record
	session *Session // nil unless it is running
	samples []Sample
}

// A Session lasts while a sandbox runs without a break.
type Session struct {
	Guest  *sandbox.Guest
	Dialer *sandbox.Dialer
	// Context ends when the sandbox is paused or killed.
	Context context.Context
	// Imported reports whether its image was a container image.
	Imported func() bool
	end      context.CancelFunc
}

// Open reads what an earlier server has left. The caller then calls Run.
func Open(ctx context.Context, opts Options) (_ *Fleet, err error) {
	if err := os.MkdirAll(opts.Dir.Sandboxes(), 0o700); err != nil {
		return nil, err
	}
	f := &Fleet{Options: opts, ctx: ctx, lock: flock.New(opts.Dir.Lock()), all: map[string]*member{}}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, advice.Wrap(errcode.Exists.Errorf("another server has the sandboxes in %s", opts.Dir), "End it, or give this one another XDG_STATE_HOME.")
	}
	entries, err := os.ReadDir(opts.Dir.Sandboxes())
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), ".json"); ok && len(id) == IDLength {
			if err := f.load(id); err != nil {
				f.Warn(fmt.Errorf("a sandbox is left out: %w", err))
			}
		}
	}
	return f, err
}

func (f *Fleet) load(id string) error {
	r, err := jsonfile.Read[Record](f.Dir.Sandbox(id), recordVersion)
	if err != nil {
		return err
	} else if r.ID != id || r.Token == "" || r.TrafficToken == "" {
		return fmt.Errorf("%s is damaged: it lacks its ID or a token", f.Dir.Sandbox(id))
	}
	if r.State == starting {
		r.State = ended
	}
	_, err = f.admit(r)
	return err
}

// admit does not store the record.
func (f *Fleet) admit(r Record) (*member, error) {
	guest, err := f.Host.Guest(r.GuestName())
	if err != nil {
		return nil, err
	}
	m := &member{guest: guest, turn: make(chan struct{}, 1)}
	f.show(m, r)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all[r.ID] = m
	return m, nil
}

// show makes r what callers see, and begins or ends the session to match.
func (f *Fleet) show(m *member, r Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch m.record = r; {
	case r.State == Running && m.session == nil:
		s := &Session{Guest: m.guest, Dialer: m.guest.Dialer()}
		s.Imported = sync.OnceValue(func() bool {
			image, _ := m.guest.Image(f.ctx) // the call that asks will fail too
			return image.Origin != nil
		})
		s.Context, s.end = context.WithCancel(f.ctx)
		context.AfterFunc(s.Context, func() { s.Dialer.Close() })
		m.session = s
	case r.State != Running && m.session != nil:
		m.session.end()
		m.session = nil
	}
}

// save stores r and then shows it. The caller has the member's turn.
func (f *Fleet) save(m *member, r Record) error {
	if err := jsonfile.Write(f.Dir.Sandbox(r.ID), r, 0o600); err != nil {
		return err
	}
	f.show(m, r)
	return nil
}

func (f *Fleet) forget(id string) error {
	if err := os.Remove(f.Dir.Sandbox(id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.all, id)
	return nil
}

func (f *Fleet) recordOf(m *member) Record {
	f.mu.Lock()
	defer f.mu.Unlock()
	return m.record
}

func (f *Fleet) members() []*member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.all))
}

func notFound(id string) error { return errcode.NotFound.Errorf("there is no sandbox %.40q", id) }

func (f *Fleet) find(id string, states ...State) (*member, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.all[id]; m != nil && slices.Contains(states, m.record.State) {
		return m, nil
	}
	return nil, notFound(id)
}

// Get returns a sandbox, with its session unless it is paused.
func (f *Fleet) Get(id string) (Record, *Session, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.all[id]; m != nil && slices.Contains(live, m.record.State) {
		return m.record, m.session, nil
	}
	return Record{}, nil, notFound(id)
}

// live are the states of a sandbox.
var live = []State{Running, Paused}

// List returns the records in any of the states, newest first.
func (f *Fleet) List(states ...State) (found []Record) {
	for _, m := range f.members() {
		if r := f.recordOf(m); slices.Contains(states, r.State) {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b Record) int { return strings.Compare(b.Place(), a.Place()) })
	return found
}

// Place sorts as the record's start does, and is unique.
func (r Record) Place() string { return fmt.Sprintf("%015d%s", r.Started.UnixMilli(), r.ID) }

// change waits for the member's turn, and calls do if it is then in one of the states.
func (f *Fleet) change(ctx context.Context, id string, states []State, do func(*member, Record) error) error {
	m, err := f.find(id, states...)
	if err != nil {
		return err
	}
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	r := f.recordOf(m)
	if !slices.Contains(states, r.State) {
		return notFound(id)
	}
	if err = do(m, r); errors.Is(err, sandbox.ErrNoGuest) { // somebody has destroyed it by hand
		return errors.Join(notFound(id), f.remove(m))
	}
	return err
}
