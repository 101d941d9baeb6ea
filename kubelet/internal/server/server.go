// Package server is the kubelet's HTTPS port, by which the API server reaches logs,
// commands, ports and results. The protocols of the streams are virtual-kubelet's.
package server

import (
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net/http"
	"time"

	"github.com/virtual-kubelet/virtual-kubelet/node/api"

	"github.com/paddock/paddock/kubelet/internal/pods"
)

const (
	logsPath    = "/containerLogs/"
	resultsPath = "/results/"
	// idleTime is the kubelet's own for a stream.
	idleTime = 4 * time.Hour
)

// Options are the options of New.
type Options struct {
	Pods        *pods.Manager
	Reviews     Reviewer
	Authority   *x509.CertPool // of the callers' certificates
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
}

// New returns a server that is not listening yet.
func New(opts Options) *http.Server {
	h := handlers{opts.Pods}
	streams := api.PodHandler(api.PodHandlerConfig{
		GetContainerLogs: h.logs, RunInContainer: h.exec, PortForward: h.forward,
		StreamIdleTimeout: idleTime, StreamCreationTimeout: idleTime, // a forward takes each for the other
	}, false)
	mux := http.NewServeMux()
	mux.Handle("/", streams)
	mux.Handle(logsPath, withTail(streams))
	mux.HandleFunc("GET "+resultsPath+"{$}", h.listResults)
	mux.HandleFunc("GET "+resultsPath+"{path...}", h.sendResults)
	return &http.Server{
		Handler:           authorize(opts.Reviews, opts.Pods.Node, mux),
		TLSConfig:         &tls.Config{GetCertificate: opts.Certificate, ClientCAs: opts.Authority, ClientAuth: tls.VerifyClientCertIfGiven},
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
}

type handlers struct{ pods *pods.Manager }
