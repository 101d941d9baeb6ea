package mirror

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"

	"github.com/paddock/paddock/internal/guest/wire"
)

// Command runs Forward in a guest.
var Command = []string{wire.Program, "mirror"}

const address = "127.0.0.1:5000"

// Forward is the guest's end. It passes the builder's requests on, as one HTTP/2 connection.
func Forward(ctx context.Context, in io.Reader, out io.Writer) error {
	if self, _ := os.Executable(); self != wire.Program {
		return errors.New("mirror runs only inside a guest")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	return forward(listener, in, out)
}

func forward(listener net.Listener, in io.Reader, out io.Writer) error {
	host := listenOnce(join(in, out))
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "host"})
	proxy.Transport = &http.Transport{
		Protocols: protocols(), MaxConnsPerHost: 1,
		DialContext: func(context.Context, string, string) (net.Conn, error) { return host.Accept() },
	}
	greeting, err := (&http.Client{Transport: proxy.Transport}).Get("http://host/v2/")
	if err != nil {
		return err
	}
	greeting.Body.Close()
	return http.Serve(listener, proxy)
}

func protocols() *http.Protocols {
	var p http.Protocols
	p.SetUnencryptedHTTP2(true)
	return &p
}

// join makes two streams a connection.
func join(in io.Reader, out io.Writer) net.Conn {
	near, far := net.Pipe()
	go func() { defer far.Close(); io.Copy(far, in) }()
	go func() { defer far.Close(); io.Copy(out, far) }()
	return near
}

// once is a listener with one connection.
type once struct {
	conns chan net.Conn
	close func()
}

func listenOnce(conn net.Conn) once {
	conns := make(chan net.Conn, 1)
	conns <- conn
	return once{conns, sync.OnceFunc(func() { close(conns) })}
}

func (o once) Accept() (net.Conn, error) {
	if conn, open := <-o.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (o once) Close() error   { o.close(); return nil }
func (o once) Addr() net.Addr { return &net.UnixAddr{} }
