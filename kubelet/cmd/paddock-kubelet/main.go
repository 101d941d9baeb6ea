// Paddock-kubelet makes a Paddock host a Kubernetes node, whose Pods are guests.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/sandbox"
)

// version is set by packaging/deb, so that it is paddock's own.
var version = "v0.0.0"

func main() {
	opts, err := parse(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	} else if err != nil {
		fail(2, err)
	}
	if opts.version {
		fmt.Println("paddock-kubelet", version)
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, opts); err != nil {
		fail(1, err)
	}
}

func fail(status int, err error) {
	fmt.Fprintln(os.Stderr, "paddock-kubelet:", printable.Text(err.Error()))
	if failure, ok := errors.AsType[*sandbox.Error](err); ok && failure.Advice != "" {
		fmt.Fprintln(os.Stderr, printable.Text(failure.Advice))
	}
	os.Exit(status)
}
