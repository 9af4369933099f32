package stage

import (
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

// Costs are nanoseconds of the busiest node's processor, as measured for narrow rows. Only their ratios matter.
const (
	// stageCost is what an exchange or a broadcast takes without any rows.
	stageCost = 25e6
	// These are for each row, and for each of its bytes.
	scanCost, scanByteCost = 1, 0.4
	sendCost, sendByteCost = 14, 1
	// These are for each row of a join's smaller and larger side, of a grouping, and of a window.
	buildCost, probeCost, groupCost, windowCost = 20, 12, 5, 150
	// missCost is for each access to a hash table with more keys than the processor's cache holds, unless the keys come in order.
	missCost, cachedKeys = 35, 250_000
	// mergeCost is for each partial group that is sent and merged, and stateCost for each value in a state that grows.
	mergeCost, stateCost = 70, 35
	// buildBytes is what a hash table needs for each row, besides the row.
	buildBytes = 48
	// avoided is added for what would not fit a node, or goes against the setting spread_by.
	avoided = 1e13
)

// against returns the cost of a way to spread that the setting spread_by may not ask for.
func (p *planner) against(ways ...string) float64 {
	if p.root.SpreadBy == "" || slices.Contains(ways, p.root.SpreadBy) {
		return 0
	}
	return avoided
}

// nodeCount is how many nodes an exchange uses.
func (p *planner) nodeCount() float64 { return float64(max(1, len(p.Workers))) }

// busiestPart is how much of an input's rows the busiest node has before they are moved.
func (in *input) busiestPart() (part float64) {
	if !in.isTable() || in.split == nil || len(in.layout.nodes) == 1 {
		return 1 / float64(max(1, len(in.layout.nodes)))
	}
	for _, node := range in.layout.nodes {
		part = max(part, in.partOn(node))
	}
	return part
}

// partAfter is how much of an input's rows the busiest node has after a move.
func (in *input) partAfter(m move) float64 {
	switch m.kind {
	case stay:
		return in.busiestPart()
	case exchange:
		stats := in.keyStats([]formula{columnFormula(columnID{index: m.column})})
		if stats.guessed && hasFewValues(in.columns[m.column].Type) {
			stats.hottest = 0.5
		}
		return stats.hottest + (1-stats.hottest)/in.reader.p.nodeCount()
	}
	return 1
}

// width guesses the bytes of the columns that the block uses of an input.
func (in *input) width() float64 {
	if !in.isTable() {
		return widthOf(in.columns)
	}
	if in.neededWidth == 0 {
		for _, i := range in.needed() {
			in.neededWidth += widthOf(in.columns[i : i+1])
		}
	}
	return in.neededWidth
}

// scanCost is that of reading all of a table. Any other input's stages have been paid for.
func (in *input) scanCost() float64 {
	if !in.isTable() {
		return 0
	}
	width := in.width()
	for _, f := range in.allFilters() {
		for _, t := range f {
			if t.column != nil {
				width += widthOf(in.columns[t.column.index : t.column.index+1])
			}
		}
	}
	return in.measure().scanned * (scanCost + scanByteCost*width)
}

func (in *input) sendCost() float64 { return in.rows() * (sendCost + sendByteCost*in.width()) }

// wholeCost is that of reading or computing all of an input on one node.
func (in *input) wholeCost() float64 {
	cost := in.scanCost()
	if !in.isTable() {
		cost = in.tableRows() * buildCost
	}
	if in.split != nil {
		// A table that is read whole must be mounted and cached whole.
		if _, _, bytes := in.split.Table.Totals(); bytes > in.reader.p.CacheBytes/4 && in.reader.p.CacheBytes > 0 {
			cost += avoided
		}
	}
	return cost
}

// useCost is that of a join or a set with some part of an input's rows.
func (in *input) useCost(part float64) float64 {
	b, rows := in.reader, in.rows()*part
	switch {
	case in.source != nil && len(b.sources) == 1 && len(b.subqueries) == 0 && !b.isCorrelated:
		return 0
	case in.source != nil && in == b.largest() && !b.isCorrelated:
		var keys float64
		for _, other := range slices.Concat(b.sources, b.subqueries) {
			if other != in && !other.correlated {
				keys = max(keys, other.rows())
			}
		}
		return rows * (probeCost + b.missCost(keys))
	case b.p.MemoryBytes > 0 && rows*(in.width()+buildBytes) > float64(b.p.MemoryBytes)/2:
		return rows * buildCost * 1000 // It still counts that a node gets fewer rows.
	case b.isCorrelated: // The engine first drops the rows that no outer row asks for.
		return rows * probeCost
	}
	return rows * (buildCost + 2*b.missCost(in.rows()))
}

// missCost is what an access to a hash table of so many keys adds. It adds nothing if the block's largest table is sorted by one of them.
func (b *block) missCost(keys float64) float64 {
	if keys < cachedKeys || len(b.sources) == 0 {
		return 0
	}
	if in := b.largest(); in.isTable() {
		key := append(schema.KeyElements(in.table.Table.Def.Schema.GetOrderBy()), "")
		index, found := in.byName[schema.ColumnName(key[0])]
		if found && slices.Contains(b.wantedKeys(b.relatedColumns()), columnID{slices.Index(b.sources, in), index}) {
			return 0
		}
	}
	return missCost
}

// cost is that of a move, and of using what it brings.
func (in *input) cost(m move) float64 {
	p := in.reader.p
	if in.correlated && m.kind != whole {
		return in.link.inner.cost(m)
	}
	switch part := in.partAfter(m); m.kind {
	case stay:
		return in.scanCost()*part + in.useCost(part)
	case exchange:
		moved := (in.scanCost()+in.sendCost()/2)*in.busiestPart() + in.sendCost()/2*part
		return stageCost + moved + in.useCost(part) + p.against(settings.ByExchange)
	case broadcast:
		return stageCost + in.scanCost()*in.busiestPart() + in.sendCost() + in.useCost(1) + p.against(settings.ByBroadcast)
	}
	cost := in.wholeCost()
	if !in.correlated {
		cost += in.useCost(1)
	}
	if in.large() {
		cost += p.against(settings.ByPartial)
	}
	return cost
}

// workCost is that of what the block does with so many joined rows, which have a part of its groups.
func (b *block) workCost(rows, part float64) float64 {
	var groups float64
	switch {
	case b.grouped():
		groups = b.groups()
	case b.Distinct:
		groups = b.keyStats(b.formulasOf(b.Items)).distinct
	case len(b.windows) > 0 || !b.OrderBy.Empty() && b.Limit.Empty():
		return rows * windowCost
	default:
		return 0
	}
	groups = distinctIn(rows, groups*part)
	cost := rows*groupCost*float64(1+len(b.aggregates)) + groups*buildCost + (rows+groups)*b.missCost(groups)
	return cost + rows*stateCost*float64(b.growingCalls(layout{}))
}

func (b *block) costOnNodes(c *choice) (cost float64) {
	part := 0.0
	for _, in := range slices.Concat(b.sources, b.allSubqueries()) {
		m := c.moves[in]
		cost += in.cost(m)
		if in.source != nil && (m.kind == stay || m.kind == exchange) {
			part = max(part, in.partAfter(m))
		}
		// One server would stop reading its largest table at the limit, but a stage that sends rows runs to its end.
		if in == b.largest() && m.kind != stay && !b.Limit.Empty() && b.OrderBy.Empty() && !b.grouped() && len(b.windows) == 0 {
			cost += 4 * in.sendCost()
		}
	}
	rows, making := b.rows(), cost
	if b.grouped() && c.ending == finished || !b.grouped() && b.together(c.layout, b.Items) {
		cost += b.workCost(rows*part, part)
	} else {
		cost += b.workCost(rows*part, 1)
	}
	switch {
	case c.ending != finished:
		return cost + b.mergeCost(c, rows, part, making)
	case b.Distinct && !b.grouped() && !b.together(c.layout, b.Items):
		return cost + distinctIn(rows*part, b.keyStats(b.formulasOf(b.Items)).distinct)/part*mergeCost + b.p.against(settings.ByPartial)
	case !b.LimitBy.Empty() && !b.grouped() && !b.together(c.layout, b.LimitByKeys):
		return cost + distinctIn(rows*part, b.keyStats(b.formulasOf(b.LimitByKeys)).distinct)/part*windowCost + b.p.against(settings.ByPartial)
	}
	return cost
}

// mergeCost is that of merging partial aggregates, if the busiest node has a part of so many rows, which cost so much to make.
// It chooses how they are merged.
func (b *block) mergeCost(c *choice, rows, part, making float64) float64 {
	// These are for the partial groups of one node: sets is the cost of its distinct values, and each that of the rest.
	each, sets := distinctIn(rows*part, b.groups())*mergeCost*(1+float64(len(b.aggregates))/4), 0.0
	for _, call := range b.states {
		switch {
		case b.countsApart(call, c.layout):
			sets += stateCost * distinctIn(rows*part, b.keyStats(b.formulasOf(b.countedValues(call))).distinct*b.groups())
		case b.grows(call, c.layout):
			each += stateCost * rows * part
		}
	}
	nodes, pressure := float64(len(c.layout.nodes)), 1.0
	if bytes := min(rows, b.groups()) * 2 * buildBytes; b.p.MemoryBytes > 0 && bytes > float64(b.p.MemoryBytes)/2 {
		pressure = 10
	}
	best := (each+sets)*nodes*pressure*pressure + b.p.against(settings.ByPartial)
	// Few groups cannot be shared out evenly.
	busiest := max(1, nodes/b.groups(), nodes*b.keyStats(b.formulasOf(b.keys)).hottest*min(1, sets))
	if cost := stageCost + 1.5*(each+sets)*busiest*pressure + b.p.against(settings.ByBroadcast); cost < best && b.mergesOnNodes() {
		best, c.ending = cost, mergedOnNodes
	}
	if rest := each*nodes*pressure*pressure + b.p.against(settings.ByExchange); sets > 0 && rest+stageCost < best {
		if cost, possible := b.countCost(c.layout, rows, part, making); possible && rest+cost < best {
			best, c.ending = rest+cost, countedOnNodes
		}
	}
	return best
}

// groups estimates how many a block that is grouped makes.
func (b *block) groups() float64 { return b.keyStats(b.formulasOf(b.groupKeys())).distinct }

// gathers reports whether the receiving node should get a table's rows from its owners, and not read it whole.
func (in *input) gathers() bool {
	const clearGain = 20e6
	return in.layout.shared() && in.movable() && (in.roughRows() < fewRows || in.gatherCost() < in.wholeCost()+clearGain)
}

func (in *input) gatherCost() float64 { return in.scanCost()*in.busiestPart() + in.sendCost()*0.7 }

func (b *block) costOnReceiver() (cost float64) {
	for _, in := range slices.Concat(b.sources, b.allSubqueries()) {
		switch {
		case in.correlated:
			cost += in.wholeCost()
			continue
		case in.isTable() && !in.gathers():
			cost += in.wholeCost()
		case in.layout.shared():
			cost += in.gatherCost()
		}
		cost += in.useCost(1)
	}
	// Even with no rows to speak of, the nodes are preferred to a receiving node that does all the work.
	return cost + b.workCost(b.rows(), 1) + stageCost/4 + 100*b.p.against()
}
