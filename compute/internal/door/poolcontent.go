package door

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// fate is what becomes of one of a pool's inserts.
type fate int

const (
	failed   fate = iota // Its rows have not all gathered.
	shares               // They are in the pool's commit.
	repeat               // Every table has them from an earlier insert.
	runAlone             // Some table or partition may have them, which only the insert's own parts can tell.
)

// member is an insert in a pool whose tables drop repeats.
type member struct {
	columns []string
	id      contentID
	fate    fate
	// first is an earlier member with the same rows, if there is one.
	first *member
}

// reply returns what a member is told once its pool has committed. header is what it would be told if its rows were in.
func (m *member) reply(header http.Header) (http.Header, error) {
	switch m.fate {
	case shares:
		return header, nil
	case repeat:
		empty := engine.Summary{}.Header()
		empty.Set(versionHeader, header.Get(versionHeader))
		empty.Set(duplicateHeader, "1")
		return empty, nil
	default:
		return nil, errAlone
	}
}

// sharedComparison is the comparison for inserts that share a commit.
type sharedComparison struct {
	comparison
	// cancels says that the rows of one insert could cancel another's, and leave no part by which either is remembered or found.
	cancels bool
}

// compareShared returns the comparison for a pool's inserts into a table, or errAlone if they cannot share a commit.
//
// A table remembers all inserts of a commit, since nothing tells which of them its rows came from. That is wrong for an
// insert of which a view gave no row, if the view may give some next time. Such a table is left out if a decisive one
// guards it against retries. Otherwise each insert needs a commit of its own.
func (c *call) compareShared(table *meta.Table) (sharedComparison, error) {
	f := insertFlow(c.Statement)
	if err := f.start(c, table); err != nil {
		return sharedComparison{}, err
	}
	p := sharedComparison{comparison: f.comparison(table.Def, c.Settings)}
	if !p.any() {
		return p, nil
	}
	for i, unsure := range c.behindVaryingFilter(f) {
		switch def := f.tables[i].Def; {
		case !p.looks(i):
		case unsure && p.decisive == "":
			return p, errAlone
		case unsure:
			p.routes[i] = ""
		case p.decisive == "" || p.decisive == def.Id:
			p.cancels = p.cancels || schema.Cancels(def.Schema)
		}
	}
	return p, nil
}

// behindVaryingFilter marks the tables of a flow that may get no rows from one insert, and some from an equal one.
func (c *call) behindVaryingFilter(f *flow) []bool {
	varies := func(feed feed) bool {
		if feed.query == nil {
			return c.hasVaryingDefault(f.tables[feed.from].Def, func(*storev1.Column) bool { return true })
		}
		mentions := feed.query.Mentions()
		// The engine calls arrayJoin not deterministic only because it changes the number of rows.
		sql := strings.ReplaceAll(feed.view.View.Query, "arrayJoin(", "array(")
		return feed.query.ReadsMore() || feed.query.FiltersByBlock() || !c.Functions.Deterministic(sql) ||
			c.hasVaryingDefault(f.tables[feed.from].Def, func(column *storev1.Column) bool { return mentions(column.Name) })
	}
	varied := f.behind(varies)
	return f.behind(func(feed feed) bool {
		return feed.query != nil && feed.query.Filters() && (varied[feed.from] || varies(feed))
	})
}

// roll is the members of such a pool, and the table that keeps their rows apart.
type roll struct {
	table *scratch.Gathering

	mu      sync.Mutex // Once the pool commits, nobody enters.
	members []*member
}

// enter adds a member, and returns the query id under which it must insert.
func (r *roll) enter(m *member) (queryID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = append(r.members, m)
	return r.table.QueryID(len(r.members) - 1)
}

// identify gives the members their ids. Of those that are equal, only the first stays in the commit.
func (r *roll) identify(ctx context.Context) error {
	hashes, err := r.table.Hashes(ctx, len(r.members))
	if err != nil {
		return err
	}
	seen := map[contentID]*member{}
	for i, m := range r.members {
		m.id = identify(m.columns, hashes[i])
		if m.fate != shares || m.id == "" {
			continue
		}
		if m.first = seen[m.id]; m.first != nil {
			m.fate = runAlone
		} else {
			seen[m.id] = m
		}
	}
	return nil
}

// sharing returns the ids of the members that are in the commit, and the clause that selects their rows.
func (r *roll) sharing() (ids []contentID, where string) {
	var out []string
	for i, m := range r.members {
		if m.fate == shares {
			ids = append(ids, m.id)
		} else {
			out = append(out, strconv.Itoa(i))
		}
	}
	if len(out) > 0 {
		where = " WHERE " + scratch.MemberColumn + " NOT IN (" + strings.Join(out, ", ") + ")"
	}
	return ids, where
}

// withdraw takes the members out of the commit for which it was refused.
func (r *roll) withdraw(made production, repeats meta.Repeats) {
	partitions := make([][]string, len(made.defs))
	for i, parts := range made.Parts {
		partitions[i] = meta.UserPartitions(parts)
	}
	for _, m := range r.members {
		if m.fate == shares {
			m.fate = fateAfter(repeats, made, partitions, m.id)
		}
	}
}

// fateAfter returns what becomes of one of the inserts of a refused commit. partitions has those that it wrote in each table.
func fateAfter(repeats meta.Repeats, made production, partitions [][]string, id contentID) fate {
	anywhere, everywhere := false, true
	for i, def := range made.defs {
		if !made.looks(i) {
			everywhere = everywhere && len(partitions[i]) == 0
			continue
		}
		insert := meta.Repeat{TableID: def.Id, Hash: made.hashIn(i, id)}
		covered := repeats.Covers(insert, partitions[i])
		if covered && def.Id == made.decisive {
			return repeat
		}
		anywhere = anywhere || len(repeats[insert]) > 0
		everywhere = everywhere && (covered || len(partitions[i]) == 0)
	}
	switch {
	case !anywhere:
		return shares
	case everywhere:
		return repeat
	}
	return runAlone
}

// settleEquals spares the members that equal an earlier one their own run, if no table could take their rows.
func (r *roll) settleEquals(committed production) {
	allLook := true
	for i, parts := range committed.Parts {
		allLook = allLook && (len(parts) == 0 || committed.looks(i))
	}
	for _, m := range r.members {
		if m.first != nil && (m.first.fate == repeat || m.first.fate == shares && (allLook || committed.decisive != "")) {
			m.fate = repeat
		}
	}
}

// commitRoll commits the members that are no repeats, by an INSERT that selects from their table. Each refusal takes some out.
func (c *call) commitRoll(ctx context.Context, r *roll, insert string, table *meta.Table, p sharedComparison) (http.Header, error) {
	if err := r.identify(ctx); err != nil {
		return nil, err
	}
	var made production
	var version uint64
	for version == 0 {
		ids, where := r.sharing()
		var err error
		if len(ids) == 0 {
			version, err = c.versionWithRepeats(ctx)
		} else {
			s := c.WithSQL(insert + where)
			if p.cancels {
				s = s.Force("optimize_on_insert", "0")
			}
			made, version, err = c.commitSharing(ctx, s, table, p.comparison, ids)
		}
		if repeats := meta.RepeatsOf(err); repeats != nil {
			r.withdraw(made, repeats)
		} else if err != nil {
			return nil, err
		}
	}
	r.settleEquals(made)
	header := engine.Summary{}.Header()
	header.Set(versionHeader, strconv.FormatUint(version, 10))
	return header, nil
}

// commitSharing is one try. The version is 0 after an error.
func (c *call) commitSharing(
	ctx context.Context, s *resolve.Statement, table *meta.Table, p comparison, ids []contentID,
) (production, uint64, error) {
	ticket := c.Meta.Begin(c.Head)
	defer ticket.Close()
	made, err := c.produce(ctx, ticket, s, insertFlow(s), table)
	if err != nil {
		return made, 0, err
	}
	made.comparison = p
	if len(c.addOps(made)) == 0 {
		version, err := c.versionWithRepeats(ctx)
		return made, version, err
	}
	err = c.commitParts(ctx, ticket, made, made.contentOps(ids...)...)
	return made, ticket.Committed, err
}
