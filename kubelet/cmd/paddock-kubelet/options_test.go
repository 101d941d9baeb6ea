package main

import (
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func TestBadFlagsAreNamed(t *testing.T) {
	const good = "--kubeconfig file --name host-1 "
	if o, err := parse(strings.Fields(good + "--registry ghcr.io,docker.io --registry quay.io")); err != nil || len(o.registries) != 3 {
		t.Fatal(o, err)
	}
	for flags, want := range map[string]string{
		"--kubeconfig=": "--kubeconfig is needed", "stray": "stray", "--name Host_1": "--name", "--name " + strings.Repeat("a", 64): "63",
		"--address 0.0.0.0": "--address", "--address host": "--address", "--port 70000": "--port",
		"--tls-key key": "go together", "--keep 0s": "--keep", "--registry https://ghcr.io": "no registry",
	} {
		if _, err := parse(strings.Fields(good + flags)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}

// With no list of its own, a TLS server would trust every public authority.
func TestCallersNeedAnAuthority(t *testing.T) {
	for _, cluster := range []rest.TLSClientConfig{{}, {CAData: []byte("no certificate")}, {CAFile: "/no/such/file"}} {
		if _, err := (options{}).authority(&rest.Config{TLSClientConfig: cluster}); err == nil {
			t.Errorf("%+v will do", cluster)
		}
	}
}
