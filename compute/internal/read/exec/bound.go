package exec

import (
	"errors"
	"net/url"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exchange"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/tuning"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Bound is a statement whose tables are pinned.
type Bound struct {
	plan.Binding
	// Nodes counts those that take part, this one included. It is 0 for a feed.
	Nodes int
	// Feeds has one for each of the query's.
	Feeds []*Bound
	// Output, if not nil, has the rows of an INSERT's query where they arise. Request gathers the same rows on this node.
	Output *plan.Output
	// Peers are the other nodes that take part. Local has the snapshots that they have not pinned, such as those of the feeds.
	Peers []*storev1.Member
	Local []*clusterv1.Snapshot

	// repeat says that an earlier attempt may still be running, warm that the statement's columns are likely to be cached, and
	// scan that it must not add to the cache.
	repeat, warm, scan bool
	// exchanges says that the plan has some, and allowance is what they have left of the query's limits.
	exchanges bool
	allowance exchange.Allowance
	// limitsGroups is the plan's.
	limitsGroups bool
}

func newBound(p plan.Plan) *Bound {
	b := &Bound{Binding: p.Root, Nodes: p.Nodes(), Output: p.Output, Peers: p.Peers, Local: p.Local, exchanges: p.Exchanges != nil}
	b.limitsGroups = p.LimitsGroups
	for _, feed := range p.Feeds {
		b.Feeds = append(b.Feeds, &Bound{Binding: feed})
	}
	return b
}

// Request returns the SQL for the engine together with its settings. target replaces an INSERT's table.
func (b *Bound) Request(target string) engine.Request {
	sql := b.Render(target)
	params := b.Query.ParamsFor(sql, b.Current())
	if b.Nodes > 1 {
		sql, params = settings.Neutralize(sql, params)
	}
	if b.limitsGroups {
		params.Set("exact_rows_before_limit", "1") // Or rows_before_limit_at_least counts only the rows that are sent.
	}
	b.tuneReads(params)
	sql = b.allowance.Limit(sql, params, time.Now())
	if b.repeat && params.Has("query_id") {
		params.Set("replace_running_query", "1") // The last run may not have ended yet.
	}
	return engine.Request{SQL: sql, Params: params, Outside: b.Query.Outside, Earlier: b.allowance.Read()}
}

// tuneReads adds the settings that say how to use the cache, unless the user has given them.
func (b *Bound) tuneReads(params url.Values) {
	for name, value := range tuning.WarmReads {
		if b.warm && !params.Has(name) {
			params.Set(name, value)
		}
	}
	if b.scan && !params.Has(scanSetting) {
		params.Set(scanSetting, "1")
	}
}

// unmaskError puts the user's database names back into the exception that err may be. It returns err.
func (b *Bound) unmaskError(err error) error {
	var exception *cherr.Error
	if errors.As(err, &exception) {
		exception.Text = b.Unmask(exception.Text)
	}
	return err
}
