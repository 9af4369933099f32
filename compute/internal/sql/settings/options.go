package settings

// Options is what a statement asks for with Tidehouse's own settings. They are in neither its text, its parameters nor its Values,
// except for the as_of of a subquery.
type Options struct {
	// AsOf is the version, time or snapshot that the statement reads. It is empty for the present.
	AsOf string
	// InnerAsOf has the other values that as_of has in subqueries, each once, with "" for the present.
	InnerAsOf []string
	// ReadBuckets, if set, narrows the statement's one table to some of its buckets, as in "0,4-7".
	ReadBuckets string
	// ChangesSince, if set, narrows the statement's one table to the rows that were inserted after this version, time or snapshot.
	ChangesSince string
	// ChangesIgnoreTTL lets ChangesSince pass over what a TTL has changed, where it would otherwise fail.
	ChangesIgnoreTTL bool
	// SpreadBy, if set, is the way to spread that the planner prefers whatever its estimates say.
	SpreadBy string
}

// The values of SpreadBy.
const (
	ByExchange  = "exchange"
	ByBroadcast = "broadcast"
	ByPartial   = "partial"
)

// ReadsPast reports whether as_of holds anywhere in the statement.
func (o Options) ReadsPast() bool { return o.AsOf != "" || len(o.InnerAsOf) > 0 }
