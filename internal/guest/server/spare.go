package server

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/paddock/paddock/internal/guest/wire"
)

// waitForOwner is the life of a machine that is nobody's yet. It is saved as a
// snapshot, may be restored as a standby and rehearsed with, and ends by becoming a guest.
func (m *machine) waitForOwner(ctx context.Context, s *server, id wire.Identity) {
	m.id = id
	logError("finish booting", m.settle(ctx))
	for id.Role != wire.Guest {
		next := make(chan wire.Identity, 1)
		logError("hold", m.hold(ctx, func(id wire.Identity) { next <- id }))
		logError("tell the host", os.WriteFile("/dev/console", []byte("\n"+id.Role.Done()+"\n"), 0))
		if id = <-next; id.Role == wire.Standby {
			s.become(id)
			<-s.hungUp
			s.config.Store(nil)
			if err := m.disown(); err != nil {
				logError("end the rehearsal", err)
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

// disown makes a standby nobody again, once the host has rehearsed a start with it.
func (m *machine) disown() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closeDetached()
	m.launcher.env.Store(nil)
	card, err := findCard()
	if err == nil {
		err = netlink.AddrDel(card, netlinkAddr(m.id.Address))
	}
	m.id.Address = netip.Prefix{}
	return errors.Join(err, os.RemoveAll(markFile), os.Remove(hostKeyCopy))
}
