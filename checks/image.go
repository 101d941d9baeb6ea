package checks

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/paddock/paddock/images"
)

var imageChecks = group{
	name: "image", title: "The image is golden", promise: noCredentials,
	remedy: "Build the image again with `sudo paddock image build --refresh`, then `sudo paddock revert NAME --image IMAGE`.",
	checks: []definition{
		{"unchanged", "The image's root, kernel and initrd still match its digest.", onImage(isUnchanged)},
		{"read-only", "Only root can change the image, and QEMU cannot.", onImage(isReadOnly)},
		{"no-machine-id", "The image holds no machine id for its guests to share.", imageLacks("/etc/machine-id")},
		{"no-host-keys", "The image holds no SSH host key.", imageLacks("/etc/ssh/ssh_host_*")},
		{"no-random-seed", "The image holds no random seed.", imageLacks("/var/lib/systemd/random-seed")},
	},
}

func onImage(judge func(context.Context, images.Image) (string, error)) checkFunc {
	return func(ctx context.Context, r *run) (string, error) {
		image, err := r.Image()
		if err != nil {
			return "", err
		}
		return judge(ctx, image)
	}
}

func isUnchanged(_ context.Context, image images.Image) (string, error) {
	return "read whole, it hashes to " + image.Digest.Short(), image.Verify()
}

func isReadOnly(_ context.Context, image images.Image) (string, error) {
	for _, file := range []string{filepath.Dir(image.Root()), image.Root(), image.Kernel(), image.Initrd()} {
		owner, err := forbids(file, 0o022)
		if err != nil {
			return "", err
		}
		if owner != 0 {
			return "", fmt.Errorf("%s belongs to user %d", file, owner)
		}
	}
	return "its files and folder are root's, and nobody else may write them", nil
}

// forbids fails if file has any of the permission bits, and otherwise returns its owner.
func forbids(file string, bits fs.FileMode) (owner int, err error) {
	info, err := os.Stat(file)
	if err != nil {
		return 0, err
	}
	if extra := info.Mode() & bits; extra != 0 {
		return 0, withRemedy(fmt.Errorf("%s has the mode %#o", file, info.Mode().Perm()),
			fmt.Sprintf("Run `sudo chmod %o %s`.", info.Mode().Perm()&^extra, file))
	}
	return int(info.Sys().(*syscall.Stat_t).Uid), nil
}

// imageLacks reads the golden filesystem, unless a guest has written it.
func imageLacks(pattern string) checkFunc {
	return onImage(func(ctx context.Context, image images.Image) (string, error) {
		if image.Origin != nil {
			return "", skip("a guest wrote this image, so the host does not read it")
		}
		dir := path.Dir(pattern)
		cmd := exec.CommandContext(ctx, systemTool("debugfs"), "-f", "-", image.Root())
		cmd.Stdin = strings.NewReader("ls -p " + dir + "\nls -p /etc/apt\n")
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("read the image with debugfs: %w", err)
		}
		// debugfs reports no failure in its status, so the second listing is a control.
		listing, control, _ := strings.Cut(string(out), "ls -p /etc/apt\n")
		if !strings.Contains(control, "/../") {
			return "", fmt.Errorf("debugfs cannot read %s", image.Root())
		}
		for line := range strings.Lines(listing) {
			const name, size = 5, 6 // in /inode/mode/uid/gid/name/size/
			if f := strings.Split(line, "/"); len(f) > size && f[size] != "0" {
				if found, _ := path.Match(pattern, dir+"/"+f[name]); found {
					return "", fmt.Errorf("the image holds %s/%s", dir, f[name])
				}
			}
		}
		return pattern + " is missing from the image, or empty", nil
	})
}

// systemTool finds a program that root's PATH may leave out.
func systemTool(name string) string {
	if found, err := exec.LookPath(name); err == nil {
		return found
	}
	return "/usr/sbin/" + name
}
