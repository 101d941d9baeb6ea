package main

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"time"

	x "libvirt.org/go/libvirtxml"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/host/operator"
)

const (
	stockAddress = "172.30.0.2"
	stockGateway = "172.30.0.1"
	stockMAC     = "52:54:00:30:00:02"
)

//go:embed stock.sh
var stockScript string

// stockFile names a file of the stock image, which is cached by its script.
func stockFile(name string) string {
	sum := sha256.Sum256([]byte(stockScript + stockAddress))
	return filepath.Join(string(lab.Cache), fmt.Sprintf("stock-%x", sum[:6]), name)
}

func buildStock() error {
	if err := operator.NeedRoot("start the lab"); err != nil {
		return err
	}
	if _, err := os.Stat(stockFile("")); err == nil {
		return nil
	}
	log.Println("Building the stock image, once...")
	if err := os.MkdirAll(string(lab.Cache), 0o755); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(string(lab.Cache), "building-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	// The mounts that mmdebstrap makes end with its namespace, however it ends.
	cmd := exec.Command("unshare", "--mount", "sh", "-c", stockScript, "stock.sh", runtime.GOARCH, stockAddress, stockGateway)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the stock image: %w\n%s", err, out)
	}
	if err := os.Rename(dir, stockFile("")); !errors.Is(err, fs.ErrExist) { // another run was quicker
		return err
	}
	return nil
}

// stock is the guest that Paddock's is measured against.
type stock struct{ dir string }

// define gives it the accelerator, processors and memory of model.
func (s stock) define(model x.Domain) error {
	board := *model.OS.Type
	if board.Arch == "x86_64" {
		board.Machine = "pc" // libvirt's default, which has fewer devices to probe and restore than q35
	}
	disk, file := filepath.Join(s.dir, "stock.qcow2"), filepath.Join(s.dir, "stock.xml")
	domain := x.Domain{
		Name: "stock", Type: model.Type, Memory: model.Memory, VCPU: model.VCPU, CPU: model.CPU, Features: model.Features,
		OS: &x.DomainOS{
			Type: &board, Kernel: stockFile("kernel"), Initrd: stockFile("initrd"),
			Cmdline: "root=/dev/vda rw quiet " + regexp.MustCompile(`console=\S+`).FindString(model.OS.Cmdline),
		},
		Devices: &x.DomainDeviceList{
			Disks: []x.DomainDisk{{
				Driver: &x.DomainDiskDriver{Name: "qemu", Type: "qcow2"},
				Source: &x.DomainDiskSource{File: &x.DomainDiskSourceFile{File: disk}},
				Target: &x.DomainDiskTarget{Dev: "vda", Bus: "virtio"},
			}},
			Interfaces: []x.DomainInterface{{
				Source: &x.DomainInterfaceSource{Ethernet: &x.DomainInterfaceSourceEthernet{}},
				Target: &x.DomainInterfaceTarget{Dev: "stock0", Managed: "no"},
				MAC:    &x.DomainInterfaceMAC{Address: stockMAC},
				Model:  &x.DomainInterfaceModel{Type: "virtio"},
				ROM:    &x.DomainROM{Enabled: "no"},
			}},
			Serials: []x.DomainSerial{{
				Source: &x.DomainChardevSource{Pty: &x.DomainChardevSourcePty{}},
				Log:    &x.DomainChardevLog{File: filepath.Join(s.dir, "console.log")},
			}},
			Controllers: []x.DomainController{{Type: "usb", Model: "none"}},
			MemBalloon:  &x.DomainMemBalloon{Model: "none"},
		},
	}
	text, err := domain.Marshal()
	if err != nil {
		return err
	}
	config := fmt.Sprintf("Host stock\nHostName %s\nUser root\nIdentityFile %s\nUserKnownHostsFile %s\nBatchMode yes\n",
		stockAddress, stockFile("key"), stockFile("known_hosts"))
	if err := errors.Join(os.WriteFile(file, []byte(text), 0o644), os.WriteFile(s.sshConfig(), []byte(config), 0o644)); err != nil {
		return err
	}
	return steps(
		command("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", stockFile("root.raw"), disk),
		// A fixed neighbour entry spares the first login ARP's one-second retries.
		shell(`ip tuntap add stock0 mode tap vnet_hdr; ip address add %s/24 dev stock0; ip link set stock0 up
			ip neighbour add %s lladdr %s dev stock0 nud permanent`, stockGateway, stockAddress, stockMAC),
		command("virsh", "define", file),
	)()
}

func (s stock) sshConfig() string { return filepath.Join(s.dir, "ssh_config") }

func (s stock) ssh(args ...string) step {
	return command("ssh", append([]string{"-F", s.sshConfig(), "stock"}, args...)...)
}

// run returns the command line that runs a program in the guest.
func (s stock) run(args ...string) []string {
	return append([]string{"ssh", "-F", s.sshConfig(), "stock"}, args...)
}

// boot goes from power off to the first `ssh true` that succeeds.
func (s stock) boot() step {
	// Fresh attempts, because the kernel's own retries back off for seconds.
	listens := func() error {
		conn, err := net.DialTimeout("tcp", stockAddress+":22", 100*time.Millisecond)
		if err == nil {
			conn.Close()
		}
		return err
	}
	return steps(command("virsh", "start", "stock"), await("stock to boot", steps(listens, s.ssh("true"))))
}

func (s stock) is(state string) step { return shell(`test "$(virsh domstate stock)" = %q`, state) }

// up starts the guest unless it runs, and lets it finish booting.
func (s stock) up() error {
	if s.is("running")() == nil {
		return nil
	}
	return steps(s.boot(), s.ssh("systemctl is-system-running --wait || true"))()
}

func (s stock) powerOff() error {
	_ = s.ssh("systemctl poweroff")() // it may cut its own connection
	return await("stock to power off", steps(command("sleep", "0.5"), s.is("shut off")))()
}
