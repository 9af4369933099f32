package gateway

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
)

// inventory lists every part of which the gateway's caches, or the engine's, may have something. An entry stays when those evict the
// part, and goes only once its pack has been collected.
type inventory struct {
	mu    sync.Mutex
	packs map[string]map[string]partObjects // by the pack's name and the part's key
}

// partObjects is enough of a part to name its objects.
type partObjects struct {
	files int
	// literals has the keys that contain values of its rows, such as their least and greatest. Other parts may have the same.
	literals []string
}

func (s *inventory) add(p pack.Packed) {
	t := partObjects{files: len(p.Index.Files)}
	for n, f := range p.Index.Files {
		if kind := path.Ext(f.Name); kind != ".txt" && kind != ".json" && f.Size <= maxLiteralBytes && Describes(f) {
			if key := ObjectKey(p, n); strings.HasPrefix(key, literalPrefix) {
				t.literals = append(t.literals, key)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.packs == nil {
		s.packs = map[string]map[string]partObjects{}
	}
	if s.packs[p.Location.Pack] == nil {
		s.packs[p.Location.Pack] = map[string]partObjects{}
	}
	s.packs[p.Location.Pack][Key(p.Location)] = t
}

// take removes packs, and returns their parts' keys and the objects that no other part has.
func (s *inventory) take(packs []string) (parts, objects []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	unshared := map[string]bool{}
	for _, name := range packs {
		for key, t := range s.packs[name] {
			parts = append(parts, key)
			for n := range t.files {
				objects = append(objects, numberedKey(key, n))
			}
			for _, object := range t.literals {
				unshared[object] = true
			}
		}
		delete(s.packs, name)
	}
	if len(unshared) > 0 {
		for _, entries := range s.packs {
			for _, t := range entries {
				for _, object := range t.literals {
					delete(unshared, object)
				}
			}
		}
	}
	return parts, slices.AppendSeq(objects, maps.Keys(unshared))
}

func (s *inventory) packNames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.packs))
}
