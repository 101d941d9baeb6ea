//go:build slow

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/keyutil"

	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
)

// programs has the control plane, kubectl and paddock-kubelet.
var programs = filepath.Join(string(lab.Cache), "cluster/bin")

// The API server has a public address, which no guard denies by itself.
var apiServer = netip.AddrPortFrom(lab.InternetSpare, 6443)

var (
	dir       string // the cluster's files, which the lab's users can read
	client    kubernetes.Interface
	authority *tls.Certificate
	api       *daemon
)

func TestMain(m *testing.M) {
	_, source, _, _ := runtime.Caller(0)
	check(os.Chdir(filepath.Join(source, "../../.."))) // the lab builds paddock in its own module
	lab.Enter(lab.WithImage, lab.WithLibvirt)
	dir = filepath.Join(filepath.Dir(string(lab.Home())), "cluster")
	check(os.Mkdir(dir, 0o755), os.Setenv("PATH", programs+":"+os.Getenv("PATH")), os.Setenv("KUBECONFIG", dir+"/admin"),
		os.Setenv("KUBECACHEDIR", dir+"/cache"))
	startControlPlane()
	for _, n := range nodes {
		n.join()
	}
	status := m.Run()
	for _, n := range nodes {
		if log := n.log(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
			fmt.Printf("FAIL: the kubelet of %s:\n%s", n.name, log)
			status = 1
		}
	}
	os.Exit(status)
}

func check(errs ...error) { must.Get(0, errors.Join(errs...)) }

func startControlPlane() {
	authority = issue("ca", &x509.Certificate{Subject: pkix.Name{CommonName: "cluster"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil)
	issue("server", &x509.Certificate{IPAddresses: []net.IP{apiServer.Addr().AsSlice()}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}, authority)
	admin := login("admin", "system:masters")
	start("etcd", lab.Internet.Command("etcd", "--data-dir", dir+"/etcd", "--unsafe-no-fsync"))
	api = start("kube-apiserver", lab.Internet.Command("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
		"--bind-address="+apiServer.Addr().String(), "--advertise-address="+apiServer.Addr().String(), "--service-cluster-ip-range=10.96.0.0/16",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--client-ca-file="+dir+"/ca.crt",
		"--tls-cert-file="+dir+"/server.crt", "--tls-private-key-file="+dir+"/server.key",
		"--kubelet-client-certificate="+dir+"/admin.crt", "--kubelet-client-key="+dir+"/admin.key",
		"--service-account-issuer=https://cluster.invalid", "--service-account-key-file="+dir+"/ca.key", "--service-account-signing-key-file="+dir+"/ca.key"))
	config := must.Get(clientcmd.BuildConfigFromFlags("", admin))
	config.QPS = -1
	client = kubernetes.NewForConfigOrDie(config)
	awaitAPI()
	alone := []string{"--kubeconfig=" + admin, "--leader-elect=false", "--secure-port=0"}
	start("kube-scheduler", lab.Internet.Command("kube-scheduler", alone...))
	start("kube-controller-manager", lab.Internet.Command("kube-controller-manager", append(alone, "--node-monitor-grace-period=30s",
		"--root-ca-file="+dir+"/ca.crt", "--service-account-private-key-file="+dir+"/ca.key",
		"--cluster-signing-cert-file="+dir+"/ca.crt", "--cluster-signing-key-file="+dir+"/ca.key")...))
	must.Get(run(exec.Command("kubectl", "apply", "-f", "kubelet/deploy/rbac.yaml")))
}

func awaitAPI() {
	check(await("the API server", func() bool {
		return client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(context.Background()).Error() == nil
	}))
}

// issue writes NAME.crt and NAME.key. With no signer, the certificate signs itself.
func issue(name string, template *x509.Certificate, signer *tls.Certificate) *tls.Certificate {
	key := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	signer = cmp.Or(signer, &tls.Certificate{Leaf: template, PrivateKey: key})
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 1, 0)
	der := must.Get(x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey))
	public, private := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), must.Get(keyutil.MarshalPrivateKeyToPEM(key))
	check(os.WriteFile(dir+"/"+name+".crt", public, 0o644), os.WriteFile(dir+"/"+name+".key", private, 0o600))
	return new(must.Get(tls.X509KeyPair(public, private)))
}

// login returns the kubeconfig of a person with a certificate from the cluster.
func login(name string, groups ...string) (kubeconfig string) {
	issue(name, &x509.Certificate{Subject: pkix.Name{CommonName: name, Organization: groups}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}, authority)
	check(os.WriteFile(dir+"/"+name, fmt.Appendf(nil, `{kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: "https://%s", certificate-authority: ca.crt}}],
  users: [{name: u, user: {client-certificate: %s.crt, client-key: %[2]s.key}}]}`, apiServer, name), 0o600))
	return dir + "/" + name
}

// A daemon ends with the lab, unless it is killed.
type daemon struct {
	name string
	cmd  *exec.Cmd
}

func start(name string, cmd *exec.Cmd) *daemon {
	log := must.Get(os.OpenFile(dir+"/"+name+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	check(cmd.Start())
	return &daemon{name, cmd}
}

func (d *daemon) kill() {
	d.cmd.Process.Kill()
	d.cmd.Wait()
}

func (d *daemon) log() string { return string(must.Get(os.ReadFile(dir + "/" + d.name + ".log"))) }

func restartAPI() {
	api = start(api.name, exec.Command(api.cmd.Path, api.cmd.Args[1:]...))
	awaitAPI()
}

// A node is one of the lab's users, with a kubelet. Both are on the operator's host.
type node struct {
	*daemon
	user lab.User
	port uint16
}

var (
	alice, bob = &node{user: lab.Alice, port: 10250}, &node{user: lab.Bob, port: 10251}
	nodes      = []*node{alice, bob}
)

// quota leaves room for three guests of the usual size.
var quota = []string{"--guests", "3", "--cpus", "4", "--memory", "4G", "--disk", "400G"}

// join follows the manual.
func (n *node) join() {
	must.Get(run(exec.Command("paddock", append([]string{"user", "add", n.user.Name}, quota...)...)))
	check(os.WriteFile(n.kubeconfig(), must.Get(exec.Command("kubelet/deploy/make-kubeconfig", n.user.Name).Output()), 0o644))
	n.start()
}

func (n *node) kubeconfig() string { return dir + "/" + n.user.Name + ".kubeconfig" }

func (n *node) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = n.user.Home(), append(os.Environ(), "HOME="+n.user.Home(), "USER="+n.user.Name)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: n.user.Credential()}
	return cmd
}

func (n *node) launch(flags ...string) {
	n.daemon = start(n.user.Name, n.command("paddock-kubelet", append([]string{
		"--kubeconfig", n.kubeconfig(), "--name", n.user.Name, "--port", fmt.Sprint(n.port), "--refresh", "3s"}, flags...)...))
}

// start returns once the new kubelet has registered, and its node is ready.
func (n *node) start(flags ...string) {
	registrations := func() int {
		log, _ := os.ReadFile(dir + "/" + n.user.Name + ".log")
		return bytes.Count(log, []byte("The node is registered"))
	}
	before := registrations()
	n.launch(flags...)
	if err := await("the node "+n.name, func() bool { return registrations() > before && n.ready().Status == corev1.ConditionTrue }); err != nil {
		panic(fmt.Sprint(err, n.ready(), n.log()))
	}
}

// restart gives the kubelet other flags until the test ends.
func (n *node) restart(t *testing.T, flags ...string) {
	n.kill()
	n.start(flags...)
	t.Cleanup(func() { n.kill(); n.start() })
}

func (n *node) get() *corev1.Node {
	found, _ := client.CoreV1().Nodes().Get(context.Background(), n.name, metav1.GetOptions{})
	return found
}

func (n *node) ready() corev1.NodeCondition {
	for _, c := range n.get().Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c
		}
	}
	return corev1.NodeCondition{}
}
