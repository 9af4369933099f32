package gateway

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// recentFor is how long a request says something about the next ones.
	recentFor = 5 * time.Second
	// For each of the lookBack parts before the present one in which a file was read, it is expected in stride more.
	lookBack, stride = 8, 4
	historyParts     = 256
	// A query that has read manyFiles of a part is expected to read all that have up to smallFile bytes, which lie together.
	manyFiles, smallFile = 16, 512 << 10
)

// history records which files the engine has read recently, and in which parts, and predicts the next ones from that.
// It does no I/O, and is not safe for concurrent use.
type history struct {
	parts *simplelru.LRU[string, partHistory] // by the part's key
}

// partHistory has two times for each file of a part, by name: when the engine last read much of it, and when it was last handled.
// A file is handled once it needs no reading ahead: it has been fetched, ahead or on demand, or was found in the engine's cache.
type partHistory struct{ read, handled map[string]time.Time }

// forecast is the files that are expected of a part.
type forecast struct {
	part  *storev1.Location
	names map[string]bool
}

func newHistory() history {
	parts, _ := simplelru.NewLRU[string, partHistory](historyParts, nil) // Fails only for a size below one.
	return history{parts}
}

func (h history) of(part string) partHistory {
	v, ok := h.parts.Get(part)
	if !ok {
		v = partHistory{map[string]time.Time{}, map[string]time.Time{}}
		h.parts.Add(part, v)
	}
	return v
}

func (h history) markHandled(part, name string, now time.Time) { h.of(part).handled[name] = now }

func (h history) handled(part, name string, now time.Time) bool {
	v, _ := h.parts.Peek(part)
	return now.Sub(v.handled[name]) < recentFor
}

// recordRead notes that a file of parts[at] is being read. If that goes on from the parts before, it returns what is expected
// from here on and not yet handled, nearest first.
func (h history) recordRead(parts []*storev1.Location, at int, name string, now time.Time) (forecasts []forecast) {
	if len(parts) == 0 {
		return nil
	}
	h.of(Key(parts[at])).read[name] = now
	reach := map[string]int{}
	for _, part := range parts[max(0, at-lookBack):at] {
		v, _ := h.parts.Peek(Key(part))
		for name, when := range v.read {
			if now.Sub(when) < recentFor {
				reach[name] += stride
			}
		}
	}
	if reach[name] == 0 {
		return nil
	}
	for distance, part := range parts[at:min(len(parts), at+reach[name]+1)] {
		key, names := Key(part), map[string]bool{}
		for name, n := range reach {
			if distance <= n && !h.handled(key, name, now) {
				names[name] = true
			}
		}
		if len(names) > 0 {
			forecasts = append(forecasts, forecast{part, names})
		}
	}
	return forecasts
}

// restOfPart returns the small files of a part that are expected and not yet handled, if many of its files have been read.
func (h history) restOfPart(part pack.Packed, now time.Time) map[string]bool {
	key, names, read := Key(part.Location), map[string]bool{}, 0
	for _, when := range h.of(key).read {
		if now.Sub(when) < recentFor {
			read++
		}
	}
	if read < manyFiles {
		return names
	}
	for _, f := range part.Index.Files {
		if f.Size <= smallFile && !h.handled(key, f.Name, now) {
			names[f.Name] = true
		}
	}
	return names
}
