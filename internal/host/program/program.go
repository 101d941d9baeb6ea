// Package program finds the paddock binary, which runs as each guest's warden
// and gateway on the host, and as its server inside.
package program

import (
	"cmp"
	"context"
	"debug/elf"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
)

// Protocol is the version of what the library expects from the binary: its
// hidden commands, the warden's and the service's sockets, the settings that the warden
// reads, the seed disk and the guest's calls. Raise it when the library comes to need
// something that an older binary would ignore or refuse.
const Protocol = 7

const mainPackage = "github.com/paddock/paddock/cmd/paddock"

// Self returns the path of the running program, for paddock itself to pass to
// Find. If the kernel does not tell, Find falls back on PATH.
func Self() string {
	path, _ := os.Executable()
	return path
}

// Find returns the real, absolute path of the binary at path, or of the one on
// PATH if path is empty. It fails unless that binary speaks Protocol.
func Find(ctx context.Context, path string) (string, error) {
	// An owner may run paddock from a folder that they cannot reach by its path.
	if _, err := os.Stat(path); errors.Is(err, fs.ErrPermission) && path == Self() && isPaddock() {
		return path, nil
	}
	path, err := exec.LookPath(cmp.Or(path, "paddock"))
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", missing(errcode.NoProgram.Errorf("find the paddock binary, which wardens and guests run: %w", err))
	}
	if isSelf(path) {
		return path, nil
	}
	return path, verify(ctx, path)
}

func missing(err error) error {
	return advice.WithOption(advice.Wrap(err, "Install Paddock and put it on PATH, or say where it is."), "Program")
}

// isSelf spares paddock's own commands the time that it takes to ask.
func isSelf(path string) bool {
	self, errSelf := os.Stat("/proc/self/exe")
	other, errOther := os.Stat(path)
	return isPaddock() && errSelf == nil && errOther == nil && os.SameFile(self, other)
}

func isPaddock() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && strings.HasPrefix(build.Path, mainPackage)
}

func verify(ctx context.Context, path string) error {
	asking, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(asking, path, "version", "--json")
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The first release speaks protocol 1, and does not say so.
	told := struct {
		Version  string
		Protocol int
	}{Protocol: 1}
	if err == nil {
		err = json.Unmarshal(out, &told)
	}
	switch {
	case err != nil:
		return missing(errcode.NoProgram.Errorf("%s is not Paddock, or cannot run: ask for its version: %w", path, err))
	case told.Version == "":
		return missing(errcode.NoProgram.Errorf("%s is not Paddock: it tells no version", path))
	case told.Protocol != Protocol:
		err := errcode.Protocol.Errorf("%s (%.60q) speaks protocol %d, and this library speaks %d", path, told.Version, told.Protocol, Protocol)
		return advice.WithOption(advice.Wrap(err, "Upgrade whichever has the lower number."), "Program")
	}
	// The file is copied into guests, where a script that starts Paddock would find nothing to start.
	binary, err := elf.Open(path)
	if err != nil {
		return missing(errcode.NoProgram.Errorf("%s only starts Paddock, and guests need the binary itself", path))
	}
	return binary.Close()
}

// ForArch finds the build that serves inside a guest of the given architecture.
// The build for another architecture is installed beside the host's.
func ForArch(host, arch string) (string, error) {
	if arch == runtime.GOARCH {
		return host, nil
	}
	name := "paddock-" + arch
	for _, dir := range []string{".", "../lib/paddock"} {
		path := filepath.Join(filepath.Dir(host), dir, name)
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", advice.Wrap(errcode.NoProgram.Errorf("a guest of architecture %s needs %s beside %s", arch, name, host),
		"The Debian package and `make install` bring it; or build Paddock with CGO_ENABLED=0 GOARCH=%s.", arch)
}
