package server

import (
	"archive/tar"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path"
	"slices"
)

func (h handlers) listResults(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain")
	for _, results := range h.pods.Results() {
		fmt.Fprintln(w, results.Path)
	}
}

// sendResults takes NAMESPACE/POD/UID, or NAMESPACE/POD for the last Pod of that name.
func (h handlers) sendResults(w http.ResponseWriter, r *http.Request) {
	wanted := path.Clean(r.PathValue("path"))
	for _, results := range slices.Backward(h.pods.Results()) {
		if wanted == results.Path || wanted == path.Dir(results.Path) {
			sendTar(w, results.Dir)
			return
		}
	}
	http.Error(w, "This node has no results of that Pod: it has not finished, or they have had their time", http.StatusNotFound)
}

func sendTar(w http.ResponseWriter, dir string) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer root.Close()
	w.Header().Set("Content-Type", "application/x-tar")
	archive := tar.NewWriter(w)
	if err := archive.AddFS(root.FS()); err != nil {
		slog.Warn("Results were not sent whole", "error", err)
		panic(http.ErrAbortHandler) // so that what was sent does not pass for all
	}
	archive.Close()
}
