package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/paddock/paddock/internal/paths"
)

// An arrival is how the guests of a crowd start.
type arrival struct {
	what    string
	on      standbys
	awaited bool // by each guest; otherwise it takes one only if it is there
}

// idleMemory makes a crowd for each arrival, since a former standby has touched more pages.
func (b *bench) idleMemory(n int) error {
	err := b.idleMemoryAfter(arrival{what: "without a standby"}, n)
	if err != nil || !b.hasStandbys {
		return err
	}
	return errors.Join(
		b.idleMemoryAfter(arrival{what: "that started one after another", on: true}, n),
		b.idleMemoryAfter(arrival{what: "that each waited for a standby", on: true, awaited: true}, n),
		withoutStandby.set())
}

func (b *bench) idleMemoryAfter(a arrival, n int) error {
	if err := b.fresh(b.guest, b.guest.paddock("revert"), a.on)(); err != nil {
		return err
	}
	crowd, err := b.grow([]guest{b.guest}, b.idle, standbys(a.awaited))
	defer removeAll(crowd[1:])
	if err == nil && a.on {
		err = a.on.set()
	}
	if err != nil {
		return err
	}
	time.Sleep(restTime)
	all, spare, err := processes()
	if err != nil {
		return err
	}
	share := func(pids []int) trial {
		return func() (float64, error) {
			sum, err := b.resident("Pss", pids...)()
			return sum / float64(b.idle), errors.Join(err, areRunning(b.idle)())
		}
	}
	parts, err := interleave(n, share(all), share(spare), func() (float64, error) {
		sum, err := translations(all...)
		return sum / float64(b.idle), err
	})
	if err != nil {
		return err
	}
	b.add(row{what: fmt.Sprintf("the host's memory for each of %d idle guests, %s, PSS", b.idle, a.what), unit: mebibytes, goal: goal{190, 50}, ours: parts[0]})
	b.add(row{what: "the emulators' translations in that", unit: mebibytes, ours: parts[2]})
	if a.on {
		taken, _ := filepath.Glob(paths.Takeover("*"))
		b.notef("Of the idle guests %s, %d took a standby.", a.what, len(taken))
		b.add(row{what: "the standby's share of that", unit: mebibytes, ours: parts[1]})
		return nil
	}
	alike, err := b.alike(crowd[0], crowd[len(crowd)-1])
	if err == nil {
		b.add(row{what: "pages in that which are the same in another guest", unit: mebibytes, ours: samples{alike}})
	}
	return err
}

// processes returns all of Paddock's QEMUs, wardens and gateways, and the QEMUs
// among them that are no guest's.
func processes() (all, spare []int, err error) {
	guests, err := ask[[]status]("ls")
	if err != nil {
		return nil, nil, err
	}
	for _, g := range guests {
		all = append(all, g.QEMU, g.Warden, g.Gateway)
	}
	files, _ := filepath.Glob("/run/libvirt/qemu/paddock-*.pid")
	for _, file := range files {
		text, err := output("cat", file)
		pid, errPID := strconv.Atoi(text)
		if err := errors.Join(err, errPID); err != nil {
			return nil, nil, err
		} else if !slices.Contains(all, pid) {
			spare = append(spare, pid)
		}
	}
	return append(all, spare...), spare, nil
}
