package mirror

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/dev/containers"
	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
)

func TestMain(m *testing.M) { lab.Main(m) }

// A registry as the large ones are: it has a token server, and keeps its blobs elsewhere.
func TestEveryConnectionGoesThroughTheGuestAndNoLoginDoes(t *testing.T) {
	const token = "short-lived-token"
	place := netip.AddrPortFrom(lab.InternetSpare, 5443).String()
	listener := must.Get(lab.Internet.Listen(place))
	defer listener.Close()
	server := &http.Server{TLSConfig: lab.TLSConfig(), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case r.Host == "auth.example.com" && password == containers.Password && r.FormValue("scope") == "repository:team/app:pull":
			fmt.Fprintf(w, `{"token": %q}`, token)
		case strings.HasSuffix(r.Host, "blobs.example.com"):
			fmt.Fprint(w, "layer", r.Header.Get("Authorization"))
		case r.Header.Get("Authorization") != "Bearer "+token:
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://auth.example.com/token"`)
			http.Error(w, r.Header.Get("Authorization"), http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/echo"):
			http.Error(w, token, http.StatusNotFound)
		default:
			targets := map[string]string{"good": "https://blobs", "denied": "https://denied.blobs", "plain": "http://blobs"}
			http.Redirect(w, r, targets[r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]]+".example.com/?"+token, http.StatusTemporaryRedirect)
		}
	})}
	go server.ServeTLS(listener, "", "")

	logins := t.TempDir()
	t.Setenv("DOCKER_CONFIG", logins)
	must.Do(t, os.WriteFile(logins+"/config.json", containers.Login("registry.example.com", containers.Password), 0o600))
	if _, err := New(t.Context(), []string{"other.example.com"}); err == nil {
		t.Error("a registry with no login is accepted")
	}
	m := must.Get(New(t.Context(), []string{"registry.example.com"}))
	// These names lead to the server only by way of this function.
	guard := func(ctx context.Context, _, address string) (net.Conn, error) {
		if strings.HasPrefix(address, "denied.") {
			return nil, os.ErrPermission
		}
		return new(net.Dialer).DialContext(ctx, "tcp", place)
	}
	fromGuest, stdout := io.Pipe()
	stdin, toGuest := io.Pipe()
	inGuest, ended := must.Get(net.Listen("tcp", "127.0.0.1:0")), make(chan struct{})
	defer inGuest.Close()
	go forward(inGuest, stdin, stdout)
	go func() { defer close(ended); m.Serve(fromGuest, toGuest, guard, func() {}) }()

	for request, want := range map[string]int{
		"GET 0/team/app/blobs/good": 200, "HEAD 0/team/app/manifests/good": 200,
		"GET 0/team/app/blobs/denied": 403, "GET 0/team/app/blobs/plain": 403, "GET 0/team/app/blobs/echo": 404, "GET 0/other/blobs/good": 401,
		"PUT 0/team/app/manifests/good": 403, "DELETE 0/team/app/blobs/good": 403, "GET 0/_catalog": 403, "GET 0/team/app/tags/list": 403,
		"GET 1/team/app/blobs/good": 403, "GET 0/team/%2e%2e/team/app/blobs/good": 403,
	} {
		method, path, _ := strings.Cut(request, " ")
		answer := must.Get(http.DefaultClient.Do(must.Get(http.NewRequest(method, fmt.Sprintf("http://%s/v2/%s", inGuest.Addr(), path), nil))))
		body := string(must.Get(io.ReadAll(answer.Body)))
		answer.Body.Close()
		if all := fmt.Sprint(answer.Header, body); answer.StatusCode != want || strings.Contains(all, token) || strings.Contains(all, "Basic") ||
			method == "GET" && want == 200 && body != "layer" {
			t.Errorf("%s: %d %s", request, answer.StatusCode, all)
		}
	}
	stdout.Close()
	<-ended
}
