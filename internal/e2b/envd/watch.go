package envd

import (
	"context"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock/paddock/sandbox"
)

// watchKeepAlive is shorter than proxies let a quiet stream last.
const watchKeepAlive = 25 * time.Second

type (
	watchRequest struct {
		pathRequest
		Recursive    bool `json:"recursive"`
		IncludeEntry bool `json:"includeEntry"`
	}
	watchResponse struct {
		Start      *struct{}  `json:"start,omitempty"`
		Filesystem *fileEvent `json:"filesystem,omitempty"`
		KeepAlive  *struct{}  `json:"keepalive,omitempty"`
	}
	fileEvent struct {
		Name  string     `json:"name"`
		Type  string     `json:"type"`
		Entry *fileEntry `json:"entry,omitempty"`
	}
)

// begin starts a watch that lasts as long as ctx.
func (r *watchRequest) begin(ctx context.Context, g *sandbox.Guest, as sandbox.FileOptions) (next func() (*fileEvent, error), _ error) {
	watcher, err := g.WatchFiles(ctx, r.orHome(), sandbox.WatchOptions{FileOptions: as, Recursive: r.Recursive})
	if err != nil {
		return nil, err
	}
	return func() (*fileEvent, error) {
		change, err := watcher.Next()
		event := &fileEvent{Name: change.Name, Type: "EVENT_TYPE_" + strings.ToUpper(string(change.Kind))}
		if r.IncludeEntry && change.Info != nil {
			event.Entry = newFileEntry(*change.Info)
		}
		return event, err
	}, nil
}

// watchDir holds one event at a time, so a slow caller holds up the guest instead.
func watchDir(ctx context.Context, r *connect.Request[watchRequest], stream *connect.ServerStream[watchResponse]) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	next, err := r.Msg.begin(ctx, sandboxOf(ctx).Guest, onBehalfOf(userOf(ctx, r.Header())))
	if err != nil {
		return fileCallError(err)
	}
	events := make(chan *fileEvent)
	go func() {
		for ctx.Err() == nil {
			event, err := next()
			if err != nil {
				end(err)
				return
			}
			select {
			case events <- event:
			case <-ctx.Done():
			}
		}
	}()
	quiet := time.Tick(watchKeepAlive)
	for err = stream.Send(&watchResponse{Start: &struct{}{}}); err == nil; {
		select {
		case event := <-events:
			err = stream.Send(&watchResponse{Filesystem: event})
		case <-quiet:
			err = stream.Send(&watchResponse{KeepAlive: &struct{}{}})
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return fileCallError(err)
}
