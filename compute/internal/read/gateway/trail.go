package gateway

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// lately is how long a request says something about the next ones.
	lately = 5 * time.Second
	// For each of the lookBack parts before the present one in which a file was read, it is expected in stride more.
	lookBack, stride = 8, 4
	trailParts       = 256
	// A query that has read manyFiles of a part is expected to read all that have up to smallFile bytes, which lie together.
	manyFiles, smallFile = 16, 512 << 10
)

// trail is which files the engine has read lately, and in which parts. It is not safe for concurrent use.
type trail struct {
	visits *simplelru.LRU[string, visit] // by the part's key
}

// visit has, by name, when each file of a part was read through, and when it was last seen to, ahead or on demand.
type visit struct{ read, settled map[string]time.Time }

// forecast is the files that are expected of a part.
type forecast struct {
	part  *storev1.Location
	names map[string]bool
}

func newTrail() trail {
	visits, _ := simplelru.NewLRU[string, visit](trailParts, nil) // Fails only for a size below one.
	return trail{visits}
}

func (t trail) visit(part string) visit {
	v, ok := t.visits.Get(part)
	if !ok {
		v = visit{map[string]time.Time{}, map[string]time.Time{}}
		t.visits.Add(part, v)
	}
	return v
}

func (t trail) settle(part, name string, now time.Time) { t.visit(part).settled[name] = now }

func (t trail) settled(part, name string, now time.Time) bool {
	v, _ := t.visits.Peek(part)
	return now.Sub(v.settled[name]) < lately
}

// step notes that a file of parts[at] is being read. If that goes on from the parts before, it returns what is expected
// from here on and not yet settled, nearest first.
func (t trail) step(parts []*storev1.Location, at int, name string, now time.Time) (forecasts []forecast) {
	if len(parts) == 0 {
		return nil
	}
	t.visit(Key(parts[at])).read[name] = now
	reach := map[string]int{}
	for _, part := range parts[max(0, at-lookBack):at] {
		v, _ := t.visits.Peek(Key(part))
		for name, when := range v.read {
			if now.Sub(when) < lately {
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
			if distance <= n && !t.settled(key, name, now) {
				names[name] = true
			}
		}
		if len(names) > 0 {
			forecasts = append(forecasts, forecast{part, names})
		}
	}
	return forecasts
}

// rest returns the small files of a part that are expected and not yet settled, if many of its files have been read.
func (t trail) rest(part pack.Packed, now time.Time) map[string]bool {
	key, names, read := Key(part.Location), map[string]bool{}, 0
	for _, when := range t.visit(key).read {
		if now.Sub(when) < lately {
			read++
		}
	}
	if read < manyFiles {
		return names
	}
	for _, f := range part.Index.Files {
		if f.Size <= smallFile && !t.settled(key, f.Name, now) {
			names[f.Name] = true
		}
	}
	return names
}
