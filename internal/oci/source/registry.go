package source

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
)

// silence is how long a registry may send nothing.
const silence = time.Minute

type registry struct {
	repo   name.Repository
	puller *remote.Puller
}

func openRegistry(ctx context.Context, reference string, opts Options) (*Image, error) {
	if info, err := os.Stat(reference); err == nil && info.Mode().IsRegular() && strings.Contains(reference, ".t") {
		return nil, advice.Wrap(errcode.Invalid.Errorf("that is a file"), "Write %s:FILE or %s:FILE.", DockerArchive, ociArchive)
	}
	ref, err := name.ParseReference(reference)
	if err != nil {
		return nil, advice.Wrap(errcode.Invalid.Errorf("that is no reference to an image"),
			"Write REGISTRY/NAME:TAG in lower case, %s:FILE or %s:FILE.", DockerArchive, ociArchive)
	}
	r := registry{repo: ref.Context()}
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	r.puller, err = remote.NewPuller(
		remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("paddock"),
		remote.WithTransport(Transport(dialer.DialContext, http.ProxyFromEnvironment, isLoopback(r.repo.RegistryStr()))),
		// A rate limit lasts hours, and asking again counts against it.
		remote.WithRetryStatusCodes(http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout))
	if err != nil {
		return nil, err
	}
	top, err := r.puller.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	image, err := resolve(ctx, r, top.Manifest, opts.Arch)
	if err != nil {
		return nil, err
	}
	image.Source, image.cache = ref.Name(), opts.Cache
	return image, nil
}

func (r registry) manifest(ctx context.Context, digest v1.Hash) ([]byte, error) {
	found, err := r.puller.Get(ctx, r.repo.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return found.Manifest, nil
}

func (r registry) blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.repo.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, _ := netip.ParseAddr(host)
	return host == "localhost" || addr.IsLoopback()
}

// Dial connects to HOST:PORT.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Transport returns one that gives up on a silent server, and refuses plain HTTP. With
// local, it allows that on loopback.
func Transport(dial Dial, proxy func(*http.Request) (*url.URL, error), local bool) http.RoundTripper {
	return strict{&http.Transport{DialContext: dial, Proxy: proxy, IdleConnTimeout: silence}, local}
}

type strict struct {
	http.RoundTripper
	local bool
}

var errSilent = errcode.Timeout.Errorf("the registry has sent nothing for %s", silence)

func (s strict) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "https" && !(s.local && isLoopback(r.URL.Host)) {
		return nil, fmt.Errorf("%s is not reached without TLS", r.URL.Host)
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	timer := time.AfterFunc(silence, func() { cancel(errSilent) })
	response, err := s.RoundTripper.RoundTrip(r.WithContext(ctx))
	if timer.Stop(); err != nil {
		cancel(nil)
		return nil, err
	}
	if strings.HasSuffix(path.Dir(r.URL.Path), "/manifests") {
		response.Body = http.MaxBytesReader(nil, response.Body, int64(maxDocument))
	}
	response.Body = watched{response.Body, timer, cancel}
	return response, nil
}

type watched struct {
	io.ReadCloser
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func (w watched) Read(p []byte) (int, error) {
	w.timer.Reset(silence)
	defer w.timer.Stop()
	return w.ReadCloser.Read(p)
}

func (w watched) Close() error {
	defer w.cancel(nil)
	return w.ReadCloser.Close()
}

// HowToLogIn is the advice for a registry that wants a login.
const HowToLogIn = "Log in with `docker login` or `skopeo login`. Under sudo, root's logins count, unless DOCKER_CONFIG names the folder of others."

// explain puts what a registry has answered into a user's terms.
func explain(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return advice.Wrap(err, "If the registry has an authority of its own, add that to the host's, or name its file in SSL_CERT_FILE.")
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return errcode.Limit.Errorf("its manifest is larger than %s", maxDocument)
	}
	answer, ok := errors.AsType[*transport.Error](err)
	if !ok || answer.Request == nil {
		return err
	}
	switch host := answer.Request.URL.Host; answer.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return advice.Wrap(errcode.Permission.Errorf("%s refused the login, or wants one, or has no such image (%.300s)", host, answer),
			HowToLogIn)
	case http.StatusTooManyRequests:
		return advice.Wrap(errcode.Limit.Errorf("%s has a rate limit, which has been reached (%.300s)", host, answer),
			"Try again later, or log in for a higher one. The layers that have arrived are kept.")
	case http.StatusNotFound:
		return errcode.NotFound.Errorf("%s has no such image (%.300s)", host, answer)
	}
	return fmt.Errorf("%.500s", err)
}
