//go:build slow

package e2e

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
)

func TestKubectl(t *testing.T) {
	s := newSpace(t)
	p := s.pod("task", alice, `printf 'one\ntwo\n'; sleep 5; echo three; mkfifo /run/say; cat /run/say
		exec perl -MIO::Socket::INET -e '$l = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 5); print STDERR "listening\n";
			while ($c = $l->accept) { print $c uc join "", <$c>; close $c }'`,
		"container: {workingDir: /srv, env: [{name: GREETING, value: hello}]}").prints("three")

	t.Run("logs", func(t *testing.T) {
		p := pod{space{t, s.name}, p.name}
		stamped := strings.Fields(p.logs("--timestamps"))
		first, third := must.Get(time.Parse(time.RFC3339, stamped[0])), must.Get(time.Parse(time.RFC3339, stamped[4]))
		if third.Sub(first) < 3*time.Second || stamped[5] != "three" {
			t.Errorf("got %q", stamped)
		}
		for flag, want := range map[string]string{
			"--tail=2": "two\nthree\n", "--tail=0": "", "--tail=9": "one\ntwo\nthree\n", "--limit-bytes=5": "one\nt", "--since-time=" + stamped[4]: "three\n",
		} {
			if got := p.logs(flag); got != want {
				t.Errorf("%s: got %q, want %q", flag, got, want)
			}
		}
		wantFailure(t, s.command("logs", p.name, "--previous"), 1, "has not run before")

		lines := follow(t, s.command("logs", p.name, "--follow", "--tail=1"))
		wantText(t, lines(), "three")
		p.sh("echo four >/run/say")
		wantText(t, lines()+lines(), "four", "listening")
	})

	t.Run("exec", func(t *testing.T) {
		cmd := s.command("exec", "-i", p.name, "--", "sh", "-c", `echo "$GREETING in $PWD: $(cat)" >&2; exit 3`)
		cmd.Stdin = strings.NewReader("input")
		wantFailure(t, cmd, 3, "hello in /srv: input")
		inTerminal := fmt.Sprintf("stty rows 31 cols 97; kubectl -n %s exec -it %s -- sh -c 'stty size; tty'", s.name, p.name)
		cmd = exec.Command("script", "-qec", inTerminal, "/dev/null")
		defer must.Get(cmd.StdinPipe()).Close()
		wantText(t, output(t, cmd), "31 97", "/dev/pts/")
	})

	t.Run("cp", func(t *testing.T) {
		home, data := t.TempDir(), make([]byte, 3<<20)
		rand.Read(data)
		must.Do(t, os.WriteFile(home+"/sent", data, 0o644))
		output(t, s.command("cp", home+"/sent", p.name+":/work/file"))
		output(t, s.command("cp", p.name+":/work/file", home+"/back"))
		if !bytes.Equal(must.Get(os.ReadFile(home+"/back")), data) {
			t.Error("the file has changed on its way")
		}
	})

	t.Run("port-forward", func(t *testing.T) {
		wantText(t, follow(t, s.command("port-forward", p.name, "18000:8000", "--address=127.0.0.1"))(), "Forwarding")
		for range 2 {
			conn := must.Get(net.Dial("tcp", "127.0.0.1:18000")).(*net.TCPConn)
			defer conn.Close()
			conn.SetDeadline(time.Now().Add(patience))
			must.Get(conn.Write([]byte("hello")))
			conn.CloseWrite()
			wantText(t, string(must.Get(io.ReadAll(conn))), "HELLO")
		}
	})

	t.Run("only for whom the cluster has authorised", func(t *testing.T) {
		wantFailure(t, s.command("--kubeconfig", login("mallory"), "logs", p.name), 1, "Forbidden")
		login("reader")
		s.kubectl("create", "clusterrole", s.name, "--verb=get", "--resource=nodes/proxy", "--resource-name=alice")
		s.kubectl("create", "clusterrolebinding", s.name, "--clusterrole="+s.name, "--user=reader")
		issue("forged", &x509.Certificate{Subject: pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}}, nil)

		logs, run := "/containerLogs/"+s.name+"/task/task", "/exec/"+s.name+"/task/task?command=true&output=1"
		for _, c := range []struct {
			caller string
			on     *node
			path   string
			want   string
		}{
			{"admin", alice, logs, "200"}, {"reader", alice, logs, "200"}, {"reader", alice, "/results/", "200"},
			{"admin", alice, run, "400"}, // it is let in, and has not asked for a stream
			{"reader", alice, run, "403"}, {"reader", alice, "/portForward/" + s.name + "/task", "403"}, {"reader", bob, "/results/", "403"},
			{"mallory", alice, logs, "403"}, {"mallory", alice, "/results/", "403"},
			{"", alice, logs, "401"}, {"", alice, "/results/", "401"}, {"forged", alice, logs, "000"},
		} {
			curl := exec.Command("curl", "-sk", "-o", "/dev/null", "-w", "%{http_code}", fmt.Sprintf("https://%s:%d%s", lab.Operator.Addr, c.on.port, c.path))
			if c.caller != "" {
				curl.Args = append(curl.Args, "--cert", dir+"/"+c.caller+".crt", "--key", dir+"/"+c.caller+".key")
			}
			if got, _ := curl.Output(); string(got) != c.want {
				t.Errorf("%q at %s%s: got %s, want %s", c.caller, c.on.name, c.path, got, c.want)
			}
		}
	})
}

// follow starts a command that lasts until the test ends, and returns what reads its next line.
func follow(t *testing.T, cmd *exec.Cmd) func() string {
	lines := bufio.NewReader(must.Get(cmd.StdoutPipe()))
	must.Do(t, cmd.Start())
	timer := time.AfterFunc(patience, func() { cmd.Process.Kill() })
	t.Cleanup(func() { timer.Reset(0); cmd.Wait() })
	return func() string {
		line, _ := lines.ReadString('\n')
		return line
	}
}
