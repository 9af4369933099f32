package pack

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
)

// Extract writes the part's files into dir, checked, with at most one request.
func (p Packed) Extract(ctx context.Context, src Source, dir string) error {
	run := &fileRun{src: src}
	for _, f := range p.Index.Files {
		if len(f.Checksums) > 0 {
			run.end = max(run.end, int64(f.Offset+f.Size))
		}
	}
	defer run.Close()
	for n, f := range p.Index.Files {
		if !filepath.IsLocal(f.Name) {
			return fmt.Errorf("a part in %s has a file outside its folder: %q", layout.Pack(p.Location.Pack), f.Name)
		}
		path := filepath.Join(dir, f.Name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		out, err := os.Create(path)
		if err != nil {
			return err
		}
		if err := p.Copy(ctx, out, run, n, 0, f.Size); err != nil {
			out.Close()
			return err
		}
		if err := out.Close(); err != nil {
			return err
		}
	}
	return nil
}
