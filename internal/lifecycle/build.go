package lifecycle

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/oci/dockerfile"
	"github.com/paddock/paddock/internal/oci/mirror"
	"github.com/paddock/paddock/internal/oci/source"
	"github.com/paddock/paddock/internal/secrets"
	"github.com/paddock/paddock/internal/secrets/ledger"
	"github.com/paddock/paddock/transfer"
)

// All that a build is given lies on the builder's root, which is new each time.
const (
	buildDir = "/var/tmp/build"
	builtTag = "localhost/built"
)

// BuildOptions are the options of Build.
type BuildOptions struct {
	Plan         dockerfile.Plan
	Mirror       *mirror.Mirror
	Refresh      bool
	AllowSecrets bool
}

// Build runs buildah in a guest of BuilderImage, and returns the ID that it gives for the result.
func (g *Guest) Build(ctx context.Context, opts BuildOptions) (id string, _ error) {
	conn, err := g.Dial(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := g.sendBuild(ctx, conn, opts); err != nil {
		return "", err
	}
	if len(opts.Mirror.Config()) > 0 {
		if err := startMirror(ctx, conn, opts.Mirror); err != nil {
			return "", err
		}
	}
	// The guest is the boundary, so a step needs no container of its own.
	args := []string{"buildah", "build", "--layers", "--format=docker", "--isolation=chroot", "--network=host", "--cap-add=all",
		"--file=Dockerfile", "--ignorefile=" + buildDir + "/ignore", "--iidfile=id", "--tag=" + builtTag, "--target=" + opts.Plan.Target}
	for _, name := range slices.Sorted(maps.Keys(opts.Plan.Args)) {
		args = append(args, "--build-arg="+name+"="+opts.Plan.Args[name])
	}
	if opts.Refresh {
		args = append(args, "--no-cache", "--pull=always")
	}
	g.announce(Importing, "Building")
	output, last := g.relayLines()
	status, err := g.Exec(ctx, ExecOptions{Command: client.Command{
		Args: append(args, "context"), Dir: buildDir, Env: []string{"SSL_CERT_DIR=" + buildDir + "/authorities"}, Stdout: output, Stderr: output,
	}})
	if said := last(); err != nil {
		return "", err
	} else if status != 0 {
		return "", advice.Wrap(fmt.Errorf("the build failed: %.500s", said), "If it could not connect, `paddock log %s` shows what was refused.", g.Files.Name)
	}
	answer := &printable.Head{Limit: 100}
	err = script(ctx, conn, nil, answer, "cat id")
	return string(answer.Text), err
}

// prepareBuilder starts the cache anew once it is mostly full.
const prepareBuilder = `mkdir -p ` + buildDir + `/context ` + buildDir + `/authorities
[ "$(df /work | grep -o "[0-9]*%" | tr -dc 0-9)" -lt 70 ] || rm -rf /work/storage`

func (g *Guest) sendBuild(ctx context.Context, conn *client.Conn, opts BuildOptions) error {
	plan := opts.Plan
	found, err := secrets.Scan(plan.File, bytes.NewReader(plan.Dockerfile))
	if len(found) > 0 && !opts.AllowSecrets {
		return refuse(g.Files.Name, found, false)
	}
	if err = cmp.Or(err, ledger.Expose(g.Files, ledger.ViaPush, found)); err == nil {
		err = script(ctx, conn, nil, nil, prepareBuilder)
	}
	// The builder trusts the registries that the host does. A step has its image's own list.
	authorities, _ := os.ReadFile(cmp.Or(os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt"))
	for path, text := range map[string][]byte{
		"Dockerfile": plan.Dockerfile, "ignore": plan.IgnoreFile(), "authorities/host.crt": onlyCertificates(authorities),
		"/etc/containers/registries.conf.d/mirror.conf": opts.Mirror.Config(),
	} {
		if err == nil {
			err = script(ctx, conn, bytes.NewReader(text), nil, "cat >"+path)
		}
	}
	if err != nil || plan.Context == "" {
		return err
	}
	g.announce(Importing, "Sending the context")
	_, err = g.Push(ctx, transfer.PushOptions{
		Options: transfer.Options{Dir: buildDir + "/context"}, Sources: []string{plan.Context + "/"}, Omit: plan.Ignores,
	}, opts.AllowSecrets)
	return err
}

// onlyCertificates leaves out any key that shares a file with them.
func onlyCertificates(text []byte) (kept []byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			kept = append(kept, pem.EncodeToMemory(block)...)
		}
	}
	return kept
}

// script runs shell code in the build's folder, once that is there.
func script(ctx context.Context, conn *client.Conn, stdin io.Reader, stdout io.Writer, code string) error {
	stderr := new(printable.Head)
	status, err := conn.Run(ctx, client.Command{
		Args: []string{"sh", "-ec", "mkdir -p " + buildDir + "; cd " + buildDir + "; " + code}, Setting: wire.Tool, Dir: "/", Stdin: stdin, Stdout: stdout, Stderr: stderr,
	})
	if err == nil && status != 0 {
		err = fmt.Errorf("the builder failed with status %d: %s", status, printable.Line(string(stderr.Text)))
	}
	return err
}

// startMirror returns once the builder can use it. It ends with ctx.
func startMirror(ctx context.Context, conn *client.Conn, m *mirror.Mirror) error {
	fromGuest, stdout := io.Pipe()
	stdin, toGuest := io.Pipe()
	ready, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		defer stdin.Close()
		defer stdout.Close()
		status, err := conn.Run(ctx, client.Command{Args: mirror.Command, Setting: wire.Tool, Dir: "/", Stdin: stdin, Stdout: stdout})
		ended <- cmp.Or(err, fmt.Errorf("status %d", status))
	}()
	dial := func(ctx context.Context, _, address string) (net.Conn, error) { return conn.DialFrom(ctx, address) }
	go m.Serve(fromGuest, toGuest, dial, sync.OnceFunc(func() { close(ready) }))
	select {
	case <-ready:
		return nil
	case err := <-ended:
		return fmt.Errorf("lend the logins: %w", err)
	}
}

// relayLines makes an event of each line. Last ends that, and returns the last one.
func (g *Guest) relayLines() (_ io.Writer, last func() string) {
	r, w := io.Pipe()
	done := make(chan string)
	go func() {
		var text string
		lines := bufio.NewReader(r)
		for line, _, err := lines.ReadLine(); err == nil; line, _, err = lines.ReadLine() {
			text = string(line)
			g.announce(Output, text)
		}
		done <- printable.Line(strings.TrimSpace(text))
	}()
	return w, func() string { w.Close(); return <-done }
}

// ExportBuilt writes what Build has made as an archive of Docker's.
func (g *Guest) ExportBuilt(ctx context.Context, to io.Writer, limit bytesize.Size) error {
	conn, err := g.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	g.announce(Importing, "Fetching the result")
	return script(ctx, conn, nil, &bytesize.Capped{To: to, Left: int64(limit), Over: source.TooLarge(limit)}, "buildah push -q "+builtTag+" docker-archive:/dev/stdout")
}
