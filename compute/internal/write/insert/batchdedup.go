package insert

import (
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// batchPlan says how the inserts of a batch are compared with earlier ones.
type batchPlan struct {
	dedup dedupPlan
	// unsafe says that each insert needs a commit of its own, since a table would otherwise drop rows that it has never had.
	unsafe bool
	// cancels says that the rows of one insert could cancel another's, and leave no part by which either is remembered or found.
	cancels bool
}

// planBatch returns the plan for a batch of inserts that name a table.
//
// A table remembers all inserts of a commit, since nothing tells which of them its rows came from. That is wrong for an
// insert of which a view gave no row, if the view may give some next time. Such a table does not compare if a decisive one
// guards it against retries. Otherwise a batch is unsafe.
func planBatch(g *viewGraph, named *storev1.Table, asked settings.Values, deterministic determinism) batchPlan {
	plan := batchPlan{dedup: planDedup(g, named, asked)}
	if !plan.dedup.any() {
		return plan
	}
	decisive := plan.dedup.decisive
	for i, varies := range behindVaryingFilter(g, deterministic) {
		def := g.tables[i].Def
		switch {
		case !plan.dedup.compares(i):
		case varies && decisive == "":
			return batchPlan{unsafe: true}
		case varies:
			plan.dedup.routes[i] = ""
		case decisive == "" || decisive == def.Id:
			plan.cancels = plan.cancels || schema.Cancels(def.Schema)
		}
	}
	return plan
}

// behindVaryingFilter marks the tables of a graph that may get no rows from one insert, and some from an equal one.
func behindVaryingFilter(g *viewGraph, deterministic determinism) []bool {
	varies := func(e edge) bool {
		from := g.tables[e.from].Def
		if e.query == nil {
			return hasVaryingDefault(from, func(*storev1.Column) bool { return true }, deterministic)
		}
		mentions := e.query.Mentions()
		// The engine calls arrayJoin not deterministic only because it changes the number of rows.
		sql := strings.ReplaceAll(e.view.View.Query, "arrayJoin(", "array(")
		return e.query.ReadsMore() || e.query.FiltersByBlock() || !deterministic(sql) ||
			hasVaryingDefault(from, func(column *storev1.Column) bool { return mentions(column.Name) }, deterministic)
	}
	varied := g.behind(varies)
	return g.behind(func(e edge) bool { return e.query != nil && e.query.Filters() && (varied[e.from] || varies(e)) })
}

// memberState is what becomes of one insert of a batch.
type memberState int

const (
	incomplete memberState = iota // Its rows have not all reached the staging table.
	included                      // Its rows are in the batch's commit.
	duplicate                     // Every table has its rows from an earlier insert.
	excluded                      // Some table or partition may have its rows. Only its own parts can tell, so it runs alone.
)

// member is one insert of a batch.
type member struct {
	state memberState
	// columns are those that it is compared by, and id is the result. Both are set only if tables compare.
	columns []string
	id      contentID
	// copyOf is an earlier member with the same rows, if there is one.
	copyOf *member
}

// members is the inserts of a batch whose tables compare. The staging table has each one's index beside its rows.
type members []*member

// identify gives the members their ids, from the hashes of their rows. Of those that are equal, only the first stays included.
func (ms members) identify(hashes []scratch.Hashes) {
	seen := map[contentID]*member{}
	for i, m := range ms {
		m.id = newContentID(m.columns, hashes[i])
		if m.state != included || m.id == "" {
			continue
		}
		m.copyOf = seen[m.id]
		if m.copyOf != nil {
			m.state = excluded
		} else {
			seen[m.id] = m
		}
	}
}

// included returns the ids of the members that are in the commit, and the clause that selects their rows.
func (ms members) included() (ids []contentID, where string) {
	var others []string
	for i, m := range ms {
		if m.state == included {
			ids = append(ids, m.id)
		} else {
			others = append(others, strconv.Itoa(i))
		}
	}
	if len(others) > 0 {
		where = " WHERE " + scratch.MemberColumn + " NOT IN (" + strings.Join(others, ", ") + ")"
	}
	return ids, where
}

// withdraw takes those members out of the commit on whose account metad refused it.
func (ms members) withdraw(refused *Upload, repeats meta.Repeats) {
	partitions := make([][]string, len(refused.defs))
	for i, parts := range refused.parts {
		partitions[i] = meta.UserPartitions(parts)
	}
	for _, m := range ms {
		if m.state == included {
			m.state = stateAfterRefusal(m.id, refused, partitions, repeats)
		}
	}
}

// stateAfterRefusal returns what becomes of one insert of a refused commit. partitions has those that the commit wrote in each table.
func stateAfterRefusal(id contentID, refused *Upload, partitions [][]string, repeats meta.Repeats) memberState {
	anywhere, everywhere := false, true
	for i, def := range refused.defs {
		if !refused.dedup.compares(i) {
			everywhere = everywhere && len(partitions[i]) == 0
			continue
		}
		insert := meta.Repeat{TableID: def.Id, Hash: refused.dedup.hashIn(i, id)}
		covered := repeats.Covers(insert, partitions[i])
		if covered && def.Id == refused.dedup.decisive {
			return duplicate
		}
		anywhere = anywhere || len(repeats[insert]) > 0
		everywhere = everywhere && (covered || len(partitions[i]) == 0)
	}
	switch {
	case !anywhere:
		return included
	case everywhere:
		return duplicate
	}
	return excluded
}

// settleCopies spares the members that equal an earlier one their own run, if no table could take their rows.
func (ms members) settleCopies(committed *Upload) {
	allCompare := true
	for i, parts := range committed.parts {
		allCompare = allCompare && (len(parts) == 0 || committed.dedup.compares(i))
	}
	dropsCopies := allCompare || committed.dedup.decisive != ""
	for _, m := range ms {
		if m.copyOf != nil && (m.copyOf.state == duplicate || m.copyOf.state == included && dropsCopies) {
			m.state = duplicate
		}
	}
}
