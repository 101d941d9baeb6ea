package e2b

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/bench/runner"
)

// envd is the daemon inside a sandbox. It speaks Connect RPC, whose streams are
// messages of JSON behind a byte of flags and four of length.
const (
	envdPort    = "49983"
	endOfStream = 0b10
	maxMessage  = 16 << 20
)

// user is the account to name. Only an envd before 0.4 has no default.
func (r *Runner) user() string {
	var major, minor int
	if fmt.Sscanf(r.sandbox.Envd, "%d.%d", &major, &minor); major == 0 && minor < 4 {
		return "user"
	}
	return ""
}

func (r *Runner) envdURL() string {
	host := cmp.Or(r.sandbox.Domain, domain())
	if slices.Contains([]string{"e2b.app", "e2b.dev", "e2b.pro"}, host) {
		host = "sandbox." + host // these route by header
	} else {
		host = envdPort + "-" + r.sandbox.ID + "." + host
	}
	return cmp.Or(os.Getenv("E2B_SANDBOX_URL"), "https://"+host)
}

func (r *Runner) envd(ctx context.Context, route string, header http.Header, body io.Reader) (io.ReadCloser, error) {
	header.Set("E2b-Sandbox-Id", r.sandbox.ID)
	header.Set("E2b-Sandbox-Port", envdPort)
	if r.sandbox.Token != "" {
		header.Set("X-Access-Token", r.sandbox.Token)
	}
	return call(ctx, http.MethodPost, r.envdURL(), route, header, body)
}

func (r *Runner) upload(ctx context.Context, path string, contents io.Reader) error {
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	form.CreateFormFile("file", path)
	head := frame.Len()
	form.Close()
	body := io.MultiReader(bytes.NewReader(frame.Bytes()[:head]), contents, bytes.NewReader(frame.Bytes()[head:]))

	query := url.Values{"path": {path}}
	if r.user() != "" {
		query.Set("username", r.user())
	}
	answer, err := r.envd(ctx, "/files?"+query.Encode(), http.Header{"Content-Type": {form.FormDataContentType()}}, body)
	if err != nil {
		return err
	}
	return answer.Close()
}

// Exec calls process.Process/Start. Like the SDK it goes through a login shell,
// which is where templates set their PATH.
func (r *Runner) Exec(ctx context.Context, c runner.Command) error {
	var start struct {
		Process struct {
			Cmd  string            `json:"cmd"`
			Args []string          `json:"args"`
			Envs map[string]string `json:"envs,omitempty"`
		} `json:"process"`
		Stdin bool `json:"stdin"`
	}
	start.Process.Cmd, start.Process.Envs = "/bin/bash", map[string]string{}
	start.Process.Args = append([]string{"-l", "-c", "printf " + runner.Mark + `; exec "$@"`, "bash"}, c.Args...)
	for _, entry := range c.Env {
		name, value, _ := strings.Cut(entry, "=")
		start.Process.Envs[name] = value
	}
	message, _ := json.Marshal(start) // plain structs
	body := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)

	header := http.Header{
		"Content-Type":             {"application/connect+json"},
		"Connect-Protocol-Version": {"1"},
		"Keepalive-Ping-Interval":  {"50"},
	}
	if r.user() != "" {
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(r.user()+":")))
	}
	stream, err := r.envd(ctx, "/process.Process/Start", header, bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer stream.Close()
	return readEvents(ctx, stream, runner.AfterMark(cmp.Or(c.Stdout, io.Discard)))
}

// readEvents follows a process to its end.
func readEvents(ctx context.Context, stream io.Reader, stdout io.Writer) error {
	var stderr runner.Buffer
	for {
		var envelope [5]byte
		if _, err := io.ReadFull(stream, envelope[:]); err != nil {
			return broken(ctx, err)
		}
		size := binary.BigEndian.Uint32(envelope[1:])
		if size > maxMessage {
			return fmt.Errorf("envd sent a message of %d bytes", size)
		}
		data := make([]byte, size)
		if _, err := io.ReadFull(stream, data); err != nil {
			return broken(ctx, err)
		}
		var m struct {
			Event struct {
				Data struct{ Stdout, Stderr []byte }
				End  *struct{ ExitCode int }
			}
			Error struct{ Code, Message string }
		}
		if err := json.Unmarshal(data, &m); err != nil {
			return fmt.Errorf("envd sent a malformed message: %w", err)
		}
		stderr.Write(m.Event.Data.Stderr)
		if _, err := stdout.Write(m.Event.Data.Stdout); err != nil {
			return err
		}
		switch {
		case m.Event.End != nil:
			return stderr.Exit(m.Event.End.ExitCode)
		case envelope[0]&endOfStream == 0:
		case m.Error.Code == "" || m.Error.Code == "unavailable":
			return broken(ctx, errors.New("the stream ended before the process"))
		default:
			return fmt.Errorf("envd refused: %.40s: %.300s", m.Error.Code, m.Error.Message)
		}
	}
}
