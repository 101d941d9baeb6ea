package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/guest/client"
	"github.com/paddock/paddock/internal/guest/wire"
)

// Unpack has a throwaway make a root filesystem of the tars that layers writes.
func (g *Guest) Unpack(ctx context.Context, request wire.Unpacking, layers func(context.Context, io.Writer) error) (made wire.Unpacked, _ error) {
	conn, err := g.Dial(ctx)
	if err != nil {
		return made, err
	}
	defer conn.Close()
	limit := 20*time.Minute + time.Duration(request.Length()>>20)*time.Second // ample for emulation
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errcode.Timeout.Errorf("the guest has not unpacked the image within %s", limit))
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	header, _ := json.Marshal(request)
	stream, feed := io.Pipe()
	fed := make(chan struct{})
	go func() {
		defer close(fed)
		if err := layers(ctx, feed); err != nil && !errors.Is(err, io.ErrClosedPipe) {
			fail(err)
		}
		feed.Close()
	}()
	stdout, stderr := &printable.Head{Limit: 64 << 10}, new(printable.Head)
	status, err := conn.Run(ctx, client.Command{
		Args: wire.UnpackCommand, Setting: wire.Tool, Dir: "/", Stdin: io.MultiReader(bytes.NewReader(header), stream), Stdout: stdout, Stderr: stderr,
	})
	stream.Close()
	<-fed
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return made, err
	}
	if status != 0 || json.Unmarshal(stdout.Text, &made) != nil {
		return made, fmt.Errorf("unpack the image: status %d: %s", status, printable.Line(string(stderr.Text)))
	}
	if made.Failure == "" {
		return made, nil
	}
	err = fmt.Errorf("unpack the image: %.500s", printable.Line(made.Failure))
	if made.TooLarge {
		return made, advice.WithOption(errcode.Limit.Wrap(err), "MaxSize")
	}
	return made, errcode.Invalid.Wrap(err)
}
