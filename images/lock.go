package images

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/paddock/paddock/internal/paths"
)

// The folders themselves are locked. That needs no write access, leaves no
// file behind, and ends with the process.

const (
	lockPoll = 20 * time.Millisecond
	// lockWait bounds the wait for a lock that others hold only briefly.
	lockWait = 10 * time.Minute
)

func folderLock(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }

// Hold keeps every image in place until release is called, which gives a new
// guest time to record the image that it uses.
func (s Store) Hold() (release func(), err error) {
	release, err = s.lock(context.Background(), (*flock.Flock).TryRLockContext)
	if errors.Is(err, fs.ErrNotExist) {
		return func() {}, nil // no store, so nothing to keep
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
	l := folderLock(string(s))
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
	if release, ok := tryLock(s.buildingDir()); ok {
		return release, nil
	}
	progress("Waiting for another build")
	l := folderLock(s.buildingDir())
	if _, err := l.TryLockContext(ctx, 10*lockPoll); err != nil {
		return nil, fmt.Errorf("lock %s: %w", s.buildingDir(), err)
	}
	return func() { l.Close() }, nil
}

func tryLock(dir string) (release func(), ok bool) {
	l := folderLock(dir)
	ok, _ = l.TryLock()
	return func() { l.Close() }, ok
}
