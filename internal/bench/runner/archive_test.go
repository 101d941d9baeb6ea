package runner

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyPlainFilesLeaveAnArchive(t *testing.T) {
	for name, c := range map[string]struct {
		entries []tar.Header
		refused bool
		want    []string
	}{
		"ordinary":   {[]tar.Header{{Name: "./a/b", Mode: 0o4777}}, false, []string{"into/a/b -rw-------"}},
		"special":    {[]tar.Header{{Name: "p", Typeflag: tar.TypeFifo}, {Name: "h", Typeflag: tar.TypeLink, Linkname: "../x"}}, false, nil},
		"via a link": {[]tar.Header{{Name: "l", Typeflag: tar.TypeSymlink, Linkname: ".."}, {Name: "l/x"}}, false, []string{"into/l/x -rw-------"}},
		"upwards":    {[]tar.Header{{Name: "../x"}}, true, nil},
		"too large":  {[]tar.Header{{Name: "x", Size: int64(MaxEvidence) + 1}}, true, nil},
		"endless":    {slices.Repeat([]tar.Header{{Name: "d", Typeflag: tar.TypeDir}}, MaxFiles+1), true, nil},
	} {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for _, header := range c.entries {
			if err := w.WriteHeader(&header); err != nil {
				t.Fatal(err)
			}
		}
		top := t.TempDir()
		if err := os.Mkdir(filepath.Join(top, "into"), 0o700); err != nil {
			t.Fatal(err)
		}
		err := unpack(&archive, filepath.Join(top, "into"))
		var got []string
		fs.WalkDir(os.DirFS(top), ".", func(path string, entry fs.DirEntry, _ error) error {
			if info, _ := entry.Info(); !info.IsDir() {
				got = append(got, path+" "+info.Mode().String())
			}
			return nil
		})
		if (err != nil) != c.refused || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q and %v", name, got, err)
		}
	}
}
