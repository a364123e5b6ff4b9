package server

import (
	"embed"
	"net/http"
)

//go:embed web openapi.json
var files embed.FS

// addPages serves the embedded files. The dashboard keeps its place in the fragment
// and uses relative URLs, so a proxy may put it under any path.
func addPages(mux *http.ServeMux) {
	for pattern, name := range map[string]string{"/{$}": "web/index.html", apiRoot + "/openapi.json": "openapi.json"} {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, name) })
	}
	mux.HandleFunc("GET /web/{name}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, files, "web/"+r.PathValue("name"))
	})
}
