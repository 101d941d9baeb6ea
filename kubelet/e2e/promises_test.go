//go:build slow

package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/sandbox"
)

const idle = "echo began; exec sleep 10000"

func connect(to netip.AddrPort) string {
	return fmt.Sprintf("if timeout 4 bash -c ': </dev/tcp/%s/%d' 2>/dev/null; then echo open; else echo closed; fi", to.Addr(), to.Port())
}

func (p pod) reaches(to netip.AddrPort) bool { return strings.Contains(p.sh(connect(to)), "open") }

var web = netip.AddrPortFrom(lab.Internet.Addr, 80)

func TestAGuestCannotReachTheCluster(t *testing.T) {
	s := newSpace(t)
	p := s.pod("task", alice, connect(apiServer)+"; ls -R /var/run/secrets || :; env; "+idle).prints("began")
	if first := p.logs(); !strings.HasPrefix(first, "closed") || strings.Contains(first, "token") || strings.Contains(first, "KUBERNETES") {
		t.Errorf("the task found:\n%s", first)
	}
	wantText(t, s.kubectl("get", "pod", p.name, "-o", "yaml"), "serviceAccountToken") // the cluster has offered one

	// Without the kubelet's rules, the same user's guest gets through.
	output(t, alice.command("paddock", "up", "control", "--cpus", "1", "--memory", "1G"))
	wantText(t, output(t, alice.command("paddock", "exec", "control", "--", "bash", "-c", connect(apiServer))), "open")
	paddock(t, "destroy", "control", "--purge", "--yes")

	other := s.pod("other", bob, `echo began; exec perl -MIO::Socket::INET -e '$l = IO::Socket::INET->new(LocalPort => 8000, Listen => 50); sleep'`).prints("began")
	var status sandbox.Status
	must.Do(t, json.Unmarshal([]byte(paddock(t, "status", other.guest(), "--json")), &status))
	for _, to := range []netip.AddrPort{
		apiServer, netip.AddrPortFrom(lab.Operator.Addr, alice.port), netip.AddrPortFrom(lab.OperatorPublic, 22), netip.AddrPortFrom(status.Address, 8000),
	} {
		waitFor(t, "the control, from the host to "+to.String(), func() bool { return strings.Contains(lab.Operator.Sh(t, "%s", connect(to)), "open") })
		if p.reaches(to) {
			t.Errorf("the guest reaches %s", to)
		}
	}
	wantText(t, p.event("ConnectionRefused"), apiServer.Addr().String()+" port 6443/tcp")

	t.Run("as its addresses change", func(t *testing.T) {
		p := pod{space{t, s.name}, p.name}
		for _, object := range []string{
			`{apiVersion: v1, kind: Node, metadata: {name: new}, status: {addresses: [{type: ExternalIP, address: %s}]}}`,
			`{apiVersion: v1, kind: Node, metadata: {name: new}, spec: {podCIDRs: [%s/32]}}`,
			`{apiVersion: v1, kind: Service, metadata: {name: new}, spec: {ports: [{port: 80}], externalIPs: [%s]}}`,
		} {
			file := t.TempDir() + "/object.yaml"
			must.Do(t, os.WriteFile(file, fmt.Appendf([]byte("---\n"), object, web.Addr()), 0o644))
			waitFor(t, "the address to be open", func() bool { return p.reaches(web) })
			p.kubectl("create", "-f", file)
			err := await("the address to be closed", func() bool { return !p.reaches(web) })
			p.kubectl("delete", "-f", file)
			must.Do(t, err)
		}
	})

	t.Run("when they are too many for a policy", func(t *testing.T) {
		p := pod{space{t, s.name}, p.name}
		waitFor(t, "the address to be open", func() bool { return p.reaches(web) })
		many := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "many"}}
		for i := range 256 { // they are only denied, and nothing is sent to them
			many.Status.Addresses = append(many.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: fmt.Sprint("192.0.2.", i)})
		}
		must.Get(client.CoreV1().Nodes().Create(t.Context(), many, metav1.CreateOptions{}))
		defer p.kubectl("delete", "node", many.Name)
		wantText(t, p.event("NetworkClosed"), "offline")
		if p.reaches(web) {
			t.Error("the guest is not offline")
		}
		waitFor(t, "the node to say so", func() bool { return strings.Contains(alice.ready().Message, "policy deny --all") })
		paddock(t, "policy", "deny", "--all", "192.0.2.0/24")
		t.Cleanup(func() { paddock(t, "policy", "remove", "--all", "192.0.2.0/24") })
		waitFor(t, "the nodes to be ready", func() bool {
			return alice.ready().Status == corev1.ConditionTrue && bob.ready().Status == corev1.ConditionTrue
		})
	})
}

func annotated(pairs string) string { return "metadata: {annotations: {" + pairs + "}}" }

func TestAnnotationsOnlyNarrow(t *testing.T) {
	s := newSpace(t)
	const fetch = `for site in www.example.com other.example.org; do curl -fsm 10 -o /dev/null http://$site/ && echo -n "yes " || echo -n "no "; done; `
	for annotations, want := range map[string]string{
		"":                               "yes yes closed\n",
		"paddock/allow: www.example.com": "yes no closed\n",
		"paddock/allow: ''":              "no no closed\n",
		"paddock/mode: offline":          "no no closed\n",
		"paddock/deny: 198.51.100.10:80": "no no closed\n",
		"paddock/allow: 198.51.100.0/24": "no no closed\n",
		"paddock/allow: '198.51.100.20, other.example.org'": "no yes closed\n",
	} {
		p := s.pod(lab.UniqueName("p"), alice, fetch+connect(apiServer), annotated(annotations))
		if p.exits(0, "Completed"); p.logs() != want {
			t.Errorf("with {%s}: got %q, want %q", annotations, p.logs(), want)
		}
	}
	p := s.pod("by-address", alice, connect(netip.AddrPortFrom(web.Addr(), lab.EchoPort)), annotated("paddock/allow: 198.51.100.0/24"))
	p.prints("open") // so the API server is closed by its own deny

	s.pod("lan", alice, "true", annotated("paddock/allow: "+lab.LAN.Addr.String())).isRefused("Forbidden", "only root can allow 192.168.1.20")
	s.pod("typo", alice, "true", annotated("paddock/alow: www.example.com")).isRefused("Invalid", "paddock/alow")

	paddock(t, "user", "add", "bob", "--allow", "www.example.com")
	defer paddock(t, "user", "add", "bob", "--mode", "internet")
	s.pod("granted", bob, fetch).prints("yes no ")
	s.pod("name", bob, "true", annotated("paddock/allow: other.example.org")).isRefused("Forbidden", "only root can allow other.example.org")
	s.pod("mode", bob, "true", annotated("paddock/mode: internet")).isRefused("Forbidden", "only root can go from listed to internet")
}

func TestASecretIsLentOrListed(t *testing.T) {
	s := newSpace(t)
	upstream := &http.Server{TLSConfig: lab.TLSConfig(), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "key %.4x\n", sha256.Sum256([]byte(r.Header.Get("Authorization"))))
	})}
	go upstream.ServeTLS(must.Get(lab.Internet.Listen(netip.AddrPortFrom(lab.Internet.Addr, 8443).String())), "", "")
	defer upstream.Close()
	answer := func(key string) string { return fmt.Sprintf("key %.4x\n", sha256.Sum256([]byte("Bearer "+key))) }
	lent, renewed, plain := rand.Text(), rand.Text(), rand.Text()
	s.kubectl("create", "secret", "generic", "model", "--from-literal=value="+lent+"\r\n", "--from-literal=upstream=https://api.example.com:8443", "--from-literal=url-env=MODEL")
	s.kubectl("create", "secret", "generic", "plain", "--from-literal=colour="+plain, "--from-literal=shape=round")
	const lend = `{metadata: {annotations: {paddock/lend: model, paddock/allow: ''}},
  spec: {volumes: [{name: m, secret: {secretName: model}}, {name: p, secret: {secretName: plain, defaultMode: 0400, items: [{key: shape, path: shape}]}}]}}`

	p := s.pod("task", alice, idle, lend, `container: {args: [bash, "$(COLOUR)"], env: [{name: COLOUR, valueFrom: {secretKeyRef: {name: plain, key: colour}}}], volumeMounts: [{name: p, mountPath: /p}]}`).prints("began")
	wantText(t, p.sh(`curl -sS $MODEL/; echo $COLOUR; ls -l /p; cat /p/shape`), answer(lent), plain, "-r--------", "round")
	// All of the guest's memory is in the file that a suspend makes.
	paddock(t, "suspend", p.guest())
	search := func(text string) *exec.Cmd {
		return exec.Command("grep", "-rlF", text, filepath.Join(lab.Home().Guests(), p.guest(), "machine"), alice.user.Home()+"/.local/state")
	}
	wantFailure(t, search(lent), 1)
	if found := output(t, search(plain)); strings.Contains(found, ".local/state") {
		t.Errorf("the kubelet has stored a Secret: %s", found)
	}
	paddock(t, "up", p.guest())
	if records := paddock(t, "log", p.guest()) + paddock(t, "job", "ls", p.guest(), "--json"); strings.Contains(records, plain) {
		t.Errorf("an argument has brought a Secret into the records:\n%s", records)
	}

	s.kubectl("patch", "secret", "model", "-p", `{"stringData": {"value": "`+renewed+`"}}`)
	waitFor(t, "the new key", func() bool { return p.sh(`curl -sS $MODEL/`) == answer(renewed) })
	exposed := paddock(t, "secret", "exposed", p.guest())
	wantText(t, exposed, fmt.Sprintf("sha256:%.6x", sha256.Sum256([]byte(plain))), s.name+"/plain, key colour", s.name+"/plain, key shape")
	if strings.Contains(exposed, "model") {
		t.Errorf("what was lent is listed: %s", exposed)
	}
	wantText(t, p.event("SecretExposed"), "plain, key colour")

	s.kubectl("create", "secret", "generic", "second", "--from-literal=value="+lent, "--from-literal=upstream=https://api.example.com", "--from-literal=url-env=MODEL")
	s.pod("clash", alice, "true", annotated("paddock/lend: 'model, second'"),
		"spec: {volumes: [{name: a, secret: {secretName: model}}, {name: b, secret: {secretName: second}}]}").isRefused("Invalid", "MODEL")
	s.pod("both", alice, "true", lend, "container: {volumeMounts: [{name: m, mountPath: /m}]}").isRefused("Invalid", "is to be lent")

	url := strings.TrimSpace(p.sh("echo $MODEL"))
	s.kubectl("delete", "secret", "model")
	waitFor(t, "the loan's end", func() bool { return p.sh("curl -sS "+url+"/") != answer(renewed) })
	s.kubectl("delete", "pod", p.name)
	wantText(t, p.results(alice)("result.json"), "plain, key colour", `"model"`)

	s.pod("token", alice, "true", `{spec: {volumes: [{name: t, projected: {sources: [{serviceAccountToken: {path: t}}]}}]},
  container: {volumeMounts: [{name: t, mountPath: /t}]}}`).isRefused("Unsupported", "serviceAccountToken")
}

func TestAFloodOfRefusalsMakesFewEvents(t *testing.T) {
	s, began := newSpace(t), time.Now()
	p := s.pod("flood", alice, fmt.Sprintf(`for port in {1001..1300}; do echo x 2>/dev/null >/dev/udp/%s/$port || :; sleep 0.01; done; sleep 3`, lab.LAN.Addr))
	p.exits(0, "Completed")
	wantText(t, p.event("RefusedInAll"), "Refused 300 in all: "+lab.LAN.Addr.String())
	var told int32
	for _, e := range p.events("ConnectionRefused") {
		told += e.Count
	}
	if most := 5 + int32(time.Since(began)/time.Minute); told < 1 || told > most {
		t.Errorf("there are %d events, want 1 to %d", told, most)
	}
}
