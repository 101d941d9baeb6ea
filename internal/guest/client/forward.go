package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// DialPort connects to a TCP port on the guest's own loopback interface. The
// error is ErrRefused if nothing listens there.
func (c *Conn) DialPort(ctx context.Context, port uint16) (net.Conn, error) {
	return c.DialFrom(ctx, net.JoinHostPort("localhost", strconv.Itoa(int(port))))
}

// DialFrom has the guest connect to HOST:PORT, so its guard judges and logs that.
func (c *Conn) DialFrom(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := within(ctx, c.timeout)
	defer cancel()
	conn, err := c.ssh.DialContext(ctx, "tcp", address)
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok && refusal.Reason == ssh.ConnectionFailed {
		return nil, fmt.Errorf("%w: %s", ErrRefused, sanitize(refusal.Message))
	} else if err != nil {
		return nil, c.lost(ctx)
	}
	return conn, nil
}

// A Forwarder carries connections to a port in a guest. It logs in again
// whenever it has to, so it outlasts reverts and reboots.
type Forwarder struct {
	Port    uint16
	Dial    func(context.Context) (*Conn, error)
	Trouble func(error) // is told why a connection could not be forwarded

	mu     sync.Mutex
	client *Conn
}

// Serve carries what listener accepts until ctx ends, and then closes it.
func (f *Forwarder) Serve(ctx context.Context, listener net.Listener) error {
	var carrying sync.WaitGroup
	defer func() {
		carrying.Wait()
		f.forget(f.client)
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		local, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		carrying.Go(func() {
			if err := f.forward(ctx, local); err != nil && ctx.Err() == nil {
				f.Trouble(err)
			}
		})
	}
}

func (f *Forwarder) forward(ctx context.Context, local net.Conn) error {
	defer local.Close()
	remote, err := f.connect(ctx)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	context.AfterFunc(ctx, func() { remote.Close() })
	var ways sync.WaitGroup
	for _, way := range [][2]net.Conn{{local, remote}, {remote, local}} {
		ways.Go(func() {
			if _, err := io.Copy(way[0], way[1]); err != nil {
				end()
			} else if half, ok := way[0].(interface{ CloseWrite() error }); ok {
				_ = half.CloseWrite()
			}
		})
	}
	_, _ = await(ctx, func() (struct{}, error) {
		ways.Wait()
		return struct{}{}, nil
	})
	return nil
}

// connect waits out a revert, so that a page reloaded during one still loads.
func (f *Forwarder) connect(ctx context.Context) (net.Conn, error) {
	for deadline := time.Now().Add(replyTimeout); ; {
		client, err := f.loggedIn(ctx)
		if err == nil {
			var remote net.Conn
			if remote, err = client.DialPort(ctx, f.Port); err == nil || errors.Is(err, ErrRefused) {
				return remote, err
			}
			f.forget(client)
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return nil, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (f *Forwarder) loggedIn(ctx context.Context) (_ *Conn, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.client == nil {
		// A machine killed during the login never answers, so time out early and try the
		// one that replaces it.
		ctx, cancel := within(ctx, replyTimeout/3)
		defer cancel()
		f.client, err = f.Dial(ctx)
	}
	return f.client, err
}

func (f *Forwarder) forget(client *Conn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if client != nil && client == f.client {
		client.Close()
		f.client = nil
	}
}
