package evidence

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/paddock/paddock/internal/bench/format"
	"github.com/paddock/paddock/internal/bench/source"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/jsonfile"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/paths"
)

// ErrHeld means that a live command is working on a run or a trial.
var ErrHeld = errors.New("another paddock command is working on it")

func lockOf(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }

// hold locks a folder. It waits a moment, for readers that test the lock.
func hold(dir string) (release func(), err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	lock := lockOf(dir)
	if _, err = lock.TryLockContext(ctx, 20*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		err = ErrHeld
	}
	return func() { lock.Close() }, err
}

func readTrial(dir paths.BenchTrial) (*Trial, error) {
	lock := lockOf(string(dir))
	abandoned, _ := lock.TryRLock()
	defer lock.Close()
	t, err := jsonfile.Read[Trial](dir.Record(), version)
	if t.Dir = dir; t.State == Running && abandoned {
		t.State = Detached
	}
	if slices.ContainsFunc(t.Metrics, func(m format.Metric) bool { return len(m.Samples) == 0 }) {
		return nil, fmt.Errorf("%s is damaged: a metric has no samples", dir.Record())
	}
	if p := t.Pairs; p != nil && !p.fit(t.Metrics) {
		return nil, fmt.Errorf("%s is damaged: its samples are not in pairs", dir.Record())
	}
	return &t, err
}

func (p *Pairs) fit(candidate []format.Metric) bool {
	if len(p.Looks) == 0 || !slices.IsSorted(p.Looks) || p.Looks[0] < 1 || len(p.BaselineFirst) != slices.Max(p.Looks) {
		return false
	}
	return len(candidate) == 0 || !slices.ContainsFunc(slices.Concat(candidate, p.Metrics), func(m format.Metric) bool {
		return len(m.Samples) != len(candidate[0].Samples) || len(m.Samples) > len(p.BaselineFirst)
	})
}

type listing struct {
	Version int             `json:"version"`
	Files   source.Manifest `json:"files"`
}

// Add gives t the run's next number, saves it as running with the list of its
// files, and holds it until release.
func (r *Run) Add(t *Trial, files source.Manifest) (release func(), err error) {
	for err = fs.ErrExist; errors.Is(err, fs.ErrExist); {
		t.Number++
		t.Dir = r.Dir.Trial(t.Number)
		err = os.Mkdir(string(t.Dir), 0o700)
	}
	if err != nil {
		return nil, err
	}
	if release, err = hold(string(t.Dir)); err != nil {
		return nil, err
	}
	t.Version, t.State, t.Started = version, Running, time.Now().UTC()
	if err := errors.Join(jsonfile.Write(t.Dir.Source(), listing{1, files}, 0o644), t.Save()); err != nil {
		release()
		return nil, err
	}
	r.Trials = append(r.Trials, t)
	return release, nil
}

// Hold takes over a trial, and reads it again: another command may have
// finished it meanwhile.
func (t *Trial) Hold() (release func(), err error) {
	if release, err = hold(string(t.Dir)); err != nil {
		return nil, err
	}
	fresh, err := readTrial(t.Dir)
	if err != nil {
		release()
		return nil, err
	}
	*t = *fresh
	return release, nil
}

// Save writes the trial's record.
func (t *Trial) Save() error { return jsonfile.Write(t.Dir.Record(), t, 0o644) }

// Files lists what the trial ran.
func (t *Trial) Files() (source.Manifest, error) {
	l, err := jsonfile.Read[listing](t.Dir.Source(), version)
	return l.Files, err
}

// KeepLog replaces the trial's log.
func (t *Trial) KeepLog(text string) error { return writeFile(t.Dir.Log(), text) }

// KeepResult stores the tool's own output for a repetition.
func (t *Trial) KeepResult(repetition int, side paths.BenchSide, text string) error {
	return writeFile(t.Dir.Result(repetition, side), text)
}

// KeepSource stores a tar of the baseline's source.
func (r *Run) KeepSource(archive io.Reader) error {
	file, err := renameio.NewPendingFile(r.Dir.Source(), renameio.WithTempDir(string(r.Dir)))
	if err != nil {
		return err
	}
	defer file.Cleanup()
	if _, err := io.Copy(file, archive); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// KeepArtifact stores a file under a relative name, without its run bit.
func (t *Trial) KeepArtifact(name, contents string) error {
	if name = printable.Line(name); !filepath.IsLocal(name) {
		return fmt.Errorf("artifact %q lies outside the trial", name)
	}
	digest := sha256.Sum256([]byte(contents))
	t.Artifacts = append(t.Artifacts, Artifact{name, bytesize.Size(len(contents)), fmt.Sprintf("%x", digest)})
	return writeFile(filepath.Join(t.Dir.Artifacts(), name), contents)
}

func writeFile(path, contents string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, []byte(contents), 0o644, renameio.WithTempDir(filepath.Dir(path)))
}
