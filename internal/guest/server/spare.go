package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/host/operator"
)

// waitForOwner is the life of a machine that is nobody's yet. It is saved as a
// snapshot, may be restored as a standby, and ends by becoming a guest.
func (m *machine) waitForOwner(ctx context.Context, s *server, id wire.Identity) {
	m.id = id
	logError("finish booting", m.settle(ctx))
	for id.Role != wire.Guest {
		next := make(chan wire.Identity, 1)
		logError("hold", m.hold(ctx, func(id wire.Identity) { next <- id }))
		logError("tell the host", os.WriteFile("/dev/console", []byte("\n"+id.Role.Done()+"\n"), 0))
		if id = <-next; id.Role == wire.Standby {
			if err := m.rehearse(ctx, s, id); err != nil {
				logError("rehearse", err)
				return // the host gives up on this standby
			}
		}
	}
	s.become(id)
}

// settle does before the memory is saved whatever would otherwise be done after
// every restore.
func (m *machine) settle(ctx context.Context) error {
	reportFreePages(ctx)
	if hasSystemd() {
		if err := awaitSystemd(ctx); err != nil {
			return err
		}
		logError("stop the journal", restJournal(ctx))
	}
	_, err := findCard()
	return errors.Join(err, dropBootLeftovers(m.root))
}

func awaitSystemd(ctx context.Context) error {
	// One before version 240 cannot wait, and has to be asked again and again.
	for args := []string{"is-system-running", "--wait"}; ; args = args[:1] {
		// The status is not zero when a unit has failed, but the boot is over.
		output, err := exec.CommandContext(ctx, "/bin/systemctl", args...).Output()
		switch state := strings.TrimSpace(string(output)); {
		case state == "running" || state == "degraded":
			return nil
		case state != "initializing" && state != "starting" && len(args) == 1:
			return fmt.Errorf("systemd is %q: %w", state, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// rehearse goes through a start, with keys that never leave this machine and a
// scratch disk as /work. The real start then finds all that it needs paged in and,
// under emulation, translated.
func (m *machine) rehearse(ctx context.Context, s *server, id wire.Identity) error {
	const keys = runDir + "/rehearsal"
	defer os.RemoveAll(keys)
	if err := reseed(m.random, id.Entropy); err != nil {
		return err
	}
	id.MachineID = fmt.Sprintf("%.16x", rand.Text())
	if err := errors.Join(client.EnsureKeys(keys, operator.User{}), id.ReadKeys(keys)); err != nil {
		return err
	}
	s.become(id)
	defer s.config.Store(nil)
	conn, err := client.Dial(ctx, netip.AddrPortFrom(id.Address.Addr(), wire.Port), keys)
	if err != nil {
		return err
	}
	defer conn.Close()
	awake, err := conn.Wake(ctx, client.WakeOptions{})
	if err != nil || awake.Degraded != "" {
		return errors.Join(err, errors.New(awake.Degraded))
	}
	if _, err := conn.Run(ctx, client.Command{Args: []string{"true"}}); err != nil {
		return err
	}
	if err := rehearseJob(ctx, conn); err != nil {
		return err
	}
	_, err = conn.ReleaseWork(ctx)
	m.closeDetached()
	m.launcher.env.Store(nil)
	return errors.Join(err, os.Remove(markFile))
}

func rehearseJob(ctx context.Context, conn *client.Conn) error {
	const id = "rehearsal"
	_, err := conn.StartJob(ctx, wire.Job{ID: id, Args: wire.Pack([]string{"true"})})
	if err == nil {
		_, err = conn.CollectJob(ctx, id, 0, time.Minute)
	}
	return errors.Join(err, conn.ForgetJob(ctx, id))
}
