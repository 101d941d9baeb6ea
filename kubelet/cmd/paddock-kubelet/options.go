package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock/kubelet/internal/spec"
)

type options struct {
	kubeconfig, name, dir     string
	address                   netip.Addr
	port                      uint16
	registries                spec.Registries
	clientCA, tlsCert, tlsKey string
	keep, refresh             time.Duration
	version                   bool
}

const usage = `Usage: paddock-kubelet --kubeconfig FILE [FLAG...]

Make this host a Kubernetes node whose Pods are guests. Run it as one of Paddock's
users. Its guests outlive it, and it takes them up again when it next starts.

`

func parse(args []string) (o options, err error) {
	hostname, _ := os.Hostname()
	f := pflag.NewFlagSet("paddock-kubelet", pflag.ContinueOnError)
	f.SortFlags = false
	f.Usage = func() { fmt.Print(usage, f.FlagUsagesWrapped(100)) }
	f.StringVar(&o.kubeconfig, "kubeconfig", "", "reach the cluster by `FILE`, as system:node:NAME")
	f.StringVar(&o.name, "name", strings.ToLower(hostname), "the node's `NAME`")
	registries := f.StringSlice("registry", nil, "fetch images from `HOST[:PORT][/PATH]` (repeatable); with none, Pods have only this host's images")
	f.TextVar(&o.address, "address", netip.Addr{}, "listen on this `IP`, at which the API server reaches the host (default: that of the default route)")
	f.Uint16Var(&o.port, "port", 10250, "listen on this `PORT`")
	f.StringVar(&o.clientCA, "client-ca", "", "trust callers' certificates from the authority in `FILE` (default: the kubeconfig's)")
	f.StringVar(&o.tlsCert, "tls-cert", "", "serve with the certificate in `FILE` (default: one that it signs itself)")
	f.StringVar(&o.tlsKey, "tls-key", "", "the `FILE` with that certificate's key")
	f.StringVar(&o.dir, "dir", "", "keep Pods' records and results in `FOLDER` (default: ~/.local/state/paddock-kubelet)")
	f.DurationVar(&o.keep, "keep", 7*24*time.Hour, "keep a finished Pod's results for this `TIME`")
	f.DurationVar(&o.refresh, "refresh", time.Minute, "read a running Pod's ConfigMaps and Secrets again after this `TIME`")
	f.BoolVar(&o.version, "version", false, "print the version")
	if err := f.Parse(args); err != nil || o.version {
		return o, err
	}
	switch problems := append(validation.IsDNS1123Subdomain(o.name), validation.IsValidLabelValue(o.name)...); {
	case f.NArg() > 0:
		return o, fmt.Errorf("%.40q is no flag", f.Arg(0))
	case o.kubeconfig == "":
		return o, errors.New("--kubeconfig is needed")
	case len(problems) > 0:
		return o, fmt.Errorf("--name %.80q: %s", o.name, problems[0])
	case o.address.IsUnspecified() || o.port == 0:
		return o, errors.New("--address and --port say where the API server connects, so neither can be zero")
	case (o.tlsCert == "") != (o.tlsKey == ""):
		return o, errors.New("--tls-cert and --tls-key go together")
	case o.keep < time.Second || o.refresh < time.Second:
		return o, errors.New("--keep and --refresh take at least 1s")
	}
	if o.registries, err = spec.ParseRegistries(*registries); err != nil {
		return o, fmt.Errorf("--registry: %w", err)
	}
	return o, nil
}
