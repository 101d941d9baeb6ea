package e2b

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/paddock/paddock/internal/bench/runner"
)

// statusError is an answer other than success.
type statusError struct {
	status  int
	message string
}

func (e statusError) Error() string { return fmt.Sprintf("E2B answered %d: %s", e.status, e.message) }

// Is treats the answers of an overloaded service or a failing proxy as no answer.
func (e statusError) Is(target error) bool {
	return target == runner.ErrLost && (e.status >= 500 && e.status <= 504 || e.status == http.StatusTooManyRequests)
}

func notFound(err error) bool {
	refusal, _ := errors.AsType[statusError](err)
	return refusal.status == http.StatusNotFound
}

// call returns the body of a successful answer. It follows no redirect, which
// would carry the credentials in header to another host.
func call(ctx context.Context, method, base, route string, header http.Header, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(base, "/")+route, body)
	if err != nil {
		return nil, err
	}
	req.Header = header
	req.Header.Set("User-Agent", "paddock-bench")
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, broken(ctx, err)
	}
	if resp.StatusCode/100 == 2 {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 1000))
	detail := struct{ Message string }{strings.TrimSpace(string(text))}
	json.Unmarshal(text, &detail) // a proxy answers in plain text
	return nil, statusError{resp.StatusCode, detail.Message}
}

func broken(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %v", runner.ErrLost, err)
}
