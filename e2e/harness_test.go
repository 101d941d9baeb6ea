package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paddock/paddock/internal/dev/lab"
)

func TestMain(m *testing.M) {
	mcpClient.Install()
	e2bSDK.Install()
	lab.Main(m, lab.WithImage, lab.WithE2BImage, lab.WithBuilderImage, lab.WithLibvirt)
}

// commandLimit turns a hang into the failure of one test.
const commandLimit = 6 * time.Minute

// invocation says how to run paddock. The zero value runs it as root.
type invocation struct {
	User  lab.User
	Dir   string
	Env   []string // added to the test's own
	Stdin string
}

// result is how a command ended.
type result struct {
	Args           []string
	Status         int
	Stdout, Stderr string
}

func (r result) String() string {
	return fmt.Sprintf("paddock %q: status %d\nstdout: %s\nstderr: %s", r.Args, r.Status, r.Stdout, r.Stderr)
}

// command prepares paddock for a test that needs its streams or its process.
// It is killed when ctx ends.
func (in invocation) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "paddock", args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = in.Dir, os.Environ(), 10*time.Second
	if in.User != (lab.User{}) {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: in.User.Credential()}
		cmd.Env = append(cmd.Env, "HOME="+in.User.Home(), "USER="+in.User.Name)
		if in.Dir == "" {
			cmd.Dir = in.User.Home()
		}
	}
	cmd.Env = append(cmd.Env, in.Env...)
	if in.Stdin != "" {
		cmd.Stdin = strings.NewReader(in.Stdin)
	}
	return cmd
}

// run returns how paddock ended, whatever its status.
func (in invocation) run(t testing.TB, args ...string) result {
	t.Helper()
	// Cleanups run commands too, after the test's context has ended.
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := in.command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("paddock %q: %v\n%s", args, err, &stderr)
	}
	return result{args, cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// must returns the output of a command that has to succeed.
func (in invocation) must(t testing.TB, args ...string) string {
	t.Helper()
	r := in.run(t, args...)
	if r.Status != 0 {
		t.Fatal(r)
	}
	return r.Stdout
}

func paddock(t testing.TB, args ...string) result {
	t.Helper()
	return invocation{}.run(t, args...)
}

func must(t testing.TB, args ...string) string {
	t.Helper()
	return invocation{}.must(t, args...)
}

// mustJSON adds --json to a command that has to succeed, and decodes its output.
func mustJSON[T any](t testing.TB, args ...string) T {
	t.Helper()
	return decode[T](t, must(t, append(args, "--json")...))
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// wantFailure checks the exit status, and that standard error has all of parts.
func (r result) wantFailure(t testing.TB, status int, parts ...string) {
	t.Helper()
	if r.Status != status {
		t.Fatalf("want status %d from %s", status, r)
	}
	wantText(t, r.Stderr, parts...)
}

// wantText checks that text has all of parts.
func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}
