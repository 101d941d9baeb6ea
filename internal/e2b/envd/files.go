package envd

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/paddock/paddock/sandbox"
)

const filesystemService = "/filesystem.Filesystem/"

// Files registers the filesystem's calls, and /files.
func Files(mux *http.ServeMux) {
	mux.HandleFunc("GET /files", withHTTPErrors(download))
	mux.HandleFunc("POST /files", withHTTPErrors(upload))

	handleFileCall(mux, "Stat", statFile)
	handleFileCall(mux, "MakeDir", makeDir)
	handleFileCall(mux, "Move", moveFile)
	handleFileCall(mux, "ListDir", listDir)
	handleFileCall(mux, "Remove", removeFile)

	watchers := &polledWatchers{byID: map[string]*polledWatcher{}}
	handleFileCall(mux, "CreateWatcher", watchers.create)
	handleFileCall(mux, "GetWatcherEvents", watchers.events)
	handleFileCall(mux, "RemoveWatcher", watchers.remove)
	mux.Handle(filesystemService+"WatchDir", connect.NewServerStreamHandler(filesystemService+"WatchDir", watchDir, asJSON))
}

func handleFileCall[Req, Res any](mux *http.ServeMux, name string, call func(context.Context, *sandbox.Guest, sandbox.FileOptions, *Req) (Res, error)) {
	mux.Handle(filesystemService+name, connect.NewUnaryHandler(filesystemService+name,
		func(ctx context.Context, r *connect.Request[Req]) (*connect.Response[Res], error) {
			response, err := call(ctx, sandboxOf(ctx).Guest, onBehalfOf(userOf(ctx, r.Header())), r.Msg)
			if err != nil {
				return nil, fileCallError(err)
			}
			return connect.NewResponse(&response), nil
		}, asJSON))
}

// onBehalfOf is what a user means to E2B's file calls: a home and an owner. The
// permissions are root's, and programs rely on that to write outside the home.
func onBehalfOf(user string) sandbox.FileOptions {
	return sandbox.FileOptions{User: user, Privileged: true}
}

// fromHome spells a path as package sandbox does, where a relative one is below /work.
func fromHome(name string) string {
	if name == "" || name == "~" || path.IsAbs(name) || strings.HasPrefix(name, "~/") {
		return name
	}
	return "~/" + name
}

func isUnknownUser(err error) bool {
	failure, ok := errors.AsType[*sandbox.Error](err)
	return ok && failure.Option == "User"
}

func fileCallError(err error) error {
	if isUnknownUser(err) {
		return connect.NewError(connect.CodeUnauthenticated, err)
	}
	return connectError(err)
}

type (
	pathRequest struct {
		Path  string `json:"path"`
		Depth uint32 `json:"depth"`
	}
	moveRequest struct {
		Source      string `json:"source"`
		Destination string `json:"destination"`
	}
	entryResponse struct {
		Entry *fileEntry `json:"entry"`
	}
	listDirResponse struct {
		Entries []*fileEntry `json:"entries,omitempty"`
	}
	fileEntry struct {
		Name        string            `json:"name"`
		Type        string            `json:"type"`
		Path        string            `json:"path"`
		Size        int64             `json:"size,string"`
		Mode        uint32            `json:"mode"`
		Permissions string            `json:"permissions"`
		Owner       string            `json:"owner"`
		Group       string            `json:"group"`
		Modified    time.Time         `json:"modifiedTime"`
		Target      string            `json:"symlinkTarget,omitempty"`
		Metadata    map[string]string `json:"metadata,omitempty"`
	}
)

// newFileEntry gives a link the type and mode of what it leads to, if that exists.
func newFileEntry(info sandbox.FileInfo) *fileEntry {
	mode, kind := info.Mode, "FILE_TYPE_UNSPECIFIED"
	if info.TargetMode != 0 {
		mode = info.TargetMode
	}
	switch mode.Type() {
	case 0:
		kind = "FILE_TYPE_FILE"
	case fs.ModeDir:
		kind = "FILE_TYPE_DIRECTORY"
	case fs.ModeSymlink:
		kind = "FILE_TYPE_SYMLINK"
	}
	return &fileEntry{
		path.Base(info.Path), kind, info.Path, info.Size, uint32(mode.Perm()), info.Mode.String(),
		info.Owner, info.Group, info.ModTime.UTC(), info.Target, metadataOf(info),
	}
}

// metadataAttribute starts the names of the attributes that hold E2B's metadata.
const metadataAttribute = "e2b."

func metadataOf(info sandbox.FileInfo) map[string]string {
	metadata := map[string]string{}
	for name, value := range info.Attributes {
		if key, ok := strings.CutPrefix(name, metadataAttribute); ok {
			metadata[key] = value
		}
	}
	return metadata
}

func asEntry(info sandbox.FileInfo, err error) (entryResponse, error) {
	return entryResponse{newFileEntry(info)}, err
}

// orHome is fromHome for the calls that change nothing, where no path means the home.
func (r *pathRequest) orHome() string { return fromHome(path.Clean(r.Path)) }

func statFile(ctx context.Context, g *sandbox.Guest, as sandbox.FileOptions, r *pathRequest) (entryResponse, error) {
	return asEntry(g.StatFile(ctx, r.orHome(), as))
}

func makeDir(ctx context.Context, g *sandbox.Guest, as sandbox.FileOptions, r *pathRequest) (entryResponse, error) {
	return asEntry(g.MakeFolder(ctx, fromHome(r.Path), as))
}

func moveFile(ctx context.Context, g *sandbox.Guest, as sandbox.FileOptions, r *moveRequest) (entryResponse, error) {
	return asEntry(g.MoveFile(ctx, fromHome(r.Source), fromHome(r.Destination), as))
}

func listDir(ctx context.Context, g *sandbox.Guest, as sandbox.FileOptions, r *pathRequest) (response listDirResponse, _ error) {
	list, err := g.ListFiles(ctx, r.orHome(), sandbox.ListOptions{FileOptions: as, Depth: int(r.Depth)})
	for _, info := range list {
		response.Entries = append(response.Entries, newFileEntry(info))
	}
	return response, err
}

func removeFile(ctx context.Context, g *sandbox.Guest, as sandbox.FileOptions, r *pathRequest) (none struct{}, err error) {
	if err = g.RemoveFile(ctx, fromHome(r.Path), as); errors.Is(err, sandbox.ErrNotFound) {
		return none, nil
	}
	return none, err
}
