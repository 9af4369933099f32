package lakerelay

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/internal/storage/lake"
)

// maxMetadataBytes bounds a metadata file once it is decompressed.
const maxMetadataBytes = 256 << 20

// serveMetadata sends a table's metadata file with a UUID of the scope's own. It returns an error only if nothing has been sent.
func serveMetadata(w http.ResponseWriter, req *http.Request, files *lake.Files, name, scope string) error {
	content, err := files.ReadFile(name)
	if err != nil {
		return err
	}
	if content, err = withScopedUUID(content, scope); err != nil {
		return fmt.Errorf("%s is malformed: %w", name, err)
	}
	w.Header().Set("ETag", fmt.Sprintf(`"%s%x"`, scope, sha256.Sum256(content)))
	http.ServeContent(w, req, "", time.Unix(1, 0), bytes.NewReader(content))
	return nil
}

// withScopedUUID keeps a file compressed if it was, since the engine goes by its name.
func withScopedUUID(content []byte, scope string) ([]byte, error) {
	if !bytes.HasPrefix(content, []byte("\x1f\x8b")) {
		return replaceUUID(bytes.NewReader(content), scope)
	}
	plain, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	if content, err = replaceUUID(io.LimitReader(plain, maxMetadataBytes), scope); err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(content)
	err = errors.Join(err, packer.Close())
	return packed.Bytes(), err
}

func replaceUUID(text io.Reader, scope string) ([]byte, error) {
	const key = "table-uuid"
	fields := map[string]json.RawMessage{}
	if err := json.NewDecoder(text).Decode(&fields); err != nil {
		return nil, err
	}
	if own, has := fields[key]; has { // Without one the engine caches no metadata.
		fields[key] = fmt.Appendf(nil, "%q", uuid.NewHash(sha256.New(), uuid.Nil, append([]byte(scope), own...), 8))
	}
	return json.Marshal(fields)
}
