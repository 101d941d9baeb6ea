package server

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/cpu"

	"github.com/paddock/paddock/internal/guest/wire"
)

type server struct {
	config   atomic.Pointer[ssh.ServerConfig] // nil while the guest is nobody
	guest    guest
	launcher *launcher
	gate     *gate
	jobs     detachedJobs
	files    fileCalls
	hungUp   chan struct{} // is told when a client that was logged in has gone

	mu    sync.Mutex
	conns map[*ssh.ServerConn]*net.TCPConn
}

// newServer returns a server that admits nobody until it has become somebody.
func newServer(g guest, l *launcher) *server {
	return &server{guest: g, launcher: l, gate: newGate(), hungUp: make(chan struct{}, 1), conns: map[*ssh.ServerConn]*net.TCPConn{}}
}

// become makes the guest the one that id describes. Whoever was logged in was
// logged in to another, and sessions wait for the next wake.
func (s *server) become(id wire.Identity) {
	err := s.guest.assume(id, func() {
		s.gate.shut()
		s.dropAll()
		s.config.Store(nil)
		if keys, err := id.Keys(); err == nil {
			s.config.Store(serverConfig(keys))
		}
	})
	logError("become "+id.Name, err)
}

func serverConfig(keys wire.Keys) *ssh.ServerConfig {
	config := &ssh.ServerConfig{
		Config: ssh.Config{
			KeyExchanges: []string{ssh.KeyExchangeMLKEM768X25519, ssh.KeyExchangeCurve25519},
			Ciphers:      ciphers(),
		},
		ServerVersion: "SSH-2.0-Paddock",
		// One key opens every account, as it opens root's.
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !bytes.Equal(key.Marshal(), keys.Login.Marshal()) {
				return nil, errors.New("not this guest's login key")
			}
			return nil, nil
		},
	}
	config.AddHostKey(keys.Host)
	return config
}

// ciphers leaves out AES-GCM, which the host prefers, unless the processor has
// instructions for it.
func ciphers() []string {
	list := []string{ssh.CipherChaCha20Poly1305, ssh.CipherAES128CTR}
	if cpu.X86.HasAES && cpu.X86.HasPCLMULQDQ || cpu.ARM64.HasAES && cpu.ARM64.HasPMULL {
		list = append(list, ssh.CipherAES128GCM, ssh.CipherAES256GCM)
	}
	return list
}

func (s *server) serve(ctx context.Context, listener *net.TCPListener) error {
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil
		case err != nil: // out of memory or of descriptors, for now
			time.Sleep(100 * time.Millisecond)
		default:
			go s.serveConn(ctx, conn)
		}
	}
}

func (s *server) serveConn(ctx context.Context, tcp *net.TCPConn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { tcp.Close() })
	s.guest.catchUp()
	config := s.config.Load()
	if config == nil {
		return
	}
	_ = tcp.SetDeadline(time.Now().Add(time.Minute))
	conn, channels, requests, err := ssh.NewServerConn(tcp, config)
	if err != nil {
		return
	}
	_ = tcp.SetDeadline(time.Time{})
	defer s.track(conn, tcp)()
	if s.config.Load() != config { // the guest has become another during the login
		return
	}
	// This answers keepalives and refuses remote forwarding, which would give
	// the guest a way to the client's side.
	go ssh.DiscardRequests(requests)
	for offer := range channels {
		go s.serveChannel(ctx, conn, offer)
	}
}

func (s *server) serveChannel(ctx context.Context, conn *ssh.ServerConn, offer ssh.NewChannel) {
	var serve func(context.Context, *ssh.ServerConn, ssh.NewChannel)
	switch offer.ChannelType() {
	case wire.Run, string(wire.Tool), string(wire.Build):
		serve = s.serveRun
	case wire.StartJob:
		serve = s.serveStartJob
	case wire.FeedJob:
		serve = s.serveFeedJob
	case wire.File:
		serve = s.serveFile
	case "session":
		serve = s.serveSession
	case tunnelTCP, tunnelUnix:
		serve = serveTunnel
	default:
		s.serveCall(ctx, conn, offer)
		return
	}
	if err := s.gate.admit(ctx); err != nil {
		_ = offer.Reject(ssh.ResourceShortage, err.Error())
		conn.Close() // its next channel may be meant for this machine's successor
		return
	}
	serve(ctx, conn, offer)
}

func (s *server) track(conn *ssh.ServerConn, tcp *net.TCPConn) (forget func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[conn] = tcp
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, conn)
		select {
		case s.hungUp <- struct{}{}:
		default:
		}
	}
}

// hangUpAllBut tells clients that the machine is going. Killing QEMU would tell
// them nothing, and they would wait on a dead connection.
func (s *server) hangUpAllBut(keep *ssh.ServerConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.conns {
		if conn != keep {
			conn.Close()
		}
	}
}

// dropAll forgets every connection, and leaves the kernel nothing to send later.
func (s *server) dropAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, tcp := range s.conns {
		_ = tcp.SetLinger(0)
		tcp.Close()
	}
}
