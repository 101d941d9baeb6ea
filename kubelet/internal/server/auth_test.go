package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// readers lets all but "stranger" get the proxy of the node host-1, and fails for "unlucky".
type readers struct{}

func (readers) Create(_ context.Context, r *authorizationv1.SubjectAccessReview, _ metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error) {
	r.Status.Allowed = r.Spec.User != "stranger" &&
		*r.Spec.ResourceAttributes == authorizationv1.ResourceAttributes{Verb: "get", Version: "v1", Resource: "nodes", Subresource: "proxy", Name: "host-1"}
	if r.Spec.User == "unlucky" {
		return r, errors.New("the API server is away")
	}
	return r, nil
}

func TestOnlyTheClusterAdmitsACaller(t *testing.T) {
	handler := authorize(readers{}, "host-1", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, c := range []struct {
		user         string
		verified     bool
		method, path string
		want         int
	}{
		{"reader", true, "GET", "/containerLogs/a/b/c", 200}, {"reader", true, "GET", "/results/", 200},
		{"reader", false, "GET", "/results/", 401}, {"stranger", true, "GET", "/results/", 403}, {"unlucky", true, "GET", "/results/", 503},
		{"reader", true, "GET", "/exec/a/b/c", 403}, {"reader", true, "GET", "/portForward/a/b", 403}, {"reader", true, "POST", "/results/", 403},
	} {
		r, w := httptest.NewRequest(c.method, c.path, nil), httptest.NewRecorder()
		r.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{Subject: pkix.Name{CommonName: c.user}}}}
		if c.verified {
			r.TLS.VerifiedChains = append(r.TLS.VerifiedChains, r.TLS.PeerCertificates)
		}
		if handler.ServeHTTP(w, r); w.Code != c.want {
			t.Errorf("%+v: got %d", c, w.Code)
		}
	}
}
