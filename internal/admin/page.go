package admin

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed page
var pageFiles embed.FS

// page serves the status page and its assets.
func page() http.Handler {
	files, _ := fs.Sub(pageFiles, "page") // It fails only for a malformed name.
	return http.FileServerFS(files)
}
