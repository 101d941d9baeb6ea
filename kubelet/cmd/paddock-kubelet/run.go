package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
	virtuallog "github.com/virtual-kubelet/virtual-kubelet/log"
	virtualslog "github.com/virtual-kubelet/virtual-kubelet/log/slog"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/kubelet/internal/cluster"
	"github.com/paddock/paddock/kubelet/internal/node"
	"github.com/paddock/paddock/kubelet/internal/pods"
	"github.com/paddock/paddock/kubelet/internal/server"
	"github.com/paddock/paddock/sandbox"
)

func run(ctx context.Context, o options) error {
	virtuallog.L = virtualslog.FromSlog(slog.Default())
	klog.SetSlogLogger(slog.Default())
	host, err := openHost(ctx)
	if err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	if clientcmd.IsEmptyConfig(err) {
		return fmt.Errorf("%s names no cluster: make it anew with make-kubeconfig", o.kubeconfig)
	} else if err != nil {
		return err
	}
	config.QPS, config.Burst, config.ContentType = 50, 100, runtime.ContentTypeProtobuf // as for any kubelet
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	apiServer, _, err := rest.DefaultServerUrlFor(config)
	if err := cmp.Or(err, o.fillIn()); err != nil {
		return err
	}
	lock, err := lockFolder(o.dir)
	if err != nil {
		return err
	}
	defer lock.Close()

	addresses := cluster.NewWatcher(client, host, apiServer.Hostname())
	manager := &pods.Manager{
		Node: o.name, Address: o.address, Host: host, Client: client, Events: newRecorder(ctx, client, o.name), Cluster: addresses,
		Registries: o.registries, Dir: filepath.Join(o.dir, "pods"), Keep: o.keep, Refresh: o.refresh,
	}
	self := &node.Node{
		Name: o.name, Address: netip.AddrPortFrom(o.address, o.port), Version: version, Host: host, Client: client, Cluster: addresses,
		Pressure: manager.Pressure,
	}
	authority, errAuthority := o.authority(config)
	certificate, errCertificate := o.certificate()
	if err := cmp.Or(errAuthority, errCertificate); err != nil {
		return err
	}
	https := server.New(server.Options{Pods: manager, Reviews: client.AuthorizationV1().SubjectAccessReviews(), Authority: authority, Certificate: certificate})
	listener, err := net.Listen("tcp", self.Address.String())
	if err != nil {
		return err
	}

	group, running := errgroup.WithContext(ctx)
	if err := manager.Adopt(running); err != nil {
		return err
	}
	context.AfterFunc(running, func() { https.Close() })
	go addresses.Run(running)
	group.Go(func() error { return https.ServeTLS(listener, "", "") })
	group.Go(func() error {
		return self.Run(running, sync.OnceFunc(func() {
			slog.Info("The node is registered", "name", o.name, "address", self.Address)
			go manager.Follow(running)
		}))
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func openHost(ctx context.Context) (*sandbox.Host, error) {
	if os.Geteuid() == 0 {
		return nil, errors.New("it faces a network, so it does not run as root: make an account for it, and run `paddock user add` for that")
	}
	host, err := sandbox.Open(ctx, sandbox.Options{Progress: func(e sandbox.Event) {
		if e.Kind == sandbox.Warning {
			slog.Warn(printable.Line(e.Text), "guest", e.Guest)
		}
	}})
	if err == nil {
		_, err = node.Grant(ctx, host)
	}
	return host, err
}

// fillIn finds the defaults that depend on the host.
func (o *options) fillIn() error {
	if o.dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return fmt.Errorf("--dir is needed: %w", err)
		}
		o.dir = filepath.Join(home, ".local/state/paddock-kubelet")
	}
	if !o.address.IsValid() {
		ip, err := utilnet.ChooseHostInterface()
		if err != nil {
			return fmt.Errorf("--address is needed: %w", err)
		}
		o.address, _ = netip.AddrFromSlice(ip)
	}
	o.address = o.address.Unmap()
	return nil
}

func lockFolder(dir string) (*flock.Flock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("another paddock-kubelet is using %s", dir)
	}
	return lock, err
}

// newRecorder bounds each reason's events by itself, so that a guest's refusals cannot
// crowd out the rest. Past the first 25 of a Pod, one a minute is sent.
func newRecorder(ctx context.Context, client kubernetes.Interface, node string) record.EventRecorder {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		QPS: 1.0 / 60, SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason },
	}))
	broadcaster.StartRecordingToSink(&typed.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "paddock-kubelet", Host: node})
}
