package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/guest/wire"
)

// markFile says that the host has woken this root before, and holds the
// variables it gave.
const markFile = stateDir + "/awake"

// machine is the guest itself.
type machine struct {
	seed     *wire.IdentityReader
	root     volume
	work     volume
	random   *os.File
	launcher *launcher

	looking sync.Mutex // at the seed disk
	held    atomic.Pointer[holding]

	mu       sync.Mutex // one change to the mounts at a time
	id       wire.Identity
	brokers  formerBrokers
	detached *os.File // holds the filesystem of /work open; see detachReadOnly
	degraded atomic.Pointer[string]
	writeErr atomic.Pointer[error] // see syncWork
}

// newMachine opens everything that it will need now, since the agent may delete it later.
func newMachine() (*machine, error) {
	root, errRoot := findVolume(rootDevice, "/")
	work, errWork := findVolume(workDevice, workDir)
	random, errRandom := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
	score, errScore := os.OpenFile("/proc/self/oom_score_adj", os.O_WRONLY, 0)
	seed, errSeed := os.OpenFile(seedDevice, os.O_RDONLY|unix.O_DIRECT, 0) // the host changes it under the cache
	if err := errors.Join(errSeed, errRoot, errWork, errRandom, errScore, os.MkdirAll(runDir, 0o755)); err != nil {
		return nil, err
	}
	groups, err := reserveResources()
	logError("reserve resources", err)
	return &machine{seed: wire.NewIdentityReader(seed), root: root, work: work, random: random, launcher: &launcher{
		etc:     "/etc",
		image:   readImage(),
		work:    func() (string, bool) { return workDir, work.mounted() },
		cgroups: groups,
		oom:     &oomShield{score: score},
	}}, nil
}

// prepare does what is the same for every guest.
func (m *machine) prepare() {
	m.thaw()
	freezePrograms(false)
	logError("allow huge pages", allowHugePages())
	logError("grow the root filesystem", m.root.grow())
	if !m.work.mounted() {
		logError("seal the bare "+workDir, makeImmutable(workDir))
	}
	logError("make "+stateDir, os.MkdirAll(stateDir, 0o755))
}

// resume picks up after the guest's own reboot or this server's death, neither
// of which the host hears of. It reports whether the guest is awake.
func (m *machine) resume() bool {
	packed, err := os.ReadFile(markFile)
	if err == nil {
		m.launcher.env.Store(new(wire.Unpack(string(packed))))
		m.setUpWork(context.Background())
	}
	return err == nil
}

func (m *machine) wake(ctx context.Context, request wire.Waking) (wire.Awake, error) {
	now := time.Unix(0, int64(request.UnixNano))
	if err := reseed(m.random, request.Entropy); err != nil {
		return wire.Awake{}, fmt.Errorf("reseed the random generator: %w", err)
	}
	if err := m.setClock(now); err != nil {
		return wire.Awake{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.setEnv(wire.Unpack(request.Env))
	m.letGo()
	return wire.Awake{Degraded: m.setUpWork(ctx)}, nil
}

// setUpWork mounts /work and sets up what depends on it. It returns what failed.
func (m *machine) setUpWork(ctx context.Context) (degraded string) {
	m.closeDetached()
	m.work.await(ctx, m.id.WorkSize)
	err := mountWork(m.work)
	if err == nil {
		logError("grow "+workDir, m.work.grow())
		logError("configure git", shareRepositories(m.launcher.etc))
		err = errors.Join(makeTransferDirs(m.launcher.worker()), persist(ctx, m.id.Persist))
	}
	if err == nil {
		m.onStart()
	} else {
		degraded = err.Error()
	}
	m.degraded.Store(&degraded)
	return degraded
}

func (m *machine) setClock(now time.Time) error {
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(now.UnixNano()))); err != nil {
		return fmt.Errorf("set the clock: %w", err)
	}
	return nil
}

func (m *machine) setEnv(env []string) {
	before := m.launcher.env.Swap(&env)
	if packed := wire.Pack(env); before == nil || wire.Pack(*before) != packed {
		logError("mark the root as woken", writeMark([]byte(packed)))
		logError("configure Codex", configureCodex(m.launcher.etc, env))
	}
}

func (m *machine) describe(network string) {
	logError("update the README", describeNetwork(m.launcher.etc, network))
}

// writeMark does not wait for the disk, which would slow a revert.
func writeMark(contents []byte) error {
	f, err := os.OpenFile(markFile, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	time.AfterFunc(time.Second, func() { logError("flush the mark", errors.Join(f.Sync(), f.Close())) })
	_, err = f.Write(contents)
	return err
}

// powerOff ends the sessions itself. Left to systemd they would keep /work
// busy, and one that ignores SIGTERM would hold the shutdown up for 90 seconds.
func (m *machine) powerOff(context.Context) (proceed func(), err error) {
	m.thaw()
	m.letGo()    // or no service could save its state
	m.syncWork() // ahead of the root, in case the host has room for only one
	unix.Sync()
	m.launcher.cgroups.endAll()
	m.syncWork()
	unix.Sync()
	const startPoweroffTarget = 34 + 4 // SIGRTMIN+4; see systemd(1)
	return func() { logError("power off", unix.Kill(1, startPoweroffTarget)) }, m.lostWrites()
}
