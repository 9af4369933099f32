package gateway

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
)

// served is every part of which the gateway's caches, or the engine's, may have something. An entry outlasts both, until its pack has gone.
type served struct {
	mu    sync.Mutex
	packs map[string]map[string]trace // by the pack's name and the part's key
}

// trace is enough of a part to name its objects.
type trace struct {
	files int
	// spelled has the keys that spell values of its rows, such as their least and greatest. Other parts may have the same.
	spelled []string
}

func (s *served) note(p pack.Packed) {
	t := trace{files: len(p.Index.Files)}
	for n, f := range p.Index.Files {
		if kind := path.Ext(f.Name); kind != ".txt" && kind != ".json" && f.Size <= maxSpelled && Describes(f) {
			if key := ObjectKey(p, n); strings.HasPrefix(key, prefix+spelled) {
				t.spelled = append(t.spelled, key)
			}
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.packs == nil {
		s.packs = map[string]map[string]trace{}
	}
	if s.packs[p.Location.Pack] == nil {
		s.packs[p.Location.Pack] = map[string]trace{}
	}
	s.packs[p.Location.Pack][Key(p.Location)] = t
}

// take removes packs, and returns their parts' keys and the objects that no other part has.
func (s *served) take(packs []string) (parts, objects []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	unshared := map[string]bool{}
	for _, name := range packs {
		for key, t := range s.packs[name] {
			parts = append(parts, key)
			for n := range t.files {
				objects = append(objects, fmt.Sprintf("%s%s.%d", prefix, key, n))
			}
			for _, object := range t.spelled {
				unshared[object] = true
			}
		}
		delete(s.packs, name)
	}
	if len(unshared) > 0 {
		for _, traces := range s.packs {
			for _, t := range traces {
				for _, object := range t.spelled {
					delete(unshared, object)
				}
			}
		}
	}
	return parts, slices.AppendSeq(objects, maps.Keys(unshared))
}

// Packs returns the names of all packs that the node may have cached something of.
func (x *indexes) Packs() []string {
	x.served.mu.Lock()
	defer x.served.mu.Unlock()
	return slices.Collect(maps.Keys(x.served.packs))
}

// Drop takes packs out of the gateway's caches, and returns the objects under which the engine may have cached their rows.
// What has been read ahead goes by itself within seconds.
func (x *indexes) Drop(packs []string) (objects []string) {
	parts, objects := x.served.take(packs)
	for _, key := range parts {
		x.disk.Remove(key) // First, or a miss in memory could bring it back.
		x.memory.Remove(key)
	}
	return objects
}
