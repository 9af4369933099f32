package resolve

import (
	"cmp"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// maxTravelClauses bounds their uses in one query, each of which may take a reading of a table's metadata.
const maxTravelClauses = 100

func checkTravelClauses(clauses []parse.Setting) error {
	n := 0
	for _, s := range clauses {
		if s.Name == settings.IcebergSnapshot || s.Name == settings.IcebergTimestamp {
			n++
		}
	}
	if n > maxTravelClauses {
		return cherr.New(cherr.LimitExceeded, "A query can set %s and %s %d times", settings.IcebergSnapshot, settings.IcebergTimestamp,
			maxTravelClauses)
	}
	return nil
}

// Travel is the values of the two settings that choose an Iceberg table's past. Empty ones are not set.
type Travel struct{ SnapshotID, TimestampMS string }

// travel returns the settings that hold for the reference which is being looked at.
func (q *Query) travel() Travel {
	if q.lakes.travelAt == nil {
		snapshot := q.travelValues(settings.IcebergSnapshot, q.lakes.outer.SnapshotID)
		timestamp := q.travelValues(settings.IcebergTimestamp, q.lakes.outer.TimestampMS)
		q.lakes.travelAt = func(at int) Travel { return Travel{snapshot(at), timestamp(at)} }
	}
	return q.lakes.travelAt(q.lakes.at)
}

// travelValues returns what tells the value of one of them at a token, given that of the query's reader.
func (q *Query) travelValues(name, outer string) func(at int) string {
	outer = cmp.Or(q.Params.Get(name), outer)
	if q.Settings[name] == "" {
		return func(int) string { return outer }
	}
	spans, clauses := spansOf(q.text), q.Clauses()
	for _, c := range clauses {
		if c.Name == name && q.depth == 0 && spans.ofStatement(c) {
			outer = c.Value
		}
	}
	return spans.values(clauses, name, outer)
}

func (q *Query) noteTravel(t *meta.Table) {
	if travel := q.travel(); travel != (Travel{}) {
		if q.lakes.travels == nil {
			q.lakes.travels = map[*meta.Table]Travel{}
		}
		q.lakes.travels[t] = travel
	}
}

// checkTravel refuses another reference to a table, in another past. A name stands for one state.
func (q *Query) checkTravel(t *meta.Table, database string) error {
	if q.travel() != q.lakes.travels[t] && slices.ContainsFunc(q.Sources,
		func(s Source) bool { return s.Database == database && s.Name == t.Def.Name && len(s.Lakes()) > 0 }) {
		return cherr.Unsupported("Reading %s at two Iceberg snapshots in one query, other than through views or icebergS3(),", t.Def.Name)
	}
	return nil
}
