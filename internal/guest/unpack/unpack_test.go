package unpack

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/internal/guest/wire"
)

func layerOf(t *testing.T, names ...string) []byte {
	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	for _, name := range names {
		must.Do(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755}))
	}
	must.Do(t, w.Close())
	return append(layer.Bytes(), make([]byte, 9000)...) // as tar pads it
}

func apply(dir string, layers ...[]byte) error {
	request := wire.Unpacking{MaxSize: 1 << 20}
	for _, layer := range layers {
		request.Layers = append(request.Layers, int64(len(layer)))
	}
	return applyLayers(dir, request, bytes.NewReader(bytes.Join(layers, nil)))
}

func TestAnOpaqueFolderKeepsOnlyItsOwnLayer(t *testing.T) {
	dir := t.TempDir()
	must.Do(t, apply(dir, layerOf(t, "a/old", "b/old", "b/gone"), layerOf(t, "a/before", "a/.wh..wh..opq", "a/after", "b/.wh.gone")))
	if got := strings.ReplaceAll(strings.Join(must.Get(filepath.Glob(dir+"/*/*")), " "), dir, ""); got != "/a/after /a/before /b/old" {
		t.Error(got)
	}
}

func TestASparseFileCountsAtItsFullSize(t *testing.T) {
	dir := t.TempDir()
	must.Do(t, os.WriteFile(dir+"/hole", nil, 0o600), os.Truncate(dir+"/hole", 2<<20))
	layer := must.Get(exec.Command("tar", "--sparse", "--format=pax", "-cC", dir, "hole").Output())
	if err := apply(t.TempDir(), layerOf(t, "small"), layer); !errors.Is(err, errTooLarge) || !strings.Contains(err.Error(), "layer 2") {
		t.Errorf("a layer of %d bytes: %v", len(layer), err)
	}
}

func TestItRunsOnlyInAThrowaway(t *testing.T) {
	if err := Run(t.Context(), strings.NewReader(""), io.Discard); err == nil || !strings.Contains(err.Error(), "only in the throwaway") {
		t.Error(err)
	}
}
