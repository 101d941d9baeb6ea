package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

// authority returns who signs callers' certificates. It is never the system's own list.
func (o options) authority(cluster *rest.Config) (*x509.CertPool, error) {
	switch {
	case o.clientCA != "":
		return cert.NewPool(o.clientCA)
	case len(cluster.CAData) > 0:
		return cert.NewPoolFromBytes(cluster.CAData)
	case cluster.CAFile != "":
		return cert.NewPool(cluster.CAFile)
	}
	return nil, errors.New("the kubeconfig names no certificate authority, so --client-ca is needed")
}

// certificate reads the files for each connection, so they can be renewed in place.
func (o options) certificate() (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	load := func() (tls.Certificate, error) { return tls.LoadX509KeyPair(o.tlsCert, o.tlsKey) }
	if o.tlsCert == "" {
		public, private, err := cert.GenerateSelfSignedCertKey(o.name, []net.IP{o.address.AsSlice()}, nil)
		if err != nil {
			return nil, err
		}
		load = sync.OnceValues(func() (tls.Certificate, error) { return tls.X509KeyPair(public, private) })
	}
	if _, err := load(); err != nil {
		return nil, fmt.Errorf("read the kubelet's certificate: %w", err)
	}
	return func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := load()
		return &pair, err
	}, nil
}
