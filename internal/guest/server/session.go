package server

import (
	"context"
	"fmt"
	"net"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/guest/wire"
)

const sftpServer = "/usr/lib/openssh/sftp-server"

// The payloads of RFC 4254, section 6.
type (
	text       struct{ Value string }
	envRequest struct{ Name, Value string }
	ptyRequest struct {
		Term                      string
		Cols, Rows, Width, Height uint32
		Modes                     string
	}
	exitStatus struct{ Status uint32 }
)

// A session is a channel as stock clients open it, and behaves as sshd's does:
// it starts in the user's home, and commands go through the user's shell.
type session struct {
	job     job
	process *process
}

func (s *server) serveSession(_ context.Context, conn *ssh.ServerConn, offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer func() {
		channel.Close()
		ssh.DiscardRequests(requests)
	}()
	se := &session{job: job{user: conn.User(), env: connectionEnv(conn)}}
	exit := func(status uint32) {
		// In this order: ssh answers EOF by closing the channel, status or no status.
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exitStatus{status}))
		_ = channel.CloseWrite()
	}
	var finished <-chan syscall.WaitStatus
	for {
		select {
		case status := <-finished:
			exit(shellStatus(status))
			return
		case request, open := <-requests:
			if !open {
				if se.process != nil {
					se.process.hangUp()
				}
				return
			}
			ok, start := se.handle(request)
			_ = request.Reply(ok, nil)
			if !start {
				continue
			}
			se.job.env = withoutMissingLocales(se.job.env)
			// A refused request cannot carry its reason, but standard error can.
			if se.process, err = s.launcher.start(se.job); err != nil {
				fmt.Fprintln(channel.Stderr(), "paddock:", err)
				exit(255)
				return
			}
			finished = se.process.attach(channel)
		}
	}
}

// handle refuses whatever it does not know, agent and X11 forwarding included.
func (se *session) handle(request *ssh.Request) (ok, start bool) {
	word, err := wire.Decode[text](request.Payload)
	if p := se.process; p != nil {
		switch signal := unix.SignalNum("SIG" + word.Value); {
		case request.Type == wire.Resized:
			return p.resize(request.Payload), false
		case request.Type == "signal" && signal != 0:
			p.tree.signalLeader(signal)
			return true, false
		}
		return false, false
	}
	switch request.Type {
	case "env":
		if env, err := wire.Decode[envRequest](request.Payload); err == nil {
			se.job.env = append(se.job.env, env.Name+"="+env.Value)
			return true, false
		}
	case "pty-req":
		if pty, err := wire.Decode[ptyRequest](request.Payload); err == nil {
			se.job.terminal = &terminal{pty.Term, wire.Size{Cols: pty.Cols, Rows: pty.Rows}}
			return true, false
		}
	case "shell":
		return true, true
	case "exec":
		se.job.script = &word.Value
		return err == nil, err == nil
	case "subsystem":
		if word.Value == "sftp" {
			se.job.args = []string{tool(sftpServer)}
			return true, true
		}
	}
	return false, false
}

// connectionEnv is what tells bash and editors that they were reached by SSH.
func connectionEnv(conn ssh.ConnMetadata) []string {
	from, fromPort, _ := net.SplitHostPort(conn.RemoteAddr().String())
	to, toPort, _ := net.SplitHostPort(conn.LocalAddr().String())
	return []string{
		"SSH_CLIENT=" + strings.Join([]string{from, fromPort, toPort}, " "),
		"SSH_CONNECTION=" + strings.Join([]string{from, fromPort, to, toPort}, " "),
	}
}
