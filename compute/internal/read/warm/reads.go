package warm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/read/datacache"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// span is the rows of a part from one up to another.
type span struct{ from, to uint64 }

// want is data of one part that should be in the cache. Only a query can put it there, so it is in columns and rows.
type want struct {
	part *storev1.Part
	// projection, if set, is read in place of the table, and whole.
	projection string
	columns    string // as a SELECT lists them
	spans      []span // none for all rows
	bytes      uint64
}

// cachedFile is a file of column data, with the pieces that another node has cached of it.
type cachedFile struct {
	datacache.DataFile
	pieces []*clusterv1.CachedPiece
}

// wantsOf translates what another node has cached of a part into columns and rows.
// columnOf has the column of each file of a wide part.
func wantsOf(part *storev1.Part, files []cachedFile, columnOf map[string]string) []want {
	whole, some := want{part: part}, want{part: part}
	var wholeColumns, someColumns []string
	var wants []want
	for _, f := range files {
		var cached uint64
		for _, p := range f.pieces {
			cached += p.Length
		}
		column := "*" // A compact part has one file for all.
		if name, ok := columnOf[strings.TrimSuffix(f.Name, ".bin")]; ok && part.Figures.GetWide() {
			column = sqltext.Name(name)
		}
		switch projection, _, inside := strings.Cut(f.Name, ".proj/"); {
		case cached == 0:
		case inside:
			wants = append(wants, want{part: part, projection: projection, columns: "*", bytes: f.Size})
		case cached >= f.Size/2:
			whole.bytes, wholeColumns = whole.bytes+f.Size, append(wholeColumns, column)
		default: // Rows are taken to be of one size.
			some.bytes, someColumns = some.bytes+cached, append(someColumns, column)
			perByte := float64(part.Rows) / float64(f.Size)
			for _, p := range f.pieces {
				from, to := uint64(float64(p.Offset)*perByte), uint64(float64(p.Offset+p.Length)*perByte)+1
				some.spans = append(some.spans, span{from, min(part.Rows, to)})
			}
		}
	}
	whole.columns, some.columns, some.spans = list(wholeColumns), list(someColumns), joined(some.spans)
	return slices.DeleteFunc(append(wants, whole, some), func(w want) bool { return w.columns == "" })
}

func list(columns []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(columns))), ", ")
}

// joined returns the same rows in the fewest spans.
func joined(spans []span) (out []span) {
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b span) int { return cmp.Compare(a.from, b.from) }) {
		if last := len(out) - 1; last >= 0 && s.from <= out[last].to {
			out[last].to = max(out[last].to, s.to)
		} else {
			out = append(out, s)
		}
	}
	return out
}

// cut divides a want into some of at most about limit bytes.
func (w want) cut(limit uint64) (out []want) {
	if w.bytes <= limit || w.projection != "" {
		return []want{w}
	}
	spans := w.spans
	if spans == nil {
		spans = []span{{0, w.part.Rows}}
	}
	var rows uint64
	for _, s := range spans {
		rows += s.to - s.from
	}
	perRow := float64(w.bytes) / float64(rows)
	step := max(1, uint64(float64(limit)/perRow))
	for _, s := range spans {
		for from := s.from; from < s.to; from += step {
			to := min(s.to, from+step)
			out = append(out, want{part: w.part, columns: w.columns, spans: []span{{from, to}}, bytes: uint64(float64(to-from) * perRow)})
		}
	}
	return out
}

// read is one query that fills the cache.
type read struct {
	want
	parts []string
}

// readsOf gathers wants into queries of at most about limit bytes each, in the order of their first wants.
func readsOf(wants []want, limit uint64) (reads []*read) {
	open := map[[2]string]*read{}
	for _, large := range wants {
		for _, w := range large.cut(limit) {
			key := [2]string{w.projection, w.columns}
			r := open[key]
			if r == nil || w.spans != nil || w.projection == "" && r.bytes+w.bytes > limit {
				r = &read{want: want{projection: w.projection, columns: w.columns, spans: w.spans}}
				reads = append(reads, r)
				if w.spans == nil {
					open[key] = r
				}
			}
			r.parts, r.bytes = append(r.parts, sqltext.Quote(model.PartName(w.part))), r.bytes+w.bytes
		}
	}
	return reads
}

// readSettings keep many requests to S3 under way, in bounded memory.
const readSettings = " SETTINGS max_threads = 8, filesystem_prefetch_max_memory_usage = 268435456, max_partitions_to_read = -1, " +
	"asterisk_include_materialized_columns = 1 FORMAT Null"

func (r *read) sql(database, table string) string {
	if r.projection != "" {
		arguments := sqltext.Quote(database) + ", " + sqltext.Quote(table) + ", " + sqltext.Quote(r.projection)
		return "SELECT * FROM mergeTreeProjection(" + arguments + ")" + readSettings
	}
	sql := fmt.Sprintf("SELECT %s FROM %s WHERE _part IN (%s)", r.columns, sqltext.Name(database, table), strings.Join(r.parts, ", "))
	var ranges []string
	for _, s := range r.spans {
		ranges = append(ranges, fmt.Sprintf("_part_offset BETWEEN %d AND %d", s.from, s.to-1))
	}
	if ranges != nil {
		sql += " AND (" + strings.Join(ranges, " OR ") + ")"
	}
	return sql + readSettings
}
