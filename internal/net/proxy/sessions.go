package proxy

import (
	"hash/maphash"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const maxSessions = 1 << 16

// affinity is the node that a client's connection, or its session, last used.
type affinity = atomic.Pointer[node]

// sessions keeps the most recently used sessions on their nodes, which hold their settings and temporary tables.
// Two that share a key merely share a node.
type sessions struct {
	seed maphash.Seed

	mu   sync.Mutex
	byID *simplelru.LRU[uint64, *affinity]
}

func newSessions() *sessions {
	byID, _ := simplelru.NewLRU[uint64, *affinity](maxSessions, nil) // Fails only for a size below one.
	return &sessions{seed: maphash.MakeSeed(), byID: byID}
}

// of returns the affinity of the session that a URL's query names, or nil if it names none.
func (s *sessions) of(rawQuery string) *affinity {
	id := sessionID(rawQuery)
	if id == "" {
		return nil
	}
	key := maphash.String(s.seed, id)
	s.mu.Lock()
	defer s.mu.Unlock()
	a, ok := s.byID.Get(key)
	if !ok {
		a = new(affinity)
		s.byID.Add(key, a)
	}
	return a
}

func sessionID(rawQuery string) string {
	for param := range strings.SplitSeq(rawQuery, "&") {
		if escaped, ok := strings.CutPrefix(param, "session_id="); ok {
			id, _ := url.QueryUnescape(escaped) // The node refuses a bad one.
			return id
		}
	}
	return ""
}
