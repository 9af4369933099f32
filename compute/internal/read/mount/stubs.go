package mount

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// stubs keeps, for each part in use, a folder of the small files that tell the engine where the part's
// real files are. Mounts link to the folders and share them.
type stubs struct {
	dir     string
	gateway *gateway.Gateway

	mu     sync.Mutex
	byPart map[string]*stub
	made   uint64
}

// stub is the folder of one part.
type stub struct {
	at   *storev1.Location
	key  string
	path string
	refs int // guarded by stubs.mu

	mu    sync.Mutex
	files []string // nil until the folder is complete
}

// acquire returns the part's finished folder, which stays until it is released.
func (s *stubs) acquire(ctx context.Context, at *storev1.Location) (*stub, error) {
	key := gateway.Key(at)
	s.mu.Lock()
	st := s.byPart[key]
	if st == nil {
		// A fresh path each time: the last folder for this part may still be being deleted.
		s.made++
		st = &stub{at: at, key: key, path: filepath.Join(s.dir, strconv.FormatUint(s.made, 36))}
		s.byPart[key] = st
	}
	st.refs++
	s.mu.Unlock()
	if err := st.write(ctx, s.gateway); err != nil {
		s.release(st)
		return nil, err
	}
	return st, nil
}

// release undoes one acquire, and deletes the folder after the last.
func (s *stubs) release(st *stub) {
	s.mu.Lock()
	st.refs--
	unused := st.refs == 0
	if unused {
		delete(s.byPart, st.key)
	}
	s.mu.Unlock()
	if unused {
		_ = os.RemoveAll(st.path)
	}
}

// among returns those of these packs that have a stub.
func (s *stubs) among(packs map[string]bool) map[string]bool {
	found := map[string]bool{}
	if len(packs) == 0 {
		return found
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range s.byPart {
		if packs[st.at.Pack] {
			found[st.at.Pack] = true
		}
	}
	return found
}

// write makes the folder, unless that is done.
func (st *stub) write(ctx context.Context, g *gateway.Gateway) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.files != nil {
		return nil
	}
	part, err := g.Index(ctx, st.at)
	if err != nil {
		return err
	}
	var files []string
	folders := map[string]bool{}
	for n, f := range part.Index.Files {
		if !filepath.IsLocal(f.Name) {
			return fmt.Errorf("part %s has a file outside its folder: %q", st.key, f.Name)
		}
		path := filepath.Join(st.path, f.Name)
		if folder := filepath.Dir(path); !folders[folder] {
			if err := os.MkdirAll(folder, 0o700); err != nil {
				return err
			}
			folders[folder] = true
		}
		// Version 5 of the engine's metadata file: one object and the total size, that object, no other links, writable.
		text := fmt.Appendf(nil, "5\n1\t%d\n%d\t%s\n0\n0\n\n", f.Size, f.Size, gateway.ObjectKey(part, n))
		if err := os.WriteFile(path, text, 0o600); err != nil {
			return err
		}
		files = append(files, path)
	}
	st.files = files
	return nil
}

// intact checks that no file has vanished. The engine would load such a part all the same, and read
// defaults for the columns that it misses.
func (st *stub) intact() error {
	for _, path := range st.files {
		if _, err := os.Lstat(path); err != nil {
			return err
		}
	}
	return nil
}
