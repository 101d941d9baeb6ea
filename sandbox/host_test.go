package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock/paddock/checks"
	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
)

// This lab has no libvirt. The tests with real guests are in package e2e.
func TestMain(m *testing.M) { lab.Main(m, lab.WithPaddock) }

func wantError(t *testing.T, err error, code Code, words string) {
	t.Helper()
	if failure, ok := errors.AsType[*Error](err); !ok || failure.Code != code || !errors.Is(err, code) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %#v, want the code %s and %q", err, code, words)
	}
}

func TestOpenChecksTheProgram(t *testing.T) {
	real := must.Get(exec.LookPath("paddock"))
	dir := t.TempDir()
	script := func(name, text string) string {
		path := filepath.Join(dir, name)
		must.Do(t, os.WriteFile(path, []byte("#!/bin/sh\n"+text), 0o755))
		return path
	}
	link := filepath.Join(dir, "link")
	must.Do(t, os.Symlink(real, link))
	for _, program := range []string{"", real, link} {
		if host, err := Open(t.Context(), Options{Program: program}); err != nil || host.inner.Program != real {
			t.Errorf("%q: got %+v, %v", program, host, err)
		}
	}

	for _, c := range []struct {
		program string
		code    Code
		words   string
	}{
		{dir + "/absent", ErrNoProgram, dir + "/absent"},
		{dir, ErrNoProgram, "is a directory"},
		{script("other", "echo hello"), ErrNoProgram, "is not Paddock"},
		{script("empty", "echo {}"), ErrNoProgram, "is not Paddock"},
		{script("wrapper", "exec "+real+` "$@"`), ErrNoProgram, "the binary itself"},
		{script("later", `echo '{"version": "v9.0.0", "protocol": 99}'`), ErrProtocol, "speaks protocol 99"},
	} {
		_, err := Open(t.Context(), Options{Program: c.program})
		wantError(t, err, c.code, c.words)
	}
	t.Setenv("PATH", dir)
	_, err := Open(t.Context(), Options{})
	wantError(t, err, ErrNoProgram, "not found in $PATH")
}

func only[T any](_ T, err error) error { return err }

func TestErrorsHaveCodes(t *testing.T) {
	ctx := t.Context()
	host := must.Get(Open(ctx, Options{Home: t.TempDir()}))
	g := must.Get(host.Guest("absent"))
	wantError(t, only(host.Guest("../x")), ErrInvalid, "guest name")

	for _, err := range []error{
		only(g.Status(ctx)), only(g.Config(ctx)), only(g.Policy(ctx)), only(g.Revert(ctx, RevertOptions{})),
		only(g.Exec(ctx, Command{})), only(g.Push(ctx, PushOptions{})), only(g.Pull(ctx, PullOptions{})),
		only(g.Forward(ctx, ForwardOptions{Port: 80})), only(g.Console(ctx)), only(g.SSHHost(ctx, SSHOptions{})),
		g.Allow(ctx), g.Deny(ctx), g.RemoveRules(ctx), g.ChangePolicy(ctx, func(*firewall.Policy) error { return nil }),
		only(g.AddSecret(ctx, Secret{Label: "openai"}, "a-made-up-value")), only(g.RemoveSecret(ctx, "openai")),
		only(g.Secrets(ctx)), only(g.Exposed(ctx)), only(g.Summary(ctx, Filter{})), only(g.Suggest(ctx, time.Time{})), only(g.Check(ctx, checks.Options{})),
		only(g.Checkpoints(ctx)), only(g.AddCheckpoint(ctx, "a")), g.RemoveCheckpoint(ctx, "a"),
		only(g.ChangeMode(ctx, "a", 0, FileOptions{})), g.DeclareExposed(ctx, "a", nil),
	} {
		wantError(t, err, ErrNoGuest, "absent")
	}
	wantError(t, only(g.Work(ctx)), ErrNotFound, "no /work disk")
	wantError(t, only(g.Up(ctx, UpOptions{})), ErrLibvirt, "libvirtd is not running")
	wantError(t, only(g.Up(ctx, UpOptions{Config: Config{CPUs: -1}})), ErrInvalid, "cpus: -1")
	wantError(t, only(g.Exec(ctx, Command{Timeout: -1})), ErrInvalid, "negative")
	wantError(t, only(g.StartAs(ctx, "../other", Command{Args: []string{"true"}})), ErrInvalid, "an ID is eight")
	wantError(t, only(g.Forward(ctx, ForwardOptions{})), ErrInvalid, "no port")
	wantError(t, Secret{Label: "api", Upstream: "http://example.com"}.Validate(), ErrInvalid, "https://")

	// The cause stays within reach of errors.Is.
	err := only(g.Up(ctx, UpOptions{Brief: "/no/such/brief"}))
	if wantError(t, err, ErrNotFound, "brief"); !errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrNoGuest) {
		t.Errorf("got %#v", err)
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	err = only(Open(cancelled, Options{}))
	if wantError(t, err, ErrCanceled, "canceled"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %#v", err)
	}
}

func TestAnEndedContextIsNamedAsTheCause(t *testing.T) {
	g := must.Get(must.Get(Open(t.Context(), Options{Home: t.TempDir()})).Guest("absent"))
	late, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	wantError(t, only(g.Destroy(late, DestroyOptions{})), ErrTimeout, "deadline")

	// In a group of calls, the first one's error is the cause that the others meet.
	group, fail := context.WithCancelCause(t.Context())
	fail(only(g.Config(t.Context())))
	err := context.Cause(group)
	export(group, &err)
	if wantError(t, err, ErrCanceled, "no guest"); errors.Is(err, ErrNoGuest) {
		t.Errorf("another call's code shows in %v", err)
	}
}

func TestADiagnosisNamesWhatIsWrong(t *testing.T) {
	found := must.Get(must.Get(Open(t.Context(), Options{Home: t.TempDir()})).Diagnose(t.Context()))
	if len(found.Problems) != 1 || !strings.HasPrefix(found.Problems[0].Cause, "libvirt: ") || found.Problems[0].Remedy == "" || found.Accel != "" {
		t.Errorf("without libvirt: %+v", found)
	}
	if !slices.ContainsFunc(found.Warnings, func(p Problem) bool { return p.Cause == "image: there is no image yet" }) {
		t.Errorf("without an image: %+v", found.Warnings)
	}
}

func TestAHostMustBeOpened(t *testing.T) {
	wantError(t, only(new(Host).Guest("a")), ErrInvalid, "Open")
}
