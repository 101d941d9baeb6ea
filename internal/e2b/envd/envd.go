// Package envd serves the API that E2B's SDKs call for one sandbox: its processes and
// its files. It runs on the host, over package sandbox, and nothing of it is in a guest.
package envd

import (
	"context"
	"encoding/json"
	"net/http"

	"connectrpc.com/connect"

	"github.com/paddock/paddock/sandbox"
)

// Version is the version of envd that the SDKs are told. They choose features by it.
const Version = "0.6.4"

// Sandbox is what a call acts on.
type Sandbox struct {
	Guest *sandbox.Guest
	Env   map[string]string // for every process
	// Imported says that its image has a user of its own for commands.
	Imported bool
}

type sandboxKey struct{}

// For returns r as a call to s. Whoever routes a request to this package has found
// the sandbox, and has checked the caller's token or signature.
func For(r *http.Request, s Sandbox) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), sandboxKey{}, s))
}

func sandboxOf(ctx context.Context) Sandbox { return ctx.Value(sandboxKey{}).(Sandbox) }

// maxMessage bounds one message of a call. Files do not go in messages.
const maxMessage = 8 << 20

// asJSON lets messages be plain structs. The SDKs send only JSON.
var asJSON = connect.WithHandlerOptions(connect.WithCodec(jsonCodec{}), connect.WithReadMaxBytes(maxMessage))

type jsonCodec struct{}

func (jsonCodec) Name() string                             { return "json" }
func (jsonCodec) Marshal(message any) ([]byte, error)      { return json.Marshal(message) }
func (jsonCodec) Unmarshal(text []byte, message any) error { return json.Unmarshal(text, message) }
