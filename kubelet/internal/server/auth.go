package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Reviewer is the cluster's client for SubjectAccessReviews.
type Reviewer interface {
	Create(context.Context, *authorizationv1.SubjectAccessReview, metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error)
}

// authorize admits a caller with a certificate from the cluster's authority, whom the
// cluster lets use this node's proxy. Without the API server, it admits nobody.
func authorize(reviews Reviewer, node string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil || len(r.TLS.VerifiedChains) == 0 {
			http.Error(w, "Unauthorized: a client certificate is needed", http.StatusUnauthorized)
			return
		}
		subject, verb := r.TLS.VerifiedChains[0][0].Subject, verbOf(r)
		review, err := reviews.Create(r.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: subject.CommonName, Groups: slices.Concat(subject.Organization, []string{"system:authenticated"}),
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Version: "v1", Resource: "nodes", Subresource: "proxy", Name: node},
		}}, metav1.CreateOptions{})
		switch {
		case err != nil:
			slog.Warn("A caller cannot be authorised", "user", subject.CommonName, "error", err)
			http.Error(w, "The cluster cannot be asked whether this is allowed", http.StatusServiceUnavailable)
		case !review.Status.Allowed:
			http.Error(w, fmt.Sprintf("Forbidden: %q may not %s nodes/proxy of %s", subject.CommonName, verb, node), http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// verbOf does not go by the method alone, since a WebSocket runs a command with a GET.
func verbOf(r *http.Request) string {
	if r.Method == http.MethodGet && (strings.HasPrefix(r.URL.Path, logsPath) || strings.HasPrefix(r.URL.Path, resultsPath)) {
		return "get"
	}
	return "create"
}
