// Package mirror lets a builder pull from registries with a login that never enters its
// guest. The host answers the builder's requests, over the streams of a command there.
// It makes its own connections through the guest too, so that the guard judges and logs
// each one, and only TLS passes there.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/oci/source"
)

// A Mirror is the host's end.
type Mirror struct {
	registries []name.Registry
	logins     []authn.Authenticator
}

// New finds the caller's login for each registry.
func New(ctx context.Context, registries []string) (*Mirror, error) {
	m := &Mirror{}
	for _, text := range registries {
		registry, err := name.NewRegistry(text, name.StrictValidation)
		if err != nil || strings.ContainsAny(text, `"\`) {
			return nil, errcode.Invalid.Errorf("%.100q is not the name of a registry, as ghcr.io is", text)
		}
		login, err := authn.Resolve(ctx, authn.DefaultKeychain, registry)
		if err != nil {
			return nil, fmt.Errorf("find the login for %s: %w", text, err)
		} else if login == authn.Anonymous {
			return nil, advice.Wrap(errcode.NotFound.Errorf("there is no login for %s", text), source.HowToLogIn)
		}
		m.registries, m.logins = append(m.registries, registry), append(m.logins, login)
	}
	return m, nil
}

// Config sends the builder to the mirror; see containers-registries.conf(5).
func (m *Mirror) Config() (text []byte) {
	for i, registry := range m.registries {
		prefix := strings.Replace(registry.Name(), name.DefaultRegistry, "docker.io", 1)
		text = fmt.Appendf(text, "[[registry]]\nprefix = %q\nlocation = \"%s/%d\"\ninsecure = true\n", prefix, address, i)
	}
	return text
}

// Serve answers on the streams of Command until they end. It calls ready once the
// builder can connect.
func (m *Mirror) Serve(in io.Reader, out io.Writer, dial source.Dial, ready func()) {
	upstream, slots := source.Transport(dial, nil, false), make(chan struct{}, 8)
	server := &http.Server{Protocols: protocols(), ErrorLog: log.New(io.Discard, "", 0), MaxHeaderBytes: 16 << 10}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v2/" {
			ready()
			return
		}
		slots <- struct{}{}
		defer func() { <-slots }()
		if err := m.relay(w, r, upstream); err != nil {
			refuse(w, err)
		}
	})
	listener := listenOnce(join(in, out))
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			listener.Close()
		}
	}
	server.Serve(listener)
}

// pull matches the only requests that the login is lent for.
var pull = regexp.MustCompile(`^/v2/(\d+)/([a-z0-9]+(?:[._/-]+[a-z0-9]+)*)/((?:manifests|blobs)/\w[\w.:-]*)$`)

var errNoPull = &transport.Error{StatusCode: http.StatusForbidden}

func (m *Mirror) relay(w http.ResponseWriter, r *http.Request, upstream http.RoundTripper) error {
	parts := pull.FindStringSubmatch(r.URL.Path)
	if parts == nil || strings.Contains(r.URL.Path, "..") || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return errNoPull
	}
	i, err := strconv.Atoi(parts[1])
	if err != nil || i >= len(m.registries) {
		return errNoPull
	}
	repo := m.registries[i].Repo(parts[2])
	loggedIn, err := transport.NewWithContext(r.Context(), repo.Registry, m.logins[i], upstream, []string{repo.Scope(transport.PullScope)})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(r.Context(), r.Method, "https://"+repo.RegistryStr()+"/v2/"+parts[2]+"/"+parts[3], nil)
	if err != nil {
		return err
	}
	request.Header["Accept"] = r.Header["Accept"]
	answer, err := (&http.Client{Transport: loggedIn}).Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		return &transport.Error{StatusCode: answer.StatusCode}
	}
	for _, key := range []string{"Content-Type", "Content-Length", "Docker-Content-Digest"} {
		w.Header()[key] = answer.Header[key]
	}
	if _, err := io.Copy(w, answer.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

// refuse passes on nothing that a server has said, and no URL, since either may hold a token.
func refuse(w http.ResponseWriter, err error) {
	status, why := http.StatusForbidden, "the registry, or a server that it named, cannot be reached"
	if answer, ok := errors.AsType[*transport.Error](err); ok && answer.StatusCode >= 400 {
		status, why = answer.StatusCode, "with the host's login: "+http.StatusText(answer.StatusCode)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"errors": [{"code": "UNKNOWN", "message": %q}]}`, why)
}
