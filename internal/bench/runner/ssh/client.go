package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/paddock/paddock/internal/bench/runner"
)

// config goes ahead of the user's own, where it wins. It is a file because ssh
// hands -F on to the ssh that it starts for a ProxyJump, but none of its -o.
const config = `StrictHostKeyChecking yes
NoHostAuthenticationForLocalhost no
UpdateHostKeys no
BatchMode yes
ForwardAgent no
ForwardX11 no
GSSAPIDelegateCredentials no
ClearAllForwardings yes
Tunnel no
PermitLocalCommand no
RemoteCommand none
RequestTTY no
ControlPath none
ControlPersist no
ConnectTimeout 30
ServerAliveInterval 10
ServerAliveCountMax 3
Include %q
Include /etc/ssh/ssh_config
`

// bootstrap is all that the account's login shell has to parse, whichever it
// is. The real command follows on standard input, where ps does not show it.
const bootstrap = `sh -c 'read -r line && eval "$line"'`

// line writes a command as one line of shell.
func line(c runner.Command) string {
	words := func(list []string) (text string) {
		for _, s := range list {
			text += " " + strings.ReplaceAll(runner.Quote(s), "\n", `'"$_nl"'`)
		}
		return text
	}
	script := `_nl=$(printf '\n.'); _nl=${_nl%.}; printf ` + runner.Mark
	if len(c.Env) > 0 {
		script += "; export" + words(c.Env)
	}
	return script + "; exec" + words(c.Args) + "\n"
}

// client shares one login among commands, so that following a trial costs the
// machine almost nothing. If that login ends, each command makes its own.
type client struct {
	host, dir string
	hangUp    func()
}

func (c *client) command(ctx context.Context, master string) *exec.Cmd {
	cmd := runner.Process(ctx, "ssh", "-F", filepath.Join(c.dir, "config"),
		"-S", filepath.Join(c.dir, "master"), "-o", "ControlMaster="+master, "--", c.host, bootstrap)
	// The group holds the ssh of a ProxyJump too.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// connect starts the shared login. It lasts while its standard input is open,
// so it cannot outlive Paddock.
func (c *client) connect(ctx context.Context, host string) error {
	home, err := os.UserHomeDir()
	if err != nil {
		return err
	}
	// Not TMPDIR, which may be too long for a socket's path.
	if c.dir, err = os.MkdirTemp("/tmp", "paddock-ssh-"); err != nil {
		return err
	}
	c.host = host
	text := fmt.Appendf(nil, config, filepath.Join(home, ".ssh", "config"))
	if err := os.WriteFile(filepath.Join(c.dir, "config"), text, 0o600); err != nil {
		return err
	}

	life, end := context.WithCancel(context.Background())
	master, greeted, ended := c.command(life, "yes"), make(signal, 1), make(chan error, 1)
	master.Stdout = runner.AfterMark(greeted)
	stdin, err := master.StdinPipe()
	if err != nil {
		end()
		return err
	}
	go func() {
		ended <- runner.Run(life, master)
		close(ended)
	}()
	c.hangUp = func() { end(); <-ended }
	io.WriteString(stdin, line(runner.Command{Args: []string{"cat"}}))
	select {
	case <-greeted:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case err := <-ended:
		if err == nil {
			err = errors.New("the account does not run commands")
		}
		return lost(err)
	}
}

func (c *client) close() error {
	if c.hangUp != nil {
		c.hangUp()
	}
	return os.RemoveAll(c.dir)
}

// signal is a writer that announces the first write.
type signal chan struct{}

func (s signal) Write(p []byte) (int, error) {
	select {
	case s <- struct{}{}:
	default:
	}
	return len(p), nil
}
