package kafka

import (
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// keptEvents is how many a node remembers.
const keptEvents = 10_000

// Board has the states, lags and recent events of a node's consumers, for the system tables and the autoscaler.
// It is safe for concurrent use.
type Board struct {
	mu     sync.Mutex
	node   string
	states map[place]*clusterv1.Consumption
	// extents are by table, and include the partitions that no consumer has.
	extents map[string]map[partition]extent
	events  []*clusterv1.Consumption
	// These sum all events, forgotten ones too.
	messages, bytes, errors uint64
}

// place is a partition of a table, or without a topic the whole table.
type place struct {
	table string
	partition
}

// List returns the states or the events. The caller must not change them.
func (b *Board) List(req *clusterv1.ConsumersRequest) []*clusterv1.Consumption {
	b.mu.Lock()
	defer b.mu.Unlock()
	if req.Events {
		return slices.Clone(b.events)
	}
	return b.listStates()
}

// listStates combines the states that consumers have reported with the extents that have been measured.
func (b *Board) listStates() (list []*clusterv1.Consumption) {
	for at, reported := range b.states {
		if _, measured := b.extents[at.table][at.partition]; !measured {
			s := proto.CloneOf(reported)
			s.Unmeasured = at.topic != ""
			list = append(list, s)
		}
	}
	for table, extents := range b.extents {
		for p, e := range extents {
			reported := b.states[place{table, p}]
			if reported != nil && !e.current {
				e.next = reported.Next
			}
			if reported != nil && !e.unplaced { // A consumer that is fetching knows of newer offsets.
				e.next, e.end = max(e.next, reported.Next), max(e.end, reported.End)
			}
			list = append(list, &clusterv1.Consumption{
				TableId: table, Node: b.node, Topic: p.topic, Partition: p.number, Next: e.next, End: max(e.end, e.next), Lag: new(e.lag()),
				Error: reported.GetError(), Unmeasured: !e.current, Idle: reported == nil,
			})
		}
	}
	return list
}

// keepExtents forgets the extents of all tables but these, whose ids are sorted.
func (b *Board) keepExtents(tables []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.extents, func(table string, _ map[partition]extent) bool {
		_, kept := slices.BinarySearch(tables, table)
		return !kept
	})
}

// Measure fills in the figures that are about Kafka.
func (b *Board) Measure(counts *clusterv1.Counts, levels *clusterv1.Levels) {
	b.mu.Lock()
	defer b.mu.Unlock()
	counts.KafkaMessages, counts.KafkaBytes, counts.KafkaErrors = b.messages, b.bytes, b.errors
	for _, s := range b.listStates() {
		levels.KafkaLag += model.Lag(s)
		levels.KafkaActiveLag += model.ActiveLag(s)
		if s.Error != "" {
			levels.KafkaFailing++
		}
	}
}

// reporter writes to a board for one table.
type reporter struct {
	*Board
	table, node string
}

// state sets the state of a partition, or with the zero partition that of the whole table, which has one only while it has an error.
// A new error is recorded as an event too.
func (r reporter) state(p partition, next, end int64, err error) {
	s := &clusterv1.Consumption{TableId: r.table, Node: r.node, Topic: p.topic, Partition: p.number, Next: next, End: max(next, end)}
	if err != nil {
		s.Error = activity.Text(err.Error())
	}
	r.mu.Lock()
	if r.states == nil {
		r.states = map[place]*clusterv1.Consumption{}
	}
	old := r.states[place{r.table, p}]
	r.states[place{r.table, p}] = s
	if p.topic == "" && err == nil {
		delete(r.states, place{r.table, p})
	}
	r.mu.Unlock()
	if err != nil && s.Error != old.GetError() {
		r.event(&clusterv1.Consumption{Event: "EXCEPTION", Topic: p.topic, Partition: p.number, Next: next, Error: s.Error}, time.Now())
	}
}

// measured replaces the table's extents. A partition that could not be measured keeps its last one.
func (r reporter) measured(extents map[partition]extent) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p, e := range extents {
		if last, known := r.extents[r.table][p]; !e.current && known {
			last.current = false
			extents[p] = last
		} else if !e.current {
			extents[p] = extent{next: e.next, start: e.next, end: e.next}
		}
	}
	if r.extents == nil {
		r.extents = map[string]map[partition]extent{}
	}
	r.extents[r.table], r.Board.node = extents, r.node
}

// outdate notes that the table's extents may no longer hold.
func (r reporter) outdate() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p, e := range r.extents[r.table] {
		e.current = false
		r.extents[r.table][p] = e
	}
}

// clear forgets the states of the table's partitions, and with all that of the whole table too. Their extents keep the offsets reached.
func (r reporter) clear(all bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p, e := range r.extents[r.table] {
		if reported := r.states[place{r.table, p}]; reported != nil && !e.unplaced {
			e.next = max(e.next, reported.Next)
			r.extents[r.table][p] = e
		}
	}
	maps.DeleteFunc(r.states, func(at place, _ *clusterv1.Consumption) bool { return at.table == r.table && (all || at.topic != "") })
}

func (r reporter) event(e *clusterv1.Consumption, began time.Time) {
	e.TableId, e.Node, e.UnixMicros, e.ElapsedMicros = r.table, r.node, time.Now().UnixMicro(), time.Since(began).Microseconds()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events[max(0, len(r.events)+1-keptEvents):], e)
	switch e.Event {
	case "WRITE":
		r.messages, r.bytes = r.messages+e.Messages, r.bytes+e.Bytes
	case "EXCEPTION":
		r.errors++
	}
}
