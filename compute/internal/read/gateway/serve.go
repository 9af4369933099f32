package gateway

import (
	"context"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// find returns the part that a request's path names, and the number of its file.
func (g *Gateway) find(ctx context.Context, path string) (pack.Packed, int, error) {
	if text, ok := strings.CutPrefix(path, "/"+bucket+"/"+literalPrefix); ok {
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

// ServeHTTP answers the engine's GET of a range of a file.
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
		if data := g.ahead.read(r.Context(), part, n, reply.from, reply.to); len(data) > 0 {
			_, _ = reply.Write(data) // The engine asks again if the reply breaks off.
			return
		}
	}
	if err == nil && g.damaged.Contains(r.URL.Path) { // Checked before the header, while the reason can still be told.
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
			g.damaged.Add(r.URL.Path, true)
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
