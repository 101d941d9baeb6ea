package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/e2b"
	"github.com/paddock/paddock/internal/e2b/fleet"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/host/program"
	"github.com/paddock/paddock/internal/net/domain"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/sandbox"
)

const keyVariable = "PADDOCK_API_KEY"

type serveOptions struct {
	listen, domain, certificate, certificateKey string
	publicPorts, printKey                       bool
	cpus                                        int
	memory, disk                                bytesize.Size
}

// serving is what a server says once it listens.
type serving struct {
	URL    string `json:"url"`
	Domain string `json:"domain"`
}

func newServe(a *app) *cobra.Command {
	o := serveOptions{memory: 512 * bytesize.MiB}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve E2B's API, for programs that use its SDKs",
		Long: `Serve E2B's API until Ctrl-C. Each sandbox is a guest of yours, within what root
has granted you, and outlives the server. A template is an image; base is the
image e2b.

The key is $PADDOCK_API_KEY, or else one that is made once and kept.`,
		Example: `  paddock serve
  export E2B_API_URL=http://127.0.0.1:3900 E2B_SANDBOX_URL=http://127.0.0.1:3900
  export E2B_API_KEY=$(paddock serve --print-key)`,
		Args: asUsed,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), a) },
	}
	f := cmd.Flags()
	f.StringVar(&o.listen, "listen", "127.0.0.1:3900", "listen on `HOST:PORT`; port 0 picks a free one")
	f.StringVar(&o.domain, "domain", "", "name sandboxes' ports below `HOST[:PORT]` (default localhost and the server's port)")
	pathVar(f, &o.certificate, "tls-cert", "serve TLS with the certificates in this PEM `FILE`")
	pathVar(f, &o.certificateKey, "tls-key", "and with the private key in this `FILE`")
	f.BoolVar(&o.publicPorts, "public-ports", false, "off loopback too, let sandboxes' ports be reached without a token")
	f.IntVar(&o.cpus, "cpus", min(2, runtime.NumCPU()), "processors of each sandbox")
	f.Var(&o.memory, "memory", "memory of each sandbox")
	f.Var(&o.disk, "disk", "root disk of each sandbox (default 20G)")
	f.BoolVar(&o.printKey, "print-key", false, "print the key, and do not serve")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	a.jsonFlag(cmd)
	return cmd
}

func (o serveOptions) run(ctx context.Context, a *app) error {
	if os.Geteuid() == 0 {
		return advice.Wrap(errcode.Permission.Errorf("a server that faces a network does not run as root"),
			"Run it as a user, without sudo. `sudo paddock user add NAME` makes an account one.")
	}
	dir, key, err := serveState(a.home)
	if err != nil {
		return err
	} else if o.printKey {
		return report(a, map[string]string{"key": key}, func(w io.Writer) { fmt.Fprintln(w, key) })
	}
	size := sandbox.Config{CPUs: o.cpus, Memory: sandbox.Size(o.memory), Disk: sandbox.Size(o.disk)}
	if err := cmp.Or(size.Validate(), checkDomain(o.domain)); err != nil {
		return usageError{err}
	}
	certificate, err := o.loadCertificate()
	if err != nil {
		return err
	}
	host, err := sandbox.Open(ctx, sandbox.Options{Home: string(a.home), Program: program.Self(), Progress: func(event sandbox.Event) {
		if event.Kind == sandbox.Warning {
			a.warn(event.Err)
		}
	}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sandboxes, err := fleet.Open(ctx, fleet.Options{Host: host, Dir: dir, Size: size, Warn: a.warn})
	if err == nil {
		_, err = sandboxes.Grant(ctx)
	}
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return advice.Wrap(err, "Name another address, as in `--listen 127.0.0.1:3901`.")
	}
	defer listener.Close()
	at, exposed, err := o.announce(a, listener.Addr().(*net.TCPAddr))
	if err != nil {
		return err
	}
	var watching sync.WaitGroup
	watching.Go(sandboxes.Run)
	err = e2b.New(e2b.Options{Fleet: sandboxes, Key: key, Domain: at.Domain, PrivatePorts: exposed && !o.publicPorts}).Serve(ctx, listener, certificate)
	cancel()
	watching.Wait()
	return err
}

func serveState(home paths.Home) (dir paths.Serve, key string, err error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		if state, err = os.UserHomeDir(); err != nil {
			return "", "", err
		}
		state = filepath.Join(state, ".local", "state")
	}
	if dir, key = home.Serve(state), strings.TrimSpace(os.Getenv(keyVariable)); key == "" {
		key, err = e2b.OwnKey(dir)
	} else if err = e2b.CheckKey(key); err != nil {
		err = usagef("%s: %v", keyVariable, err)
	}
	return dir, key, err
}

func checkDomain(text string) error {
	name, port, hasPort := strings.Cut(text, ":")
	_, errPort := strconv.ParseUint(port, 10, 16)
	if parsed, err := domain.Parse(name); text != "" && (err != nil || !strings.EqualFold(string(parsed), name) || net.ParseIP(name) != nil || hasPort && errPort != nil) {
		return fmt.Errorf("--domain: %.60q is not a name such as sandbox.example.com or sandbox.example.com:3900", text)
	}
	return nil
}

func (o serveOptions) loadCertificate() (*tls.Certificate, error) {
	if o.certificate == "" && o.certificateKey == "" {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(o.certificate, o.certificateKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &pair, nil
}

// announce counts a server as exposed under any domain but localhost, since a proxy then leads to it.
func (o serveOptions) announce(a *app, addr *net.TCPAddr) (at serving, exposed bool, _ error) {
	at = serving{"https://" + addr.String(), cmp.Or(strings.ToLower(o.domain), fmt.Sprint("localhost:", addr.Port))}
	if o.certificate == "" {
		if at.URL = "http://" + addr.String(); !addr.IP.IsLoopback() {
			a.warn(advice.Wrap(errors.New("the server can be reached from other machines without TLS, so the key, tokens and files cross the network in the clear"),
				"Give --tls-cert and --tls-key, or listen on loopback."))
		}
	}
	name, _, _ := strings.Cut(at.Domain, ":")
	return at, !addr.IP.IsLoopback() || !strings.HasSuffix("."+name, ".localhost"), report(a, at, func(w io.Writer) {
		fmt.Fprintf(w, "Serving E2B's API on %s. Ctrl-C ends it, and leaves its sandboxes running. For a program:\n", at.URL)
		fmt.Fprintf(w, "export E2B_API_URL=%s E2B_SANDBOX_URL=%[1]s E2B_API_KEY=$(paddock serve --print-key)\n", at.URL)
	})
}
