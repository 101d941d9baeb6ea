// Package lab is a simulated operator's host for tests and the demo: private
// network, mount and PID namespaces with no link to the real network.
//
//	                 tailscale0 (table 52)
//	Peer ---------------------------------- Operator      sshd, libvirtd, Paddock
//	100.100.1.2                100.100.1.1     | eth0     192.168.1.10, 203.0.113.10
//	                                           |
//	LAN ---------------------------------------+          192.168.1.0/24, 203.0.113.0/26
//	192.168.1.20, 203.0.113.20                 |
//	                                         Router       192.168.1.1 (the resolver)
//	                                           | wan0     198.51.100.1
//	                                        Internet      198.51.100.10: DNS, HTTP(S), apt
//
// Every host answers TCP and UDP echo on [EchoPort]. The lab's first process
// runs those servers and keeps its state under /run/lab, so the functions here
// work from any process inside. Outside, they refuse to act.
package lab

import (
	"fmt"
	"os"
	"testing"
)

// An Option asks for something that not every lab needs.
type Option int

const (
	// WithPaddock builds the paddock binary and puts it on PATH.
	WithPaddock Option = iota
	// WithImage puts the default image in PADDOCK_HOME, and implies WithPaddock.
	WithImage
	// WithLibvirt starts libvirtd.
	WithLibvirt
	// WithE2BImage adds the image e2b to that of WithImage.
	WithE2BImage
	// WithBuilderImage adds the image buildah.
	WithBuilderImage
)

const (
	stateDir = "/run/lab"
	// outsideFile names the network namespace that the lab was started from.
	outsideFile = stateDir + "/outside"
)

// Main is a TestMain that runs the tests inside a new lab.
func Main(m *testing.M, options ...Option) {
	Enter(options...)
	os.Exit(m.Run())
}

// Enter returns only inside a lab. Outside, it runs this program again in a new
// lab and exits with its status.
func Enter(options ...Option) {
	var status int
	var err error
	switch {
	case Inside():
		return
	case os.Getenv(planVariable) != "":
		status, err = runInit()
	default:
		status, err = launch(options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		status = 1
	}
	os.Exit(status)
}

// Inside reports whether the calling thread is sealed in a lab.
func Inside() bool {
	outside, err := os.ReadFile(outsideFile)
	if err != nil {
		return false
	}
	here, err := namespaceID("net")
	return err == nil && here != string(outside)
}

// MustBeInside panics outside a lab. Whatever changes or probes a network calls
// it first, so that a forgotten TestMain cannot reach the real one.
func MustBeInside() {
	if !Inside() {
		panic("lab: not inside a lab; call lab.Main from TestMain")
	}
}

func namespaceID(kind string) (string, error) {
	return os.Readlink("/proc/thread-self/ns/" + kind)
}
