package vm

import (
	"fmt"
	"net"
	"strings"

	x "libvirt.org/go/libvirtxml"
)

// Spec describes a machine.
type Spec struct {
	Arch   string // "amd64" or "arm64"
	Accel  Accel
	CPUs   int
	Memory int64 // bytes
	Disk   int64 // bytes in the root disk

	// The golden image: a raw root filesystem, and the kernel that boots it.
	Golden, Kernel, Initrd string
	Init                   string // the first program, unless it is /sbin/init

	Work WorkDisk
	Tap  string // must exist when the machine starts
	MAC  net.HardwareAddr

	// Anonymous keeps the machine's name from its kernel, for memory that others will share.
	Anonymous bool
}

// board is what differs between architectures.
type board struct {
	arch, machine, console string
	qemuPackage            string
	features               x.DomainFeatureList
	emulatedCPU            string
	emulatedExtras         []string
}

func boardFor(arch string) (board, error) {
	switch arch {
	case "amd64":
		return board{
			// Not "pc": its ACPI bytecode works out the routes of all interrupts anew for
			// each device, which was most of the time to plug a disk in.
			arch: "x86_64", machine: "q35", console: "ttyS0", qemuPackage: "qemu-system-x86",
			features: x.DomainFeatureList{ACPI: &x.DomainFeature{}, APIC: &x.DomainFeatureAPIC{}},
			// x86-64-v2, which prebuilt programs assume, plus AES, entropy at
			// boot, and nested paging for a guest's own virtual machines. The
			// vector units of "max" slow emulation down, and so does pclmuldq:
			// it makes programs choose AES-GCM, at half the speed of ChaCha20.
			emulatedCPU:    "qemu64",
			emulatedExtras: []string{"ssse3", "sse4.1", "sse4.2", "popcnt", "aes", "rdrand", "npt"},
		}, nil
	case "arm64":
		return board{
			arch: "aarch64", machine: "virt", console: "ttyAMA0", qemuPackage: "qemu-system-arm",
			emulatedCPU: "cortex-a72",
		}, nil
	}
	return board{}, fmt.Errorf("architecture %q is neither amd64 nor arm64", arch)
}

// definition returns the domain's XML. It has three disks, a network card, a
// serial port and a balloon: nothing is shared with the host, and the devices that libvirt
// would add unasked are turned off.
func (m *Machine) definition(spec Spec, qemu User) (string, error) {
	board, err := boardFor(spec.Arch)
	if err != nil {
		return "", err
	}
	if spec.Arch == "arm64" && spec.Accel == TCG {
		board.features.GIC = &x.DomainFeatureGIC{Version: "3"} // version 2 stops at 8 CPUs
	}

	domain := x.Domain{
		Type:   spec.Accel.domainType(),
		Name:   m.own.Name,
		UUID:   fmt.Sprintf("%x", m.own.UUID),
		Memory: &x.DomainMemory{Value: uint(spec.Memory >> 10), Unit: "KiB"},
		// Pages that the host had merged would let one guest time what another holds.
		MemoryBacking: &x.DomainMemoryBacking{MemoryNosharepages: &x.DomainMemoryNosharepages{}},
		VCPU:          &x.DomainVCPU{Value: uint(spec.CPUs)},
		CPU:           board.cpu(spec.Accel),
		OS: &x.DomainOS{
			Type:    &x.DomainOSType{Type: "hvm", Arch: board.arch, Machine: board.machine},
			Kernel:  spec.Kernel,
			Initrd:  spec.Initrd,
			Cmdline: board.commandLine(m.name, spec),
		},
		Features:   &board.features,
		Clock:      &x.DomainClock{Offset: "utc"},
		OnPoweroff: "destroy",
		OnReboot:   "restart",
		OnCrash:    "destroy",
		Devices: &x.DomainDeviceList{
			Disks: m.disks(spec),
			Interfaces: []x.DomainInterface{{
				Source:  &x.DomainInterfaceSource{Ethernet: &x.DomainInterfaceSourceEthernet{}},
				Target:  &x.DomainInterfaceTarget{Dev: spec.Tap, Managed: "no"},
				MAC:     &x.DomainInterfaceMAC{Address: spec.MAC.String()},
				Model:   &x.DomainInterfaceModel{Type: "virtio"},
				ROM:     &x.DomainROM{Enabled: "no"},
				Address: pciAddress(0, 2),
			}},
			// virtlogd writes the log, and rotates it under a size cap.
			Serials: []x.DomainSerial{{
				Source: &x.DomainChardevSource{Pty: &x.DomainChardevSourcePty{}},
				Log:    &x.DomainChardevLog{File: m.files.ConsoleLog(), Append: "on"},
			}},
			Controllers: []x.DomainController{
				{Type: "usb", Model: "none"}, {Type: "pci", Index: new(uint), Model: "pcie-root"}, rootPort(1), rootPort(2), rootPort(3),
			},
			// It is never inflated. Through it the guest reports the pages that it has freed.
			MemBalloon: &x.DomainMemBalloon{Model: "virtio", FreePageReporting: "on", Address: pciAddress(0, 6)},
		},
		SecLabel: qemu.labels(),
	}
	return domain.Marshal()
}

// labels forbids libvirt to relabel, or it would hand the golden image to QEMU's
// user. This concerns file owners only; AppArmor and SELinux apply as ever.
func (u User) labels() []x.DomainSecLabel {
	return []x.DomainSecLabel{{Type: "static", Model: "dac", Relabel: "no", Label: fmt.Sprintf("+%d:+%d", u.UID, u.GID)}}
}

func (m *Machine) disks(spec Spec) []x.DomainDisk {
	root := disk("vda", 1, "qcow2", m.files.Root())
	root.BackingStore = &x.DomainDiskBackingStore{
		Format:       &x.DomainDiskFormat{Type: "raw"},
		Source:       fileSource(spec.Golden),
		BackingStore: &x.DomainDiskBackingStore{},
	}
	seed := disk("vdc", 3, "raw", m.files.Seed())
	seed.ReadOnly, seed.Driver.Discard = &x.DomainDiskReadOnly{}, ""
	return []x.DomainDisk{root, spec.Work.device(), seed}
}

const workTarget = "vdb"

func (w WorkDisk) device() x.DomainDisk { return disk(workTarget, 2, "raw", string(w)) }

func (b board) cpu(accel Accel) *x.DomainCPU {
	if accel == KVM {
		return &x.DomainCPU{Mode: "host-passthrough"}
	}
	cpu := &x.DomainCPU{Mode: "custom", Check: "none", Model: &x.DomainCPUModel{Value: b.emulatedCPU}}
	for _, name := range b.emulatedExtras {
		cpu.Features = append(cpu.Features, x.DomainCPUFeature{Policy: "require", Name: name})
	}
	return cpu
}

func (b board) commandLine(hostname string, spec Spec) string {
	words := []string{
		"root=/dev/vda", "rw", "console=" + b.console, "quiet", "net.ifnames=0",
		"panic=5",                      // reboot, rather than hang for ever
		"no_timer_check",               // its busy-wait fails on a loaded host
		"percpu_alloc=page",            // the other way to allot each processor's data costs 4 MiB more
		"transparent_hugepage=madvise", // until the guest's server has opted out of them
		// Self-tests, and systemd's BPF security module, slow the boot.
		"cryptomgr.notests", "initcall_blacklist=jent_mod_init", "lsm=landlock,lockdown,yama,apparmor",
	}
	if spec.Init != "" {
		words = append(words, "init="+spec.Init)
	}
	if !spec.Anonymous {
		words = append(words, "systemd.hostname="+hostname)
	}
	if spec.Accel == TCG {
		// Mitigations and address randomization protect the guest only from its own
		// users, who have root. QEMU can reuse its translation of a program only if that
		// loads at the same address.
		words = append(words, "mitigations=off", "norandmaps")
	}
	return strings.Join(words, " ")
}

// disk states its format, so that libvirt never probes what a guest wrote. Its
// port fixes the order in which the guest names it.
func disk(target string, port uint, format, file string) x.DomainDisk {
	return x.DomainDisk{
		Device:  "disk",
		Driver:  &x.DomainDiskDriver{Name: "qemu", Type: format, Discard: "unmap"},
		Source:  fileSource(file),
		Target:  &x.DomainDiskTarget{Dev: target, Bus: "virtio"},
		Address: pciAddress(port, 0),
	}
}

func fileSource(file string) *x.DomainDiskSource {
	return &x.DomainDiskSource{File: &x.DomainDiskSourceFile{File: file}}
}

// rootPort is a socket for one disk, which can be plugged in while the machine runs.
func rootPort(index uint) x.DomainController {
	return x.DomainController{Type: "pci", Index: &index, Model: "pcie-root-port", Address: pciAddress(0, 2+index)}
}

func pciAddress(bus, slot uint) *x.DomainAddress {
	zero := new(uint)
	return &x.DomainAddress{PCI: &x.DomainAddressPCI{Domain: zero, Bus: &bus, Slot: &slot, Function: zero}}
}
