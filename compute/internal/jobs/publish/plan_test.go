package publish

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// reference is a table whose rows are numbers, and the files published from it.
type reference struct {
	*rand.Rand
	source *source
	parts  []*storev1.Part
	rows   map[*storev1.Part][]int
	// around has the table's parts before and after each rewritten one was committed.
	around   map[*storev1.Part][2][]*storev1.Part
	made     int
	inserted int
	groups   []group
	files    map[string][]int
}

func (m *reference) next() int {
	m.made++
	return m.made
}

func (m *reference) put(p *storev1.Part, rows []int, sources ...*storev1.Part) {
	p.Location, p.Rows, p.Bytes = &storev1.Location{Pack: fmt.Sprint(m.next())}, uint64(len(rows)), uint64(len(rows))
	p.UserPartitionId = p.PartitionId
	before := m.parts
	m.parts = append(slices.DeleteFunc(slices.Clone(before), func(p *storev1.Part) bool { return slices.Contains(sources, p) }), p)
	slices.SortFunc(m.parts, func(a, b *storev1.Part) int { return int(a.MinSequence) - int(b.MinSequence) })
	m.rows[p], m.around[p] = rows, [2][]*storev1.Part{before, m.parts}
}

// read applies FINAL to the parts of a merging table, whose key is a row's last digit.
func (m *reference) read(parts []*storev1.Part) (rows []int) {
	last := map[string]int{}
	for _, p := range parts {
		for _, row := range m.rows[p] {
			key := fmt.Sprint(m.source.cell(p), " ", row%10)
			rows, last[key] = append(rows, row), max(last[key], row)
		}
	}
	if m.source.merging {
		rows = slices.Collect(maps.Values(last))
	}
	return slices.Sorted(slices.Values(rows))
}

func (m *reference) change(onlyAppend bool) {
	action := m.IntN(10)
	if action < 5 || len(m.parts) == 0 {
		sequence := uint64(m.next())
		m.put(&storev1.Part{Bucket: m.Uint32N(3), PartitionId: fmt.Sprint(m.IntN(2)), MinSequence: sequence, MaxSequence: sequence}, []int{m.next(), m.next()})
		m.inserted += 2
		return
	}
	first := m.parts[m.IntN(len(m.parts))]
	p := &storev1.Part{Bucket: first.Bucket, PartitionId: first.PartitionId, MinSequence: first.MinSequence, MaxSequence: first.MaxSequence}
	switch {
	case action == 8 && !onlyAppend:
		p.AddedBy = storev1.Cause_CAUSE_MUTATION
		m.put(p, append([]int{m.next()}, m.rows[first][1:]...), first)
	case action == 9 && !onlyAppend:
		m.parts = slices.DeleteFunc(slices.Clone(m.parts), func(p *storev1.Part) bool { return p == first })
	default:
		optimize := action == 7 && !m.source.merging
		run := slices.DeleteFunc(slices.Clone(m.parts), func(o *storev1.Part) bool {
			return o.PartitionId != p.PartitionId || !optimize && (o.Bucket != p.Bucket || o.MinSequence < p.MinSequence)
		})
		if !optimize {
			run = run[:1+m.IntN(len(run))]
		}
		for _, o := range run {
			p.MinSequence, p.MaxSequence = min(p.MinSequence, o.MinSequence), max(p.MaxSequence, o.MaxSequence)
		}
		p.AddedBy = storev1.Cause_CAUSE_MERGE
		m.put(p, m.read(run), run...)
	}
}

func (m *reference) store(rows []int) file {
	f := file{fmt.Sprint(m.next()), uint64(len(rows)), uint64(len(rows))}
	m.files[f.Name] = rows
	return f
}

func (m *reference) rowsOf(files []file) (rows []int) {
	for _, f := range files {
		rows = append(rows, m.files[f.Name]...)
	}
	return slices.Sorted(slices.Values(rows))
}

// publish returns how many rows it wrote, small files' merging apart.
func (m *reference) publish(forgetful bool) (written int) {
	from, _ := origins(m.source, m.groups, m.parts, func(p *storev1.Part) ([]*storev1.Part, error) { // Only this could fail.
		if forgetful && m.IntN(3) == 0 {
			return nil, nil
		}
		return mergedFrom(m.source, p, m.around[p][0], m.around[p][1]), nil
	})
	p := makePlan(m.source, m.groups, from, sharing{nodes: []string{"a"}, owners: []string{"b", "a"}, fileBytes: 8})
	m.groups = p.groups
	for _, w := range p.writes {
		f := m.store(m.read(w.parts))
		m.groups[w.group].Files, written = append(m.groups[w.group].Files, f), written+int(f.Rows)
	}
	for _, run := range smallFiles(m.groups, 3, 16) {
		m.groups = replaceFiles(m.groups, run, m.store(m.rowsOf(run)))
	}
	return written
}

func TestFilesHoldTheTablesRows(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	for i := range uint64(300) {
		def, onlyAppend := &storev1.Table{Schema: &storev1.Schema{Engine: "MergeTree"}}, i%3 == 0
		if i%3 == 2 {
			def.Schema.Engine, def.BucketKey = "ReplacingMergeTree", []string{"key"}
		}
		m := &reference{
			Rand: rand.New(rand.NewPCG(seed, i)), source: &source{def: def, merging: i%3 == 2},
			rows: map[*storev1.Part][]int{}, around: map[*storev1.Part][2][]*storev1.Part{}, files: map[string][]int{},
		}
		written := 0
		for range 20 {
			for range m.IntN(8) {
				m.change(onlyAppend)
			}
			written += m.publish(!onlyAppend)
			if got, want := m.rowsOf(slices.Collect(maps.Values(filesOf(&state{Groups: m.groups})))), m.read(m.parts); !slices.Equal(got, want) {
				t.Fatalf("run %d published %v, want %v", i, got, want)
			}
			if onlyAppend && written != m.inserted {
				t.Fatalf("run %d wrote %d rows for %d inserted", i, written, m.inserted)
			}
		}
	}
}
