package images

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
)

// Store is the folder that holds images.
//
//	DIGEST/       an image; it appears and disappears by one rename
//	names/NAME    a symbolic link to ../DIGEST
//	.building/    the one build in progress, or what a killed one left
//	.naming/      a name on its way in
//	.removing/    an image on its way out
//	.users/UID/   a Store of one user's own
//	.layers/      what root's imports have fetched
//	.lock, .building.lock
type Store string

var errNotFound = errcode.NotFound.Wrap(errors.New("no such image"))

var digestSyntax = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (s Store) imageDir(d Digest) string { return filepath.Join(string(s), string(d)) }
func (s Store) namesDir() string         { return filepath.Join(string(s), "names") }
func (s Store) buildingDir() string      { return filepath.Join(string(s), ".building") }
func (s Store) namingDir() string        { return filepath.Join(string(s), ".naming") }
func (s Store) removingDir() string      { return filepath.Join(string(s), ".removing") }

// Find returns the image with a name, a digest, or the start of a digest.
func (s Store) Find(nameOrDigest string) (Image, error) {
	index, err := s.index()
	if err != nil {
		return Image{}, err
	}
	digest, err := index.resolve(nameOrDigest)
	if err != nil {
		return Image{}, err
	}
	image, err := readImage(s.imageDir(digest))
	image.Names = index[digest]
	return image, err
}

// List returns the images, newest first. If some cannot be read, it returns
// the others along with the error.
func (s Store) List() ([]Image, error) {
	index, err := s.index()
	var all []Image
	for digest, names := range index {
		image, unreadable := readImage(s.imageDir(digest))
		if image.Names = names; unreadable == nil {
			all = append(all, image)
		}
		err = errors.Join(err, unreadable)
	}
	slices.SortFunc(all, func(a, b Image) int { return b.Built.Compare(a.Built) })
	return all, err
}

// Remove deletes an image unless inUse names guests that need it. If the image
// has other names, only the name given goes.
func (s Store) Remove(nameOrDigest string, inUse func(Digest) ([]string, error)) error {
	release, err := s.lockForChange(context.Background())
	if err != nil {
		return err
	}
	defer release()
	s.sweep()

	index, err := s.index()
	if err != nil {
		return err
	}
	digest, err := index.resolve(nameOrDigest)
	if err != nil {
		return err
	}
	if names := index[digest]; len(names) > 1 && slices.Contains(names, nameOrDigest) {
		return os.Remove(filepath.Join(s.namesDir(), nameOrDigest))
	}
	users, err := inUse(digest)
	if err != nil {
		return fmt.Errorf("find the guests that use image %s: %w", nameOrDigest, err)
	}
	if len(users) > 0 {
		return advice.Wrap(fmt.Errorf("image %s is in use by %s", nameOrDigest, strings.Join(users, ", ")),
			"Run `sudo paddock destroy %s` first; its /work is kept.", users[0])
	}
	if err := os.Rename(s.imageDir(digest), s.removingDir()); err != nil {
		return err
	}
	return s.finishRemoval()
}

// finishRemoval drops an image that has been moved aside, and the names that
// now lead nowhere. The caller holds the lock for change.
func (s Store) finishRemoval() error {
	links, _ := os.ReadDir(s.namesDir()) // a missing folder holds no names
	err := os.RemoveAll(s.removingDir())
	for _, link := range links {
		path := filepath.Join(s.namesDir(), link.Name())
		if _, missing := os.Stat(path); errors.Is(missing, fs.ErrNotExist) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// sweep clears away what killed commands left. The caller holds the lock for
// change. Whatever cannot be cleared now is tried again next time.
func (s Store) sweep() {
	_ = errors.Join(s.finishRemoval(), s.finishNaming())
	if release, ok := tryLock(s.buildLock()); ok {
		_ = empty(s.buildingDir())
		release()
	}
}

// An index holds the names of every image.
type index map[Digest][]string

func (s Store) index() (index, error) {
	entries, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	all := index{}
	for _, entry := range entries {
		if digestSyntax.MatchString(entry.Name()) {
			all[Digest(entry.Name())] = nil
		}
	}
	links, err := os.ReadDir(s.namesDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, link := range links {
		target, _ := os.Readlink(filepath.Join(s.namesDir(), link.Name())) // anything else names no image
		digest := Digest(filepath.Base(target))
		if names, ok := all[digest]; ok {
			all[digest] = append(names, link.Name())
		}
	}
	return all, nil
}

func (x index) resolve(ref string) (Digest, error) {
	for digest, names := range x {
		if slices.Contains(names, ref) {
			return digest, nil
		}
	}
	return x.resolveDigest(ref)
}

func (x index) resolveDigest(ref string) (Digest, error) {
	var matches []Digest
	for digest := range x {
		if len(ref) >= shortDigest && strings.HasPrefix(string(digest), ref) {
			matches = append(matches, digest)
		}
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	err := fmt.Errorf("%w: %.64q", errNotFound, ref)
	if _, _, ok := embeddedName(ref); ok {
		return "", advice.Wrap(err, "Build it with `sudo paddock image build %s`.", ref)
	}
	return "", advice.Wrap(err, "See `paddock image ls`, or build one with `sudo paddock image build`.")
}

func empty(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}
