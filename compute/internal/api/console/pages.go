package console

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"sync"
)

//go:embed web
var embedded embed.FS

// edition changes with any of the files, none of which has a time.
var edition = sync.OnceValue(func() string {
	sum := sha256.New()
	_ = fs.WalkDir(embedded, ".", func(path string, _ fs.DirEntry, _ error) error {
		data, _ := embedded.ReadFile(path) // A folder has none.
		fmt.Fprintf(sum, "%s %d %s", path, len(data), data)
		return nil
	})
	return fmt.Sprintf(`"%x"`, sum.Sum(nil)[:12])
})

// pages need no login: they hold nothing of the cluster's.
func pages() http.HandlerFunc {
	web, _ := fs.Sub(embedded, "web") // It fails only for a malformed name.
	files := http.StripPrefix("/console", http.FileServerFS(web))
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("ETag", edition())
		files.ServeHTTP(w, r)
	}
}
