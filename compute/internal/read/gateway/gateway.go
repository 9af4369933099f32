// Package gateway is the only S3 that the engine sees: a loopback server that turns a file of a part into
// a checked range of a pack. The real credentials stay on this side.
package gateway

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tidehouse/tidehouse/compute/internal/read/lakerelay"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	bucket = "gateway"
	prefix = "p/"
	// spelled begins a key that holds its file's content, of at most maxSpelled bytes.
	spelled    = "is/_"
	maxSpelled = 512
)

// Gateway is a running gateway.
type Gateway struct {
	*lookahead
	stop   context.CancelFunc
	log    *slog.Logger
	server *http.Server
	// suspects are the objects whose replies have broken off at a bad block.
	suspects *lru.Cache[string, bool]
	served   atomic.Uint64
	// Endpoint and AccessKey are what the engine's disks need.
	Endpoint, AccessKey string
	// Lakes is the engine's way to the files of Iceberg tables.
	Lakes *lakerelay.Relay
}

// Start serves the packs of source, and caches up to budget bytes in memory and dir.
func Start(source pack.Source, dir string, budget int64, log *slog.Logger) (*Gateway, error) {
	lakes, err := lakerelay.Start()
	if err != nil {
		return nil, err
	}
	alive, stop := context.WithCancel(context.Background())
	x, err := newIndexes(alive, source, dir, budget)
	var ln net.Listener
	if err == nil {
		ln, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		stop()
		lakes.Close()
		return nil, err
	}
	g := &Gateway{lookahead: newLookahead(alive, x), stop: stop, log: log, AccessKey: rand.Text(), Endpoint: fmt.Sprintf("http://%s/%s/%s", ln.Addr(), bucket, prefix)}
	g.Lakes = lakes
	g.suspects, _ = lru.New[string, bool](1024) // Fails only for a size below one.
	g.server = &http.Server{Handler: g, ReadHeaderTimeout: time.Minute}
	go func() { _ = g.server.Serve(ln) }()
	return g, nil
}

// Served counts the bytes that the engine has asked for.
func (g *Gateway) Served() uint64 { return g.served.Load() }

// Close stops serving.
func (g *Gateway) Close() {
	g.stop()
	g.Lakes.Close()
	g.server.Close()
}

// Describes reports whether a part's file is one of those that say what the part holds. The engine reads them all as it
// loads the part, and checks no sums in most.
func Describes(f *storev1.PartFile) bool {
	kind := path.Ext(f.Name)
	return kind != ".bin" && kind != ".cidx" && !strings.HasPrefix(kind, ".cmrk") && !strings.HasPrefix(path.Base(f.Name), "skp_idx")
}

// ObjectKey is the key under which the engine finds a part's nth file. The engine's cache uses it too, so all mounts of a
// part share what is cached. A tiny file's key spells its content, so that all parts with such a file share it.
func ObjectKey(part pack.Packed, n int) string {
	if f := part.Index.Files[n]; f.Size <= maxSpelled && len(f.Checksums) == 0 && Describes(f) {
		return prefix + spelled + base64.RawURLEncoding.EncodeToString(f.Inline)
	}
	return fmt.Sprintf("%s%s.%d", prefix, Key(part.Location), n)
}

// find returns the part that a request's path names, and the number of its file.
func (g *Gateway) find(ctx context.Context, path string) (pack.Packed, int, error) {
	if text, ok := strings.CutPrefix(path, "/"+bucket+"/"+prefix+spelled); ok {
		data, err := base64.RawURLEncoding.DecodeString(text)
		return pack.Packed{Index: &storev1.PartIndex{Files: []*storev1.PartFile{{Size: uint64(len(data)), Inline: data}}}}, 0, err
	}
	at, n, ok := parseKey(path)
	if !ok {
		return pack.Packed{}, 0, errors.New("that is no file of a part")
	}
	part, err := g.Index(ctx, at)
	if err == nil && n >= len(part.Index.Files) {
		err = fmt.Errorf("part %s has no file %d", Key(at), n)
	}
	return part, n, err
}

func parseKey(path string) (*storev1.Location, int, bool) {
	key, ok := strings.CutPrefix(path, "/"+bucket+"/"+prefix)
	fields := strings.Split(key, ".")
	if !ok || len(fields) != 4 {
		return nil, 0, false
	}
	offset, err1 := strconv.ParseUint(fields[1], 10, 63)
	length, err2 := strconv.ParseUint(fields[2], 10, 31)
	n, err3 := strconv.ParseUint(fields[3], 10, 31)
	return &storev1.Location{Pack: fields[0], Offset: offset, Length: length}, int(n), errors.Join(err1, err2, err3) == nil
}

// parseRange reads "bytes=first-" or "bytes=first-last" as [from, to) within size.
func parseRange(header string, size uint64) (from, to uint64) {
	first, last, _ := strings.Cut(strings.TrimPrefix(header, "bytes="), "-")
	from, _ = strconv.ParseUint(first, 10, 63)
	to = size
	if n, err := strconv.ParseUint(last, 10, 63); err == nil {
		to = min(size, n+1)
	}
	return min(from, to), to
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	accessKey, _, _ := strings.Cut(credential, "/")
	if subtle.ConstantTimeCompare([]byte(accessKey), []byte(g.AccessKey)) != 1 || r.Method != http.MethodGet {
		refuse(w, errors.New("only this node's engine may read here"))
		return
	}
	part, n, err := g.find(r.Context(), r.URL.Path)
	reply := &rangeReply{w: w}
	if err == nil {
		reply.size = part.Index.Files[n].Size
		reply.from, reply.to = parseRange(r.Header.Get("Range"), reply.size)
		g.served.Add(reply.to - reply.from)
		if data := g.read(r.Context(), part, n, reply.from, reply.to); len(data) > 0 {
			_, _ = reply.Write(data) // The engine asks again if the reply breaks off.
			return
		}
	}
	if err == nil && g.suspects.Contains(r.URL.Path) { // Checked before the header, while the reason can still be told.
		err = part.Copy(r.Context(), io.Discard, g.source, n, reply.from, reply.to)
	}
	if err == nil {
		err = part.Copy(r.Context(), reply, g.source, n, reply.from, reply.to)
	}
	if err == nil || r.Context().Err() != nil {
		return
	}
	g.log.Warn("cannot read a part", "error", err)
	if reply.begun {
		// The engine asks again for the same range, and must then get the reason.
		if errors.Is(err, seal.ErrCorrupt) {
			g.suspects.Add(r.URL.Path, true)
		}
		panic(http.ErrAbortHandler)
	}
	refuse(w, err)
}

// refuse answers with an S3 error that the engine passes on to the user. The S3 client has already retried.
func refuse(w http.ResponseWriter, err error) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(http.StatusBadRequest)
	fmt.Fprintf(w, "<Error><Code>InvalidRequest</Code><Message>%s</Message></Error>", html.EscapeString(err.Error()))
}

// rangeReply holds the header back until there are good bytes to send.
type rangeReply struct {
	w              http.ResponseWriter
	from, to, size uint64
	begun          bool
}

func (r *rangeReply) Write(p []byte) (int, error) {
	if !r.begun {
		r.begun = true
		r.w.Header().Set("Content-Type", "application/octet-stream")
		r.w.Header().Set("Content-Length", strconv.FormatUint(r.to-r.from, 10))
		r.w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", r.from, r.to-1, r.size))
		r.w.WriteHeader(http.StatusPartialContent)
	}
	return r.w.Write(p)
}
