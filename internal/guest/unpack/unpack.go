// Package unpack runs in a throwaway guest with no network. It turns a container
// image's layers into a root filesystem that boots, and adds the kit for that.
//
// A layer can do its worst here: all that leaves the guest is the image itself.
package unpack

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	archive "github.com/moby/go-archive"
	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/ext4"
	"github.com/paddock/paddock/internal/guest/wire"
)

const (
	scratch = "/var/tmp/unpack"
	tree    = scratch + "/tree"
	staging = scratch + "/kit" // a root that holds nothing but the kit
	disk    = "/dev/vdb"
)

//go:embed kit
var scripts embed.FS

var errTooLarge = errors.New("too large")

// Run is wire.UnpackCommand.
func Run(ctx context.Context, in io.Reader, out io.Writer) error {
	// Anywhere else, it would destroy somebody's /work.
	self, _ := os.Executable()
	if name, _ := os.Hostname(); self != wire.Program || !strings.HasPrefix(name, wire.UnpackPrefix) {
		return errors.New("unpack runs only in the throwaway guest of an import")
	}
	var request wire.Unpacking
	decoder := json.NewDecoder(in)
	if err := decoder.Decode(&request); err != nil {
		return err
	}
	result, err := unpack(ctx, request, io.MultiReader(decoder.Buffered(), in))
	if err != nil {
		result.Failure, result.TooLarge = err.Error(), errors.Is(err, errTooLarge)
		result.NoRoom = strings.Contains(strings.ToLower(result.Failure), syscall.ENOSPC.Error())
	}
	return json.NewEncoder(out).Encode(result)
}

func unpack(ctx context.Context, request wire.Unpacking, layers io.Reader) (result wire.Unpacked, err error) {
	if err := os.MkdirAll(tree, 0o755); err != nil {
		return result, err
	}
	if err := applyLayers(tree, request, layers); err != nil {
		return result, err
	}
	inWork, _ := os.ReadDir(tree + "/work")
	result.HasWork = len(inWork) > 0
	if err := addKit(ctx, request.Defaults); err != nil {
		return result, fmt.Errorf("add Paddock's programs: %w", err)
	}
	if result.Init, err = fit(ctx, request); err != nil {
		return result, fmt.Errorf("prepare the image to boot: %w", err)
	}
	if err := unix.Unmount("/work", 0); err != nil {
		return result, fmt.Errorf("unmount /work: %w", err)
	}
	size, err := ext4.Pack(tree, disk, func(program string, args ...string) error {
		_, err := output(exec.CommandContext(ctx, program, args...))
		return err
	})
	if result.Size = int64(size); result.Size > request.DiskSize {
		err = syscall.ENOSPC
	}
	return result, err
}

func applyLayers(dir string, request wire.Unpacking, layers io.Reader) error {
	var total int64
	for i, length := range request.Layers {
		layer := io.LimitReader(layers, length)
		size, err := archive.ApplyUncompressedLayer(dir, layer, &archive.TarOptions{})
		// The host has measured the tar, but a sparse file in it can be any size.
		if total += size; total > request.MaxSize {
			err = fmt.Errorf("%w: its files take more than %s", errTooLarge, bytesize.Size(request.MaxSize))
		}
		if _, errRest := io.Copy(io.Discard, layer); cmp.Or(err, errRest) != nil {
			return fmt.Errorf("layer %d: %w", i+1, cmp.Or(err, errRest))
		}
	}
	return nil
}

// addKit replaces whatever the image has in the kit's place.
func addKit(ctx context.Context, defaults wire.Defaults) error {
	kit, place := filepath.Join(staging, wire.Kit), filepath.Join(tree, wire.Kit)
	own, _ := fs.Sub(scripts, "kit")
	text, err := json.Marshal(defaults)
	if err := cmp.Or(err, os.CopyFS(kit, own), copyPrograms(ctx, staging)); err != nil {
		return err
	}
	_, errCopy := output(exec.CommandContext(ctx, "sh", "-ec",
		`cd "$0"; cp -al /usr/lib/modules modules; chmod +x init console
		cp /etc/systemd/system/paddock.service units/system; cp -r /etc/systemd/system.conf.d units`, kit))
	return cmp.Or(errCopy, os.WriteFile(filepath.Join(staging, wire.KitFile), text, 0o644), os.RemoveAll(place), os.Rename(kit, place))
}

// fit runs inside the new root, where its links lead where they will in a guest. That
// also shows that the kit's programs work there.
func fit(ctx context.Context, request wire.Unpacking) (wire.Init, error) {
	var path string
	for _, pair := range request.Defaults.Env {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			path = value
		}
	}
	cmd := exec.CommandContext(ctx, wire.KitPath+"/bash", "-e", wire.Kit+"/fit", string(request.Init), request.Defaults.WorkingDir, path)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{"PATH=" + wire.KitPath}, &syscall.SysProcAttr{Chroot: tree}
	chosen, err := output(cmd)
	return wire.Init(chosen), err
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", errors.New(cmp.Or(strings.TrimSpace(stderr.String()), cmd.Args[0]+": "+err.Error()))
	}
	return strings.TrimSpace(string(out)), nil
}
