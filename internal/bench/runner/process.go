package runner

import (
	"context"
	"errors"
	"os/exec"
	"syscall"
	"time"
)

// Process prepares a local program in a session of its own. Ctrl-C must reach
// Paddock alone, which needs its helpers to end the trial and fetch the evidence.
func Process(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Run runs a Process, and reports its end as Exec does.
func Run(ctx context.Context, cmd *exec.Cmd) error {
	var stderr Buffer
	cmd.Stderr = &stderr
	err := cmd.Run()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return stderr.Exit(exit.ExitCode())
	}
	return err
}
