// Package stock keeps what lets a guest start at once: a snapshot for each kind
// of guest, and standbys that have been restored from those ahead of need.
//
// Both are spares: machines that are nobody's, and reach no network. Whoever works
// on a spare locks its folder, and labels it last. So one that is unlocked and has
// no label was cut short, and Tidy removes it. Nothing here holds anybody's work.
package stock

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/host/program"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/settings"
	"github.com/paddock/paddock/vm"
)

// Stock is that of one home.
type Stock struct {
	Home       paths.Home
	Program    string // the paddock binary
	Hypervisor *vm.Hypervisor
	Trace      func(step string) // Fill tells it of each step
}

// Kind is what guests must have in common to share a snapshot.
type Kind struct {
	Image  images.Digest `json:"image"`
	CPUs   int           `json:"cpus"`
	Memory bytesize.Size `json:"memory"`
	Disk   bytesize.Size `json:"disk"`
	Accel  vm.Accel      `json:"accel"`
}

// KindOf returns the kind that a guest had at its latest start.
func KindOf(s settings.Settings) Kind { return Kind{s.Image, s.CPUs, s.Memory, s.Disk, s.Accel} }

// Spec describes a machine of the kind, all but its /work and its network.
func (k Kind) Spec(home paths.Home) (vm.Spec, error) {
	image, err := images.Store(home.Images()).Locate(k.Image)
	spec := vm.Spec{
		Arch: image.Arch, Accel: k.Accel, CPUs: k.CPUs, Memory: int64(k.Memory), Disk: int64(k.Disk),
		Golden: image.Root(), Kernel: image.Kernel(), Initrd: image.Initrd(),
	}
	if image.Origin != nil {
		spec.Init = wire.KitInit
	}
	return spec, err
}

// Seed is what every guest of that architecture has on its seed disk.
func Seed(hostProgram, arch string) (vm.Seed, error) {
	binary, err := program.ForArch(hostProgram, arch)
	return vm.Seed{Programs: map[string]string{"paddock": binary}}, err
}

// A label says what a spare is, and what it was made with.
type label struct {
	Version  int           `json:"version"`
	Kind     Kind          `json:"kind"`
	Program  string        `json:"program"` // its size and time
	Versions vm.Versions   `json:"versions"`
	Resident bytesize.Size `json:"resident,omitempty"` // of a standby
}

const labelVersion = 1

// label returns what a spare that was made now would say.
func (s Stock) label(ctx context.Context, kind Kind) (label, error) {
	spec, err := kind.Spec(s.Home)
	if err != nil {
		return label{}, err
	}
	binary, err := program.ForArch(s.Program, spec.Arch)
	if err != nil {
		return label{}, err
	}
	info, err := os.Stat(binary)
	if err != nil {
		return label{}, err
	}
	versions, err := s.Hypervisor.Versions(ctx)
	return label{Version: labelVersion, Kind: kind, Program: fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano()), Versions: versions}, err
}

// outdatedBy says why a spare is not what would be made now.
func (l label) outdatedBy(now label) error {
	for _, part := range []struct {
		name string
		same bool
	}{
		{"the kind of guest", l.Kind == now.Kind},
		{"Paddock itself", l.Program == now.Program},
		{"QEMU", l.Versions.QEMU == now.Versions.QEMU},
		{"libvirt", l.Versions.Libvirt == now.Versions.Libvirt},
	} {
		if !part.same {
			return fmt.Errorf("%s has changed", part.name)
		}
	}
	return nil
}

// shortID leaves room for a prefix in the 15 characters of a link's name.
func shortID(of string) string { return fmt.Sprintf("%.5x", sha256.Sum256([]byte(of))) }
