package envd

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect"

	"github.com/paddock/paddock/sandbox"
)

// fileFailure is how /files fails.
type fileFailure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (f *fileFailure) Error() string { return f.Message }

func badFileRequest(format string, args ...any) error {
	return &fileFailure{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// fileStatuses choose the exception that an SDK throws. It takes 502 to mean that the
// sandbox has gone.
var fileStatuses = map[connect.Code]int{
	connect.CodeInvalidArgument:   http.StatusBadRequest,
	connect.CodeUnauthenticated:   http.StatusUnauthorized,
	connect.CodePermissionDenied:  http.StatusForbidden,
	connect.CodeNotFound:          http.StatusNotFound,
	connect.CodeAlreadyExists:     http.StatusConflict,
	connect.CodeResourceExhausted: http.StatusInsufficientStorage,
	connect.CodeUnavailable:       http.StatusBadGateway,
	connect.CodeDeadlineExceeded:  http.StatusGatewayTimeout,
}

// withHTTPErrors also keeps a browser from running anything in an answer, since a guest
// wrote it and the origin is the API's.
func withHTTPErrors(serve func(http.ResponseWriter, *http.Request, sandbox.FileOptions) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		// Only the query names the user, since a signature covers nothing else.
		err := serve(w, r, onBehalfOf(sandboxOf(r.Context()).user(r.URL.Query().Get("username"))))
		if err == nil {
			return
		}
		failure, ok := errors.AsType[*fileFailure](err)
		if !ok {
			failure = &fileFailure{cmp.Or(fileStatuses[connect.CodeOf(fileCallError(err))], http.StatusInternalServerError), err.Error()}
		}
		answerAboutFiles(w, failure.Code, failure)
	}
}

func answerAboutFiles[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a caller that has gone needs none
}
