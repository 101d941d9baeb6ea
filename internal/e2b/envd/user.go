package envd

import (
	"context"
	"net/http"
)

// userOf returns the account in the guest that a call acts as. The SDKs send it as
// the name of basic authentication, with no password.
func userOf(ctx context.Context, header http.Header) string {
	name, _, _ := (&http.Request{Header: header}).BasicAuth()
	return sandboxOf(ctx).user(name)
}

// user fills in E2B's default, or leaves that to an imported image.
func (s Sandbox) user(named string) string {
	if named == "" && !s.Imported {
		return "user"
	}
	return named
}
