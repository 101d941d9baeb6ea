package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/host/confine"
	"github.com/paddock/paddock/internal/host/program"
	"github.com/paddock/paddock/internal/host/systemd"
	"github.com/paddock/paddock/internal/paths"
)

func programs(context.Context, paths.Home) (string, error) {
	var names, missing, packages []string
	for _, p := range []struct{ name, from string }{{"qemu-img", "qemu-utils"}, {"mke2fs", "e2fsprogs"}, {"mmdebstrap", "mmdebstrap"}} {
		names = append(names, p.name)
		if _, err := paths.SystemProgram(p.name); err != nil {
			missing, packages = append(missing, p.name), append(packages, p.from)
		}
	}
	if len(missing) > 0 {
		return "", advice.Wrap(fmt.Errorf("not installed: %s", strings.Join(missing, ", ")), "Run `sudo apt-get install %s`.", strings.Join(packages, " "))
	}
	return strings.Join(names, ", "), nil
}

// Disks are sparse, so what matters is room to start and room to work.
const (
	leastSpace = 2 * bytesize.GiB
	ampleSpace = 20 * bytesize.GiB
)

func space(_ context.Context, home paths.Home) (string, error) {
	dir := string(home)
	free, err := bytesize.Free(dir)
	for errors.Is(err, fs.ErrNotExist) {
		dir = filepath.Dir(dir)
		free, err = bytesize.Free(dir)
	}
	if err != nil {
		return "", advice.Wrap(fmt.Errorf("%s: %w", dir, err), "Set PADDOCK_HOME to a folder.")
	}
	if free >= ampleSpace {
		return fmt.Sprintf("%s free for %s", free, home), nil
	}
	err = advice.Wrap(fmt.Errorf("only %s free for %s, and guests pause when it runs out", free, home),
		"Make room (see `paddock image ls` and `paddock work ls`), or set PADDOCK_HOME to a folder on a larger disk.")
	if free >= leastSpace {
		err = warning{err}
	}
	return "", err
}

var rsyncVersion = regexp.MustCompile(`version v?((\d+)\.(\d+)\.(\d+))`)

func rsync(ctx context.Context, _ paths.Home) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var out []byte
	program, err := paths.SystemProgram("rsync")
	if err == nil {
		out, err = exec.CommandContext(ctx, program, "--version").Output()
	}
	if err != nil {
		return "", advice.Wrap(err, "Run `sudo apt-get install rsync`.")
	}
	return judgeRsync(string(out), confine.Landlock() > 0)
}

func judgeRsync(banner string, landlock bool) (string, error) {
	const remedy = "Install your distribution's newest rsync."
	m := rsyncVersion.FindStringSubmatch(banner)
	if m == nil {
		return "", advice.Wrap(fmt.Errorf("rsync names no version in %.60q", banner), remedy)
	}
	var version []int
	for _, part := range m[2:] {
		n, _ := strconv.Atoi(part) // digits
		version = append(version, n)
	}
	switch {
	case slices.Compare(version, []int{3, 2, 5}) < 0:
		return "", advice.Wrap(fmt.Errorf("rsync %s is too old for `paddock pull`, which needs 3.2.5", m[1]), remedy)
	case slices.Compare(version, []int{3, 5, 0}) >= 0:
		return "rsync " + m[1], nil
	case landlock:
		return fmt.Sprintf("rsync %s, confined; keep it patched, since a guest can reach faults fixed up to 3.5.0", m[1]), nil
	}
	return "", warning{advice.Wrap(fmt.Errorf("rsync %s may have faults that a guest can reach, and there is no Landlock to confine it", m[1]), remedy)}
}

func landlock(context.Context, paths.Home) (string, error) {
	if level := confine.Landlock(); level > 0 {
		return fmt.Sprintf("level %d confines rsync and the gateway", level), nil
	}
	return "", warning{advice.Wrap(errors.New("this kernel has no Landlock, so rsync and the gateway have one layer of confinement less"),
		"Use Linux 5.13 or later, with landlock in the lsm= list if its command line has one.")}
}

func autostart(ctx context.Context, home paths.Home) (string, error) {
	if err := systemd.Check(ctx, home); err != nil {
		return "", warning{err}
	}
	return "guests stop with the host, and those with --autostart return", nil
}

func imagesBy(verify func(images.Image) error) func(context.Context, paths.Home) (string, error) {
	return func(_ context.Context, home paths.Home) (string, error) { return judgeImages(home, verify) }
}

func judgeImages(home paths.Home, verify func(images.Image) error) (string, error) {
	all, err := images.Store(home.Images()).List()
	for _, i := range all {
		err = errors.Join(err, verify(i))
	}
	switch {
	case err != nil && advice.Of(err) == "":
		return "", advice.Wrap(err, "Remove it with `sudo paddock image rm DIGEST`, and build it again.")
	case err != nil:
		return "", err
	case len(all) == 0:
		return "", warning{advice.Wrap(errors.New("there is no image yet"), "Run `sudo paddock image build`.")}
	}
	return fmt.Sprintf("%d of %[1]d match their digests", len(all)), nil
}

func enableAutostart(ctx context.Context, home paths.Home) error {
	return systemd.Enable(ctx, home, program.Self())
}
