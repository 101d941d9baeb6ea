package evidence

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/paddock/paddock/internal/paths"
)

// Never edit testdata/v1: users have files like it. A new format gets a new folder.
func TestEveryFieldOfVersion1IsStillRead(t *testing.T) {
	store := Store(t.TempDir())
	if err := os.CopyFS(paths.BenchRuns(string(store)), os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	run, err := store.Run("sample")
	if err != nil {
		t.Fatal(err)
	}
	read := map[string]any{run.Dir.Record(): run}
	for _, trial := range run.Trials {
		files, err := trial.Files()
		if err != nil || files.Digest() != trial.Source.Digest {
			t.Errorf("trial %d: its files no longer give its digest: %v", trial.Number, err)
		}
		read[trial.Dir.Record()], read[trial.Dir.Source()] = trial, listing{1, files}
	}
	stored, _ := filepath.Glob(filepath.Join(run.Dir.Trials(), "*", "*.json"))
	for _, path := range append(stored, run.Dir.Record()) {
		var was, is any
		before, _ := os.ReadFile(path)
		after, _ := json.Marshal(read[path])
		if json.Unmarshal(before, &was) != nil || json.Unmarshal(after, &is) != nil || !reflect.DeepEqual(was, is) {
			t.Errorf("%s is read as:\n%s", path, after)
		}
	}
}

func TestRedaction(t *testing.T) {
	r := NewRedactor([]string{"SHORT=hunter2", "LONG=hunter2-and-more", "THREADS=8", "EMPTY="})
	for text, want := range map[string]string{
		"8 threads, hunter2, hunter2-and-more.": "8 threads, [redacted SHORT], [redacted LONG].",
		"nd-more was cut at the start":          "[redacted LONG] was cut at the start",
		"cut at the end: hunte":                 "cut at the end: [redacted LONG]",
		"a hunter is no secret":                 "a hunter is no secret",
	} {
		if got := r.Excerpt(text); got != want {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
}

func TestMemoryMayDifferByWhatABootReserves(t *testing.T) {
	for now, same := range map[string]bool{"15990 MiB": true, "15000 MiB": false, "": false} {
		if err := (Fingerprint{{Memory, now}}).Match(Fingerprint{{Memory, "16000 MiB"}}); (err == nil) != same {
			t.Errorf("%q: %v", now, err)
		}
	}
}
