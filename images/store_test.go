package images

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/internal/format/jsonfile"
)

func unused(Digest) ([]string, error) { return nil, nil }

// sampleStore holds the manifest of the first release under the given names.
// Every later release must be able to open it.
func sampleStore(t *testing.T, names ...string) (Store, Digest) {
	const sample = "testdata/manifest-v1.json"
	image, err := jsonfile.Read[Image](sample, recipeVersion)
	must.Do(t, err)
	text, err := os.ReadFile(sample)
	must.Do(t, err)
	s := Store(writeFiles(t, map[string]string{filepath.Join(string(image.Digest), manifestFile): string(text)}))
	image.dir = s.imageDir(image.Digest)
	for _, name := range names {
		_, err := s.publish(t.Context(), image, name, func(string) {})
		must.Do(t, err)
	}
	return s, image.Digest
}

func TestFind(t *testing.T) {
	s, digest := sampleStore(t, "one", "two")
	for _, ref := range []string{"one", "two", string(digest), digest.Short()} {
		image, err := s.Find(ref)
		must.Do(t, err)
		if image.Digest != digestOf(image.Parts) || !slices.Equal(image.Names, []string{"one", "two"}) ||
			image.Arch != "amd64" || image.RootSize() == 0 || image.Packages["apt"] == "" || len(image.Secrets) != 1 {
			t.Errorf("%s: %+v", ref, image)
		}
	}
	for _, ref := range []string{"", "three", "names", "../" + filepath.Base(string(s)), string(digest[:4])} {
		if _, err := s.Find(ref); !errors.Is(err, errNotFound) {
			t.Errorf("%q: %v", ref, err)
		}
	}
	for _, name := range []string{"dev", "agents"} {
		_, err := Store("/no/such/store").Find(name)
		if !errors.Is(err, errNotFound) || !strings.Contains(advice.Of(err), "`sudo paddock image build "+name+"`") {
			t.Errorf("%v: %s", err, advice.Of(err))
		}
	}
}

func TestNewerManifestIsRefused(t *testing.T) {
	s, digest := sampleStore(t, "one")
	must.Do(t, os.WriteFile(filepath.Join(s.imageDir(digest), manifestFile), []byte(`{"version": 3}`), 0o644))
	_, errFind := s.Find("one")
	_, errList := s.List()
	if !errors.Is(errFind, jsonfile.ErrTooNew) || !errors.Is(errList, jsonfile.ErrTooNew) {
		t.Errorf("Find: %v; List: %v", errFind, errList)
	}
}

func TestRemove(t *testing.T) {
	s, digest := sampleStore(t, "one", "two")
	used := func(Digest) ([]string, error) { return []string{"alpha", "beta"}, nil }
	unknown := func(Digest) ([]string, error) { return nil, errors.New("unreadable settings") }

	wantError(t, s.Remove(digest.Short(), used), "in use by alpha, beta")
	must.Do(t, s.Remove("one", used)) // only a name
	wantError(t, s.Remove("two", used), "in use")
	wantError(t, s.Remove("two", unknown), "unreadable settings")
	_, err := s.Find("two")
	must.Do(t, err)

	must.Do(t, s.Remove("two", unused))
	if left, _ := filepath.Glob(filepath.Join(string(s), "*", "*")); len(left) > 0 {
		t.Errorf("left %q", left)
	}
}

func TestHoldKeepsChangesAway(t *testing.T) {
	s, _ := sampleStore(t, "one")
	release, err := s.Hold()
	must.Do(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := s.lockForChange(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while held: %v", err)
	}
	release()
	must.Do(t, s.Remove("one", unused))
}

func TestNoOtherAccountCanHoldTheStoreUp(t *testing.T) {
	s, _ := sampleStore(t, "one")
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	takeBoth := func() {
		must.Get(s.lockForBuild(ctx, func(string) {}))()
		must.Get(s.lockForChange(ctx))()
	}
	takeBoth()
	must.Do(t, filepath.Walk(string(s), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&0o044 != 0 { // whoever can open it can lock it
			lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
			t.Cleanup(func() { lock.Close() })
			_, err = lock.TryLock()
		}
		return err
	}))
	takeBoth()
	must.Get(s.Hold())()
}
