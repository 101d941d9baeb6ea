// Lab runs a command in a new lab, with paddock on PATH, libvirtd running and
// the default image built:
//
//	sudo go run ./internal/dev/lab/cmd/lab bash
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/paddock/paddock/internal/dev/lab"
)

func main() {
	bare := flag.Bool("bare", false, "only the network: no paddock, libvirtd or image")
	flag.Parse()
	if flag.NArg() == 0 {
		fmt.Fprintln(os.Stderr, "usage: lab [-bare] CMD [ARG...]")
		os.Exit(2)
	}
	if *bare {
		lab.Enter()
	} else {
		lab.Enter(lab.WithImage, lab.WithBuilderImage, lab.WithLibvirt)
	}
	path, err := exec.LookPath(flag.Arg(0))
	if err == nil {
		err = syscall.Exec(path, flag.Args(), os.Environ())
	}
	fmt.Fprintln(os.Stderr, "lab:", err)
	os.Exit(127)
}
