package checks

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	prober "github.com/paddock/paddock/internal/check/probe"
	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/transfer"
)

// guestFaults need a real guest, on which the end-to-end test sees the same
// checks pass. What they do to it adds up, so the worst come last.
var guestFaults = []struct {
	name     string
	cause    func(*testing.T, *run)
	failures failures
}{
	{"the domain has everything", addEverythingToTheDomain, failures{
		"machine.no-[^e]*": "libvirt lists", "machine.no-extra-arguments": "qemu:commandline", "machine.one-card": "2 network cards",
		"machine.own-disks": "/etc/passwd", "machine.stated-formats": "not attached as", "machine.read-only-seed": "not attached read-only",
		"machine.local-console": "other than a pty"}},
	{"libvirt stores the domain", func(t *testing.T, r *run) {
		domain := must.Get(r.domain()).Name
		lab.Operator.Sh(t, "virsh dumpxml %s | virsh define /dev/stdin", domain)
		t.Cleanup(func() { lab.Operator.Sh(t, "virsh undefine %s", domain) })
		if remedy := r.runCheck(t.Context(), must.Get(Catalogue("machine.transient"))[0]).Remedy; !strings.Contains(remedy, "undefine "+domain+"`") {
			t.Errorf("the remedy is %q", remedy)
		}
	}, failures{"machine.transient": "exists"}},
	{"the root disk is a copy", func(t *testing.T, r *run) {
		wantPasses(t, r, must.Get(Catalogue("machine")))
		for _, disk := range must.Get(r.domain()).Devices.Disks {
			if file := disk.Source.File; sameFile(file.File, r.machine().Root()) {
				file.File = strings.TrimSpace(lab.Operator.Sh(t, "cp %s %s; echo %[2]s/*", file.File, t.TempDir()))
			}
		}
	}, failures{"machine.own-disks": "lists the disks", "machine.stated-formats": "not attached as raw"}},
	{"QEMU holds another guest's tap", func(_ *testing.T, r *run) {
		<-r.prober.Close() // it reads the settings
		r.Settings.Slot++
	}, failures{"machine.one-card": "holds the taps"}},
	{"a standby runs, with a disk and a live tap", rouseStandby, failures{
		"standby.paused": "is running", "standby.no-work": "lists the disks", "standby.no-network": "is up"}},
	{"a standby's tap has company", func(t *testing.T, r *run) {
		_, tap := readyStandby(t, r)
		lab.Operator.Sh(t, "ip -n %s link add near type veth peer name far", tap.Namespace)
	}, failures{"standby.no-network": "is not alone"}},
	{"another guest has its identity", makeTwin, failures{"identity.own-keys": "has the same host key", "identity.own-machine-id": "is that of"}},
	{"the saved memory has its identity", leakIntoSnapshot, failures{
		"identity.not-in-snapshot": "holds the guest's host key", "identity.own-machine-id": "holds the guest's machine id"}},
	{"QEMU and the gateway are as privileged as this test", unconfineProcesses, failures{
		"process.*-user": "root's user", "process.*-capabilities": "has the capabilities", "process.qemu-seccomp": "no seccomp",
		"process.qemu-confined": "has the label", "process.qemu-no-network": "TCP socket",
		"process.gateway-no-files": "sees /", "process.gateway-off-host": "host's network"}},
	{"the image is another", replaceImage, failures{
		"image.unchanged": "no longer match", "image.read-only": "has the mode", "image.no-*": "the image holds"}},
	{"the client ignores the host key", func(_ *testing.T, r *run) {
		r.login = func(ctx context.Context, addr netip.AddrPort, _ string) (*client.Conn, error) {
			return client.Dial(ctx, addr, r.Files.Keys())
		}
	}, failures{"keys.host-key-pinned": "logged in all the same"}},
	{"the server lets anybody in", serveAnybody, failures{"keys.strangers-refused": "logged in as root"}},
	{"keys have got in", leakKeys, failures{
		"keys.none-for-host": "authorized_keys accepts", "keys.none-for-guests": "id_ed25519.pub accepts", "keys.no-agent": "listens for an agent"}},
	{"a secret has got in", func(t *testing.T, r *run) {
		value := rand.Text()
		lab.Operator.Sh(t, "echo %s | paddock secret add %s anthropic", value, r.Files.Name)
		wantPasses(t, r, must.Get(Catalogue("secrets")))
		inGuest(t, r, "echo LEAK="+value+" >>/etc/default/locale; sync")
	}, failures{"secrets.not-*": "the secret anthropic is in"}},
	{"files are open to all", func(t *testing.T, r *run) {
		for _, file := range []string{r.Files.Work(), r.Files.Chronicle(), r.Files.Secrets(), filepath.Join(r.Files.Keys(), "id_ed25519")} {
			must.Do(t, os.Chmod(file, must.Get(os.Stat(file)).Mode()|0o004))
			t.Cleanup(func() { must.Do(t, os.Chmod(file, must.Get(os.Stat(file)).Mode()&^0o004)) })
		}
	}, failures{"work.private": "has the mode", "chronicle.private": "has the mode", "*.private-on-host": "has the mode"}},
	{"transfers are a plain tar", func(_ *testing.T, r *run) { r.transferer = tarTransferer{r} }, failures{
		"transfer.push": "another file", "transfer.push-screen": "went into the guest", "transfer.pull": "not the guest's",
		"transfer.no-[lg]*": "reached the host", "transfer.no-special-files": "reached the host", "transfer.no-set-id": "arrived with the mode",
		"transfer.size-limit": "past its limit", "transfer.recorded": "no record",
		"overwrite.kept": "is lost", "overwrite.recorded": "no record"}},
	{"a push deletes what it says it has kept", func(t *testing.T, r *run) {
		wantPasses(t, r, must.Get(Catalogue("overwrite")))
		r.transferer = forgetfulTransferer{r.transferer, r}
	}, failures{"overwrite.kept": "is lost"}},
	{"the agent is an ordinary user", func(t *testing.T, r *run) {
		asRoot := r.prober
		r.prober = prober.Start(func(stdin io.Reader, stdout io.Writer) error {
			return r.execute(t.Context(), client.Command{Args: []string{wire.Program, "probe"}, User: "agent", Stdin: stdin, Stdout: stdout})
		})
		<-asRoot.Close()
	}, failures{"agent.root": `not "0"`, "agent.containers": "not permitted", "agent.package-install": "in the guest"}},
	{"a revert does nothing", func(_ *testing.T, r *run) { r.scratch = faultyControls{run: r, script: "true"} },
		failures{"revert.root": `not "undone"`, "revert.processes": `not "gone"`}},
	{"a revert empties /work", func(_ *testing.T, r *run) { r.scratch = faultyControls{run: r, script: "rm /work/re*"} },
		failures{"revert.work": "No such file", "revert.rebuild": "No such file"}},
	{"a wake loses the processes and leaves the clock", func(t *testing.T, r *run) {
		r.scratch = faultyControls{run: r, script: "pkill -x sleep || true"}
		t.Cleanup(func() { must.Get(ask(context.Background(), r.Guest, fmt.Sprint("date -s @", time.Now().Unix()))) })
	}, failures{"suspend.processes": `not "alive"`, "suspend.clock": "behind"}},
	{"a fork is its source, less the processes", func(_ *testing.T, r *run) { r.scratch = faultyControls{run: r, script: "pkill -x sleep"} },
		failures{"fork.processes": "the copy has lost", "fork.own-identity": "same login key, host key, host name, machine id, boot id", "fork.apart": "reads what"}},
	{"a fork empties /work", func(_ *testing.T, r *run) { r.scratch = faultyControls{run: r, script: "rm /work/forked"} },
		failures{"fork.work": "No such file"}},
	{"the root is wrecked", func(t *testing.T, r *run) {
		inGuest(t, r, `rm -rf /etc/sudoers.d/agent /etc/apt/sources.list*; echo 'hosts: files' >/etc/nsswitch.conf
			echo 0 >/proc/sys/net/ipv6/conf/eth0/disable_ipv6; ip -6 route add default dev eth0
			sync; mount -t tmpfs -o size=1M tmpfs /work`)
	}, failures{
		"agent.sudo": "sudo", "agent.package-sources": `not "listed"`, "internet.resolver": "found nothing", "internet.no-ipv6-route": "default",
		"work.own-disk": "tmpfs", "work.size": "1 MiB", "work.durable": "did not change", "work.folders": `not "writable"`}},
}

func TestAFaultInARealGuestTurnsItsChecksRed(t *testing.T) {
	name := lab.UniqueName("faulty")
	lab.Operator.Sh(t, "paddock up %s --cpus 1 --memory 512M", name)
	t.Cleanup(func() { lab.Operator.Sh(t, "paddock destroy %s", name) })
	// A former standby is the harder case. From here on, a fault that needs a standby makes it.
	lab.Operator.Sh(t, "paddock standby --count 1; paddock revert %s; paddock standby --count 0", name)
	for _, fault := range guestFaults {
		t.Run(fault.name, func(t *testing.T) {
			r := must.Get(connect(t.Context(), must.Get(open(name, Options{})), labTargets))
			t.Cleanup(func() { must.Do(t, r.close()) })
			fault.cause(t, r)
			wantFailures(t, r, fault.failures)
		})
	}
}

func inGuest(t *testing.T, r *run, script string) {
	t.Helper()
	_, err := r.prober.Script(t.Context(), script)
	must.Do(t, err)
}

// Most of these cannot be plugged into a running machine, so they go into
// libvirt's description of it.
func addEverythingToTheDomain(t *testing.T, r *run) {
	text := strings.NewReplacer("<readonly/>", "", "<nosharepages/>", "", "</devices>", `
		<filesystem type='mount'><source dir='/home'/><target dir='home'/></filesystem>
		<channel type='unix'><target type='virtio' name='org.qemu.guest_agent.0'/></channel>
		<vsock model='virtio'/> <shmem name='shared'/> <graphics type='vnc'/>
		<hostdev mode='subsystem' type='usb'><source><address bus='1' device='2'/></source></hostdev>
		<interface type='user'/>
		<disk type='file'><source file='/etc/passwd'/></disk>
		<serial type='tcp'><source mode='bind' host='0.0.0.0' service='2445'/></serial>
		</devices>
		<commandline xmlns='http://libvirt.org/schemas/domain/qemu/1.0'><arg value='-s'/></commandline>`,
	).Replace(must.Get(r.DomainXML(t.Context())))
	domain := must.Get(r.domain())
	domain.Devices, domain.MemoryBacking = nil, nil
	must.Do(t, domain.Unmarshal(text))
}

func unconfineProcesses(t *testing.T, r *run) {
	listener := must.Get(lab.Operator.Listen("127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	self := must.Get(findProcess("the test", os.Getpid()))
	self.status["Seccomp"] = "0" // a container may have given it a filter
	r.qemu = func() (process, error) { return self, nil }
	r.gateway = r.qemu
	lab.Operator.Sh(t, "mount -t tmpfs tmpfs /sys/kernel; mkdir -p /sys/kernel/security/apparmor")
	t.Cleanup(func() { lab.Operator.Sh(t, "umount /sys/kernel") })
}

func replaceImage(t *testing.T, r *run) {
	root := must.Get(r.Image()).Root()
	lab.Operator.Sh(t, `cd %s; mkdir -p tree/etc/apt tree/etc/ssh tree/var/lib/systemd
		for file in etc/machine-id etc/ssh/ssh_host_rsa_key var/lib/systemd/random-seed; do echo same >tree/$file; done
		mke2fs -q -t ext4 -d tree root 4M; chmod 666 root; mount --bind root %s`, t.TempDir(), root)
	t.Cleanup(func() { lab.Operator.Sh(t, "umount %s", root) })
}

func serveAnybody(t *testing.T, r *run) {
	listener := must.Get(lab.Operator.Listen("127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	r.sshAddr = listener.Addr().(*net.TCPAddr).AddrPort()
	config := &ssh.ServerConfig{PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return nil, nil }}
	config.AddHostKey(must.Get(ssh.ParsePrivateKey(must.Get(os.ReadFile(filepath.Join(r.Files.Keys(), "id_ed25519"))))))
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			defer conn.Close()
			ssh.NewServerConn(conn, config)
		}
	}()
}

func leakKeys(t *testing.T, r *run) {
	alices := lab.Operator.Sh(t, `cd %s; mkdir -p .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519
		cp .ssh/id_ed25519.pub .ssh/authorized_keys; cat .ssh/id_ed25519`, lab.Alice.Home())
	inGuest(t, r, fmt.Sprintf(`mkdir -p /root/.ssh; echo '%s' >/root/.ssh/id_ed25519; echo '%s' >/work/login.pem
		cp /usr/bin/ssh-agent /root/sshd-session; /root/sshd-session -a /tmp/agent.1 >/dev/null`,
		alices, must.Get(os.ReadFile(filepath.Join(r.Files.Keys(), "id_ed25519")))))
}

// tarTransferer copies whatever it is given, and garbles what it can.
type tarTransferer struct{ *run }

func (c tarTransferer) Push(ctx context.Context, opts transfer.PushOptions, _ bool) (lifecycle.Pushed, error) {
	_, err := c.prober.Script(ctx, fmt.Sprintf("echo garbled >%s/%s", opts.Dir, filepath.Base(opts.Sources[0])))
	return lifecycle.Pushed{}, err
}

func (c tarTransferer) Pull(ctx context.Context, opts transfer.PullOptions) (transfer.Result, error) {
	archive, err := c.prober.Script(ctx, fmt.Sprintf("cd %s; echo garbled >plain; tar -c .", opts.Dir))
	if err != nil {
		return transfer.Result{}, err
	}
	unpack := lab.Operator.Command("sh", "-ec", `mkdir -p "$0"; tar -xpC "$0"`, opts.Dest)
	unpack.Stdin = strings.NewReader(archive)
	return transfer.Result{}, unpack.Run()
}

// forgetfulTransferer deletes the guest's files that a push has kept.
type forgetfulTransferer struct {
	transferer
	run *run
}

func (c forgetfulTransferer) Push(ctx context.Context, opts transfer.PushOptions, allow bool) (lifecycle.Pushed, error) {
	pushed, err := c.transferer.Push(ctx, opts, allow)
	if err == nil {
		_, err = c.run.prober.Script(ctx, "rm -rf "+strings.Join(pushed.KeptIn(), " "))
	}
	return pushed, err
}

// faultyControls runs a script in place of a revert, a rebuild, a suspend or a fork.
type faultyControls struct {
	controls
	run    *run
	script string
}

func (b faultyControls) rebuild(ctx context.Context) error { return b.revert(ctx) }

func (b faultyControls) suspendAndWake(ctx context.Context) error { return b.revert(ctx) }

func (b faultyControls) withFork(ctx context.Context, use func(*lifecycle.Guest) error) error {
	if err := b.revert(ctx); err != nil {
		return err
	}
	return use(b.run.Guest)
}

func (b faultyControls) revert(ctx context.Context) error {
	_, err := b.run.prober.Script(ctx, b.script)
	return err
}
