package source

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/paddock/paddock/internal/dev/must"
)

func TestInputsComeThroughLinkedFolders(t *testing.T) {
	project, disk := t.TempDir(), t.TempDir()
	must.Do(t, os.Mkdir(project+"/data", 0o755), os.Symlink(disk, project+"/data/large"), os.WriteFile(disk+"/set", nil, 0o644))
	if files, err := Inputs(t.Context(), project, "", "data", ""); err != nil || len(files) != 1 || files[0].Path != "data/large/set" {
		t.Errorf("got %+v, %v", files, err)
	}
	must.Do(t, os.Symlink(".", disk+"/loop"))
	if _, err := Inputs(t.Context(), project, "", "data", ""); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("a loop: %v", err)
	}
}
