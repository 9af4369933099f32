package parse

import (
	"crypto/sha256"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// shapeKey is the hash of a skeleton. The cache so keeps nothing of a statement's text.
type shapeKey = [sha256.Size]byte

// treeCache keeps the trees that were used last, up to a number of bytes. It is safe for concurrent use.
type treeCache struct {
	maxBytes int

	mu    sync.Mutex
	trees *simplelru.LRU[shapeKey, *tree]
	bytes int
}

func newTreeCache(maxBytes int) *treeCache {
	c := &treeCache{maxBytes: maxBytes}
	c.trees, _ = simplelru.NewLRU(math.MaxInt, func(_ shapeKey, t *tree) { c.bytes -= t.bytes() }) // Only a size below 1 fails.
	return c
}

func (c *treeCache) get(key shapeKey) (*tree, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.trees.Get(key)
}

// put keeps a tree, unless it would push out more than a quarter of the others.
func (c *treeCache) put(key shapeKey, t *tree) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.bytes() > c.maxBytes/4 || c.trees.Contains(key) {
		return
	}
	c.trees.Add(key, t)
	c.bytes += t.bytes()
	for c.bytes > c.maxBytes {
		c.trees.RemoveOldest()
	}
}
