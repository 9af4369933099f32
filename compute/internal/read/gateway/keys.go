package gateway

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	bucket = "gateway"
	prefix = "p/"
	// A literal key contains its file's content, of at most maxLiteralBytes.
	literalPrefix   = prefix + "is/_"
	maxLiteralBytes = 512
)

// Key names a part by where it is stored. It is safe as a file name.
func Key(at *storev1.Location) string { return fmt.Sprintf("%s.%d.%d", at.Pack, at.Offset, at.Length) }

// Describes reports whether a part's file is one of those that say what the part holds. The engine reads them all as it
// loads the part, and checks no sums in most.
func Describes(f *storev1.PartFile) bool {
	kind := path.Ext(f.Name)
	return kind != ".bin" && kind != ".cidx" && !strings.HasPrefix(kind, ".cmrk") && !strings.HasPrefix(path.Base(f.Name), "skp_idx")
}

// ObjectKey is the key under which the engine finds a part's nth file. The engine's cache uses it too, so all mounts of a
// part share what is cached. A tiny file's key contains its content, so that all parts with such a file share it.
func ObjectKey(part pack.Packed, n int) string {
	if f := part.Index.Files[n]; f.Size <= maxLiteralBytes && len(f.Checksums) == 0 && Describes(f) {
		return literalPrefix + base64.RawURLEncoding.EncodeToString(f.Inline)
	}
	return numberedKey(Key(part.Location), n)
}

func numberedKey(partKey string, n int) string { return fmt.Sprintf("%s%s.%d", prefix, partKey, n) }

// parseKey reads the path of a request for a numberedKey.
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
