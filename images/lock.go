package images

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/paddock/paddock/internal/paths"
)

// Whoever can open a file can lock it, so the locks are files that only the store's
// owner can open. Nobody else can keep a guest from starting.

const (
	lockPoll = 20 * time.Millisecond
	// lockWait bounds the wait for a lock that others hold only briefly.
	lockWait = 10 * time.Minute
)

// storeLock is one for the host's store and its users', so that Hold covers them all.
func (s Store) storeLock() *flock.Flock { return s.host().lockFile(".lock") }
func (s Store) buildLock() *flock.Flock { return s.lockFile(".building.lock") }

func (s Store) lockFile(name string) *flock.Flock {
	return flock.New(filepath.Join(string(s), name), flock.SetPermissions(0o600))
}

// Hold keeps every image in place until release is called, which gives a new
// guest time to record the image that it uses. For a caller who cannot change the
// store, it keeps nothing.
func (s Store) Hold() (release func(), err error) {
	release, err = s.lock(context.Background(), (*flock.Flock).TryRLockContext)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return func() {}, nil
	}
	return release, err
}

func (s Store) lockForChange(ctx context.Context) (release func(), err error) {
	if err := paths.MakeOpen(s.namesDir()); err != nil {
		return nil, err
	}
	return s.lock(ctx, (*flock.Flock).TryLockContext)
}

func (s Store) lock(ctx context.Context, take func(*flock.Flock, context.Context, time.Duration) (bool, error)) (func(), error) {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	l := s.storeLock()
	if _, err := take(l, ctx, lockPoll); err != nil {
		return nil, fmt.Errorf("lock %s: %w", s, err)
	}
	return func() { l.Close() }, nil
}

// lockForBuild waits for as long as another build runs, since that one has a
// time limit of its own.
func (s Store) lockForBuild(ctx context.Context, progress func(string)) (release func(), err error) {
	if err := paths.MakeOpen(s.buildingDir()); err != nil {
		return nil, err
	}
	if release, ok := tryLock(s.buildLock()); ok {
		return release, nil
	}
	progress("Waiting for another build")
	l := s.buildLock()
	if _, err := l.TryLockContext(ctx, 10*lockPoll); err != nil {
		return nil, fmt.Errorf("lock %s: %w", s.buildingDir(), err)
	}
	return func() { l.Close() }, nil
}

func tryLock(l *flock.Flock) (release func(), ok bool) {
	ok, _ = l.TryLock()
	return func() { l.Close() }, ok
}
