package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/pelletier/go-toml/v2"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/names"
	"github.com/paddock/paddock/internal/operator"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/tomlfile"
)

const suffix = ".toml"

// Store is a folder of profiles, one file each.
type Store string

// UserStore returns the user's profiles. Under sudo, which a revert needs,
// they are still those of whoever ran it.
func UserStore() (Store, error) {
	if uid := operator.Current().UID; uid != os.Geteuid() && os.Getenv("XDG_CONFIG_HOME") == "" {
		if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
			return Store(paths.BenchProfiles(filepath.Join(u.HomeDir, ".config"))), nil
		}
	}
	config, err := os.UserConfigDir()
	return Store(paths.BenchProfiles(config)), err
}

func (s Store) file(name string) (string, error) {
	return filepath.Join(string(s), name+suffix), names.Check("profile", name)
}

func unknown(name string) error {
	return advice.Wrap(fmt.Errorf("there is no profile %q", name),
		"See `paddock bench profile ls`, or make it with `paddock bench profile set %s --runner ...`.", name)
}

// Get reads a profile. Unless the user has defined it, "local" is the local runner.
func (s Store) Get(name string) (Profile, error) {
	path, err := s.file(name)
	if err != nil {
		return Profile{}, err
	}
	p := Profile{Name: name}
	file, err := tomlfile.Read(path, &p)
	switch {
	case errors.Is(err, fs.ErrNotExist) && name == string(Local):
		return Profile{Name: name, Runner: Local}, nil
	case errors.Is(err, fs.ErrNotExist):
		return Profile{}, unknown(name)
	case err != nil:
		return Profile{}, err
	}
	return p, p.Validate(file.Errorf)
}

// Set creates or replaces a valid profile.
func (s Store) Set(p Profile) error {
	path, err := s.file(p.Name)
	if err != nil {
		return err
	}
	data, err := toml.Marshal(p)
	if err != nil {
		return err
	}
	// Under sudo, what is made in the user's home must be the user's.
	made := []string{path}
	for dir := string(s); !exists(dir); dir = filepath.Dir(dir) {
		made = append(made, dir)
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	if owner := operator.Current(); owner.UID != os.Geteuid() {
		for _, path := range made {
			err = errors.Join(err, os.Lchown(path, owner.UID, owner.GID))
		}
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// List returns the profiles that can be read, and an error for each that cannot.
func (s Store) List() ([]Profile, error) {
	entries, err := os.ReadDir(string(s))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	profiles := []Profile{}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), suffix); ok {
			if p, problem := s.Get(name); problem != nil {
				err = errors.Join(err, problem)
			} else {
				profiles = append(profiles, p)
			}
		}
	}
	return profiles, err
}

// Remove deletes a profile. Runs keep the copy that they froze.
func (s Store) Remove(name string) error {
	path, err := s.file(name)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return unknown(name)
	}
	return err
}
