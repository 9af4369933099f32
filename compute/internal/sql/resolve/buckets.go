package resolve

import (
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// ErrReadBuckets returns the error for a statement in which it would be unclear what read_buckets narrows.
func ErrReadBuckets() error {
	return cherr.New(cherr.BadArguments, "%s is for a SELECT from one table that holds its own rows, without joins or subqueries",
		settings.ReadBuckets)
}

// KeepBuckets narrows the query's table to ReadBuckets. The query must then run on one node.
func (q *Query) KeepBuckets() error {
	whole := q.SoleTable()
	if whole == nil {
		return ErrReadBuckets()
	}
	wanted := make([]bool, len(whole.Buckets))
	for item := range strings.SplitSeq(q.ReadBuckets, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(strings.TrimSpace(from), 10, 32)
		last, err2 := strconv.ParseUint(strings.TrimSpace(to), 10, 32)
		if err1 != nil || err2 != nil || first > last || last >= uint64(len(wanted)) {
			return cherr.New(cherr.BadArguments, "%s takes buckets and ranges such as '0,4-7', and table %s has those from 0 to %d",
				settings.ReadBuckets, whole.Def.Name, len(wanted)-1)
		}
		for i := first; i <= last; i++ {
			wanted[i] = true
		}
	}
	part := &meta.Table{Def: whole.Def, State: whole.State}
	for i, b := range whole.Buckets {
		if wanted[i] {
			part.Buckets = append(part.Buckets, b)
		}
	}
	q.Sources[0].Table = part
	return nil
}
