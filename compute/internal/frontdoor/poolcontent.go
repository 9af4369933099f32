package frontdoor

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/compute/internal/write"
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
	columns string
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

// dropsRepeats reports whether any table that an insert would reach knows it by its rows.
func (c *call) dropsRepeats(table *meta.Table) (bool, error) {
	f := insertFlow(c.Statement)
	err := f.start(c, table)
	return err == nil && f.routes(table.Def, c.Settings) != nil, err
}

// roll is the members of such a pool, and the table that keeps their rows apart.
type roll struct {
	table *write.Gathering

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
func (r *roll) identify() error {
	hashes, err := r.table.Hashes(len(r.members))
	seen := map[contentID]*member{}
	for i, m := range r.members {
		if m.id = identify(m.columns, hashes[i]); m.fate != shares || m.id == "" {
			continue
		}
		if m.first = seen[m.id]; m.first != nil {
			m.fate = runAlone
		} else {
			seen[m.id] = m
		}
	}
	return err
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
		where = " WHERE " + write.MemberColumn + " NOT IN (" + strings.Join(out, ", ") + ")"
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
		anywhere, everywhere := false, true
		for i, def := range made.defs {
			had := repeats[meta.Repeat{TableID: def.Id, Hash: made.hashIn(i, m.id)}]
			anywhere = anywhere || len(had) > 0
			everywhere = everywhere && !slices.ContainsFunc(partitions[i], func(id string) bool { return !slices.Contains(had, id) })
		}
		switch {
		case m.fate != shares || !anywhere:
		case everywhere:
			m.fate = repeat
		default:
			m.fate = runAlone
		}
	}
}

// settleEquals spares the members that equal an earlier one their own run, if no table could take their rows.
func (r *roll) settleEquals(committed production) {
	allRemember := true
	for i, parts := range committed.Parts {
		allRemember = allRemember && (len(parts) == 0 || committed.route(i) != "")
	}
	for _, m := range r.members {
		if m.first != nil && (m.first.fate == repeat || m.first.fate == shares && allRemember) {
			m.fate = repeat
		}
	}
}

// commitRoll commits the members that are no repeats, by an INSERT that selects from their table. Each refusal takes some out.
func (c *call) commitRoll(ctx context.Context, r *roll, insert string, table *meta.Table) (http.Header, error) {
	if err := r.identify(); err != nil {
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
			made, version, err = c.commitSharing(ctx, insert+where, table, ids)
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
func (c *call) commitSharing(ctx context.Context, insert string, table *meta.Table, ids []contentID) (production, uint64, error) {
	ticket, s := c.Meta.Begin(c.head), c.WithSQL(insert)
	defer ticket.Close()
	made, err := c.produce(ctx, ticket, s, insertFlow(s), table)
	if err != nil {
		return made, 0, err
	}
	if len(c.addOps(made)) == 0 {
		version, err := c.versionWithRepeats(ctx)
		return made, version, err
	}
	err = c.commitParts(ctx, ticket, made, made.contentOps(ids...)...)
	return made, ticket.Committed, err
}
