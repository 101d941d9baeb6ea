package server

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/errdefs"
	"github.com/virtual-kubelet/virtual-kubelet/node/api"
	"k8s.io/utils/exec"

	"github.com/paddock/paddock/kubelet/internal/pods"
	"github.com/paddock/paddock/sandbox"
)

type tailKey struct{}

// withTail tells a tail of no lines from no tail, which virtual-kubelet's options cannot.
func withTail(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), tailKey{}, r.URL.Query().Has("tailLines"))))
	})
}

func (h handlers) logs(ctx context.Context, namespace, pod, _ string, asked api.ContainerLogOpts) (io.ReadCloser, error) {
	opts := pods.LogOptions{Follow: asked.Follow, Previous: asked.Previous, Timestamps: asked.Timestamps, Since: asked.SinceTime}
	if asked.SinceSeconds > 0 {
		opts.Since = time.Unix(time.Now().Unix()-int64(asked.SinceSeconds), 0)
	}
	if ctx.Value(tailKey{}) == true {
		opts.Tail = &asked.Tail
	}
	write, err := h.pods.Logs(namespace, pod, opts)
	if err != nil {
		return nil, err
	}
	out, in := io.Pipe()
	go func() {
		if err := write(ctx, in); ctx.Err() == nil { // a reader that leaves is no fault
			in.CloseWithError(err)
		}
		in.Close()
	}()
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(out, cmp.Or(int64(asked.LimitBytes), math.MaxInt64)), out}, nil
}

func (h handlers) exec(ctx context.Context, namespace, pod, _ string, args []string, streams api.AttachIO) error {
	if len(args) == 0 {
		return errdefs.InvalidInput("there is no command")
	}
	cmd := sandbox.Command{Args: args, Stdin: streams.Stdin(), Stdout: streams.Stdout(), Stderr: streams.Stderr()}
	if streams.TTY() {
		cmd.Terminal = terminal(ctx, streams.Resize())
	}
	status, err := h.pods.Exec(ctx, namespace, pod, cmd)
	if err == nil && status != 0 {
		return exec.CodeExitError{Err: fmt.Errorf("exit status %d", status), Code: status}
	}
	return err
}

// terminal waits a moment for the first size, which not every client sends.
func terminal(ctx context.Context, sizes <-chan api.TermSize) *sandbox.Terminal {
	resized := make(chan sandbox.WindowSize)
	go func() {
		for {
			var size api.TermSize
			select {
			case <-ctx.Done():
			case size = <-sizes:
			}
			if size == (api.TermSize{}) { // it comes without end once the client has gone
				return
			}
			select {
			case <-ctx.Done():
			case resized <- sandbox.WindowSize{Cols: int(size.Width), Rows: int(size.Height)}:
			}
		}
	}()
	t := &sandbox.Terminal{Term: "xterm", Size: sandbox.WindowSize{Cols: 80, Rows: 24}, Resized: resized}
	select {
	case t.Size = <-resized:
	case <-time.After(time.Second / 2):
	}
	return t
}

func (h handlers) forward(ctx context.Context, namespace, pod string, port int32, stream io.ReadWriteCloser) error {
	if port < 1 || port > math.MaxUint16 {
		return errdefs.InvalidInputf("%d is no port", port)
	}
	return h.pods.Forward(ctx, namespace, pod, uint16(port), stream)
}
