package iceberg

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
)

func TestMalformedMetadataIsAnError(t *testing.T) {
	const whole = `{"format-version": 2, "table-uuid": "9c12d441-03fe-4693-9a96-a0705ddf69c1", "location": "s3://bucket/t", "last-sequence-number": 0,
		"last-updated-ms": 1, "last-column-id": 1, "current-schema-id": 0, "default-spec-id": 0, "last-partition-id": 999, "default-sort-order-id": 0,
		"schemas": [{"type": "struct", "schema-id": 0, "fields": [{"id": 1, "name": "n", "required": true, "type": "int"}]}],
		"partition-specs": [{"spec-id": 0, "fields": []}], "sort-orders": [{"order-id": 0, "fields": []}]}`
	for _, damage := range [][2]string{
		{"", ""}, {`"schemas": [`, `"schemas": [null, `}, {`"type": "int"`, `"type": null`}, {`"type": "int"`, `"type": {"type": "list", "element-id": 2}`},
		{`"type": "int"`, `"type": "fixed[]"`}, {`"spec-id": 0, "fields": [`, `"spec-id": 0, "fields": [null`},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Now(), strings.NewReader(strings.Replace(whole, damage[0], damage[1], 1)))
		}))
		s, err := lakes.ParseSource(map[string]string{"url": server.URL + "/bucket/t", "storage_region": "here", "iceberg_metadata_file_path": "metadata/v1.metadata.json"})
		if err != nil {
			t.Fatal(err)
		}
		if _, _, err := findBatch(t.Context(), s, nil); (err == nil) != (damage[0] == "") {
			t.Errorf("with %s the error is %v", damage[1], err)
		}
		server.Close()
	}
}
