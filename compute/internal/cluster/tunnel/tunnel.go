// Package tunnel carries engines' native connections between nodes, so that an engine, which has no TLS, listens
// only on loopback. An engine connects to an Entrances port of its own node, which sends an HTTP CONNECT with the
// cluster secret to the other node's peer port, whose Exit joins the connection to its engine.
package tunnel

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
)

const (
	// openTimeout bounds each end's part in opening a tunnel. An engine waits twice as long for a greeting.
	openTimeout  = 5 * time.Second
	maxHeadBytes = 16 << 10
)

// NewID returns the identity of a new engine behind a peer port. It says where the engine is, so that a route needs
// nothing else, and no other engine ever has it, whatever ports they listen on.
func NewID(peer string) string { return peer + "/" + layout.NewID() }

// parseID reports false for an engine without a tunnel, whose identity is its address.
func parseID(id string) (peer, name string, ok bool) { return strings.Cut(id, "/") }

// readHead reads the rest of an HTTP header, and not a byte of what follows.
func readHead(r io.Reader, begun string) (string, error) {
	head := []byte(begun)
	for len(head) < maxHeadBytes {
		var b [1]byte
		if _, err := io.ReadFull(r, b[:]); err != nil {
			return "", err
		}
		head = append(head, b[0])
		if len(head) >= 4 && string(head[len(head)-4:]) == "\r\n\r\n" {
			return string(head), nil
		}
	}
	return "", errors.New("the header is too long")
}
