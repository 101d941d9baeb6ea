package e2b

import (
	"net/http"
	"time"

	"github.com/paddock/paddock/internal/e2b/envd"
	"github.com/paddock/paddock/internal/e2b/fleet"
)

func (s *Server) envdRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	envd.Processes(mux)
	envd.Files(mux)
	mux.HandleFunc("/", unknownCall)
	return mux
}

// serveEnvd serves a sandbox's own API. The ID is empty in a signed URL that names none.
func (s *Server) serveEnvd(w *response, r *http.Request, id string) {
	makeInert(w.Header())
	found, _, err := s.Fleet.Get(id)
	switch {
	case id != "" && err != nil:
		refuseAbsent(w, id)
		return
	case matches(r.Header.Get("X-Access-Token"), found.Token):
	case r.URL.Path == "/files" && r.URL.Query().Has("signature"):
		candidates := []fleet.Record{found}
		if id == "" {
			candidates = s.Fleet.List(fleet.Running, fleet.Paused)
		}
		if found, err = signer(r, candidates); err != nil {
			refuse(w, http.StatusUnauthorized, "%v", err)
			return
		}
		r.Header.Del("Authorization")                      // it names a user, and is not signed
		w.Header().Set("Access-Control-Allow-Origin", "*") // such a URL is made to be given to a page
	default:
		refuse(w, http.StatusUnauthorized, "the sandbox's access token is missing or wrong")
		return
	}
	if r.URL.Path == "/health" {
		s.health(w, r, id)
		return
	}
	s.inSession(w, r, found, func(session *fleet.Session) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.envd.ServeHTTP(w, envd.For(r, envd.Sandbox{Guest: session.Guest, Env: found.Env, Imported: session.Imported()}))
		})
	})
}

// health wakes nothing.
func (s *Server) health(w http.ResponseWriter, r *http.Request, id string) {
	if up, err := s.Fleet.IsUp(r.Context(), id); err != nil {
		s.fail(w, err)
	} else if !up {
		refuseAbsent(w, id)
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
}

// wokenFor is the least that a sandbox lives once a request has woken it.
const wokenFor = 5 * time.Minute

// inSession serves a request that has been authenticated, for as long as the sandbox runs.
func (s *Server) inSession(w *response, r *http.Request, found fleet.Record, handler func(*fleet.Session) http.Handler) {
	if found.State == fleet.Paused && found.AutoResume {
		if _, _, err := s.Fleet.Connect(r.Context(), found.ID, max(found.Timeout, wokenFor), true); err != nil {
			s.fail(w, err)
			return
		}
	}
	if _, session, _ := s.Fleet.Get(found.ID); session == nil || w.during(session.Context, r, handler(session)) {
		refuseAbsent(w, found.ID)
	}
}
