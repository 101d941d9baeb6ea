package images

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
)

const usersDir = ".users"

// Of returns the store of one user's own images, which lies in the host's.
func (s Store) Of(uid int) Store { return Store(filepath.Join(string(s), usersDir, strconv.Itoa(uid))) }

// host is the inverse of Of. The host's store is its own.
func (s Store) host() Store {
	if parent := filepath.Dir(string(s)); filepath.Base(parent) == usersDir {
		return Store(filepath.Dir(parent))
	}
	return s
}

// Owner returns the user whose own store this is, or 0.
func (s Store) Owner() (uid int) {
	if s.host() != s {
		uid, _ = strconv.Atoi(filepath.Base(string(s)))
	}
	return uid
}

// Users lists the accounts that have a store of their own.
func (s Store) Users() (uids []int) {
	entries, _ := os.ReadDir(filepath.Join(string(s), usersDir))
	for _, entry := range entries {
		if uid, err := strconv.Atoi(entry.Name()); err == nil {
			uids = append(uids, uid)
		}
	}
	return uids
}

// Locate returns the image with a digest, or the start of one, from the host's store
// or from any user's that the caller can read.
func (s Store) Locate(digest Digest) (Image, error) {
	image, err := s.Find(string(digest))
	if !errors.Is(err, errNotFound) || len(digest) < shortDigest {
		return image, err
	}
	for _, uid := range s.Users() {
		// A user could choose a name that looks like a digest.
		if index, _ := s.Of(uid).index(); index != nil {
			if whole, unknown := index.resolveDigest(string(digest)); unknown == nil {
				return s.Of(uid).Find(string(whole))
			}
		}
	}
	return image, err
}
