package stock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/host/operator"
)

// rehearse takes a standby through a start, a command and an end, with keys that are
// then thrown away and a scratch disk as /work. The real start finds all that it needs
// paged in and, under emulation, translated.
func (p spare) rehearse(ctx context.Context, kind Kind) error {
	defer os.RemoveAll(p.dir.Keys())
	id := kind.identity(wire.Standby)
	id.Name, id.MachineID, id.Entropy = string(wire.Standby), fmt.Sprintf("%.16x", rand.Text()), []byte(rand.Text()+rand.Text())
	id.MAC, id.Address, id.Gateway, id.WorkSize = spareMAC, standbyAddress, tapAddress.Addr(), uint64(scratchSize)
	if err := errors.Join(client.EnsureKeys(p.dir.Keys(), operator.User{}), id.ReadKeys(p.dir.Keys())); err != nil {
		return err
	}
	if err := p.cast(id); err != nil {
		return err
	}
	conn, err := p.login(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })() // or Run would wait for its command's end
	if err := errors.Join(actAsGuest(ctx, conn), conn.Close()); err != nil {
		return err
	}
	return p.await(ctx, standbyTimeout, p.hasPlayed(wire.Standby))
}

// login starts with short attempts, since TCP would try again only after a second.
func (p spare) login(ctx context.Context) (conn *client.Conn, err error) {
	var limit time.Duration
	var cause error
	err = p.await(ctx, standbyTimeout, func() bool {
		limit += 50 * time.Millisecond
		cause = p.tap().Namespace.Do(func() (err error) {
			conn, err = client.TryDial(ctx, netip.AddrPortFrom(standbyAddress.Addr(), wire.Port), p.dir.Keys(), limit)
			return err
		})
		return cause == nil || errors.Is(cause, client.ErrWrongHostKey) || p.hasPlayed(wire.Standby)()
	})
	return conn, errors.Join(cause, err)
}

func actAsGuest(ctx context.Context, conn *client.Conn) error {
	awake, err := conn.Wake(ctx, client.WakeOptions{})
	if err != nil || awake.Degraded != "" {
		return errors.Join(err, errors.New(awake.Degraded))
	}
	if _, err := conn.Run(ctx, client.Command{Args: []string{"true"}}); err != nil {
		return err
	}
	_, err = conn.ReleaseWork(ctx)
	return err
}
