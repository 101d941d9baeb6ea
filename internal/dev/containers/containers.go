// Package containers gives tests and benchmarks real container images, and a real
// registry in the lab.
package containers

import (
	"crypto/tls"
	"crypto/x509"
	_ "embed"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/paddock/paddock/internal/dev/lab"
)

//go:embed images.sh
var script string

// Make leaves NAME.tar in dir, an OCI archive, for each of static, musl, glibc, systemd
// and large that is named.
func Make(dir string, names ...string) error {
	cmd := exec.Command("bash", append([]string{"-c", script, "images.sh"}, names...)...)
	cmd.Dir = dir
	return run(cmd)
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%.200s: %w\n%s", cmd, err, out)
	}
	return nil
}

// The login that a private registry takes.
const (
	User     = "builder"
	Password = "correct-horse-7341-staple"
)

// Registry is Debian's docker-registry, with TLS.
type Registry struct {
	Host string // NAME:PORT
	// Logins is a folder for DOCKER_CONFIG, which anybody can read.
	Logins string

	server *exec.Cmd
}

// Start runs a registry on one of the lab's hosts, and publishes a name for it.
func Start(dir string, on *lab.Host, at netip.AddrPort, private bool) (*Registry, error) {
	name := lab.UniqueName("registry") + ".example.com"
	r := &Registry{Host: fmt.Sprintf("%s:%d", name, at.Port()), Logins: filepath.Join(dir, "logins")}
	certificate, err := lab.Certificate(name)
	if err != nil {
		return nil, err
	}
	key, _ := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	logins, err := exec.Command("htpasswd", "-Bbn", User, Password).Output()
	config := fmt.Sprintf(`{version: 0.1, storage: {filesystem: {rootdirectory: data}}, http: {addr: "%s", tls: {certificate: crt, key: key}}`, at)
	if private {
		config += `, auth: {htpasswd: {realm: lab, path: htpasswd}}`
	}
	err = errors.Join(err, os.MkdirAll(r.Logins, 0o755), lab.Publish(name, name+". 60 IN A "+at.Addr().String()))
	for file, text := range map[string][]byte{
		"crt":                pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		"key":                pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		"htpasswd":           logins,
		"config.yml":         []byte(config + "}"),
		"logins/config.json": Login(r.Host, Password),
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), text, 0o644))
	}
	r.server = on.Command("docker-registry", "serve", "config.yml")
	if r.server.Dir = dir; err == nil {
		err = r.server.Start()
	}
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		conn, err := tls.Dial("tcp", r.Host, nil)
		if err == nil {
			return r, conn.Close()
		} else if time.Now().After(deadline) {
			r.Stop()
			return nil, fmt.Errorf("the registry has not started: %w", err)
		}
	}
}

// Login returns Docker's config.json for User with a password.
func Login(host, password string) []byte {
	return fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(User+":"+password)))
}

// Stop ends the registry.
func (r *Registry) Stop() {
	r.server.Process.Kill()
	r.server.Wait()
}

// Push has skopeo copy an OCI archive to the registry, and returns the reference.
func (r *Registry) Push(archive, name string, flags ...string) (string, error) {
	ref := r.Host + "/" + name
	args := append([]string{"copy", "--quiet", "--dest-creds=" + User + ":" + Password}, flags...)
	return ref, run(exec.Command("skopeo", append(args, "oci-archive:"+archive, "docker://"+ref)...))
}
