package publish

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// origin says where the rows of a present part come from: from published parts, by key, and from others.
type origin struct {
	part      *storev1.Part
	published []string
	fresh     []*storev1.Part
}

// plan is the next groups, once each write has added its file.
type plan struct {
	groups []group
	writes []write
}

// write is one file to be made.
type write struct {
	group int
	parts []*storev1.Part
}

// sets is a union-find structure over groups, by their index.
type sets []int

func (s *sets) add() int {
	*s = append(*s, len(*s))
	return len(*s) - 1
}

func (s *sets) find(i int) int {
	for parent := *s; parent[i] != i; i = parent[i] {
		parent[i] = parent[parent[i]]
	}
	return i
}

func (s *sets) join(a, b int) { (*s)[s.find(a)] = s.find(b) }

// makePlan keeps the files of each group whose parts all live on, if only within merged ones, and writes the rest.
func makePlan(s *source, old []group, origins []origin, share sharing) plan {
	joined, homes, broken := match(s, old, origins)
	// A piece is parts that must go into one file, and the set whose rows they complete.
	type piece struct {
		partition string
		home      int
		parts     []*storev1.Part
	}
	var pieces []*piece
	cells := map[string]*piece{}
	for i, o := range origins {
		p := &piece{s.partition(o.part), homes[i], o.fresh}
		if p.home < 0 || broken[joined.find(p.home)] {
			p.parts = []*storev1.Part{o.part}
			if s.merging && cells[s.cell(o.part)] != nil {
				p = cells[s.cell(o.part)]
				homes[i], p.parts = p.home, append(p.parts, o.part)
				continue
			}
			p.home = joined.add()
			homes[i], cells[s.cell(o.part)] = p.home, p
		}
		if len(p.parts) > 0 {
			pieces = append(pieces, p)
		}
	}
	var total uint64
	for _, p := range pieces {
		total += rewrite.BytesOf(p.parts)
	}
	slices.SortStableFunc(pieces, func(a, b *piece) int {
		return cmp.Or(cmp.Compare(a.partition, b.partition), cmp.Compare(share.owner(a.parts[0]), share.owner(b.parts[0])))
	})
	var next plan
	var filled uint64
	even := share.evenBytes(total)
	for i, p := range pieces {
		bytes := rewrite.BytesOf(p.parts)
		if i > 0 && p.partition == pieces[i-1].partition && filled+bytes <= share.fileBytes && filled+bytes/2 <= even {
			last := &next.writes[len(next.writes)-1]
			joined.join(p.home, last.group)
			last.parts, filled = append(last.parts, p.parts...), filled+bytes
		} else {
			next.writes, filled = append(next.writes, write{p.home, slices.Clone(p.parts)}), bytes
		}
	}
	index := map[int]int{}
	for i, o := range origins {
		set := joined.find(homes[i])
		if _, known := index[set]; !known {
			index[set], next.groups = len(next.groups), append(next.groups, group{Partition: s.partition(o.part)})
		}
		g := &next.groups[index[set]]
		g.Parts = append(g.Parts, part{keyOf(o.part), s.cell(o.part), o.part.MinSequence, o.part.MaxSequence})
	}
	for i, g := range old {
		if at, kept := index[joined.find(i)]; kept {
			next.groups[at].Files = append(next.groups[at].Files, g.Files...)
		}
	}
	for i, w := range next.writes {
		next.writes[i].group = index[joined.find(w.group)]
	}
	return next
}

// match joins the groups that merges have joined. It returns the group that each origin belongs to, or -1, and the
// sets whose files hold a row that the table no longer has.
func match(s *source, old []group, origins []origin) (joined *sets, homes []int, broken map[int]bool) {
	joined, homes, broken = &sets{}, make([]int, len(origins)), map[int]bool{}
	byKey, byCell := map[string]int{}, map[string]int{}
	for _, g := range old {
		i := joined.add()
		for _, p := range g.Parts {
			byKey[p.Key], byCell[p.Cell] = i, i
		}
	}
	uses := map[string]int{}
	for i, o := range origins {
		homes[i] = -1
		if home, known := byCell[s.cell(o.part)]; known && s.merging {
			homes[i] = home
		}
		for _, key := range o.published {
			uses[key]++
			if homes[i] < 0 {
				homes[i] = byKey[key]
			}
			joined.join(byKey[key], homes[i])
		}
	}
	for key, i := range byKey {
		if uses[key] != 1 {
			broken[joined.find(i)] = true
		}
	}
	for i, o := range origins {
		if s.merging && homes[i] >= 0 && len(o.fresh) > 0 { // A new row may replace any in its cell.
			broken[joined.find(homes[i])] = true
		}
	}
	return joined, homes, broken
}

// maxMerged bounds the files that one query names.
const maxMerged = 100

// smallFiles returns, for each partition that has them, files that are worth making one. The largest of them at
// least doubles, so a row is not written again often.
func smallFiles(groups []group, least int, fileBytes uint64) (runs [][]file) {
	byPartition := map[string][]file{}
	for _, g := range groups {
		byPartition[g.Partition] = append(byPartition[g.Partition], g.Files...)
	}
	for _, partition := range slices.Sorted(maps.Keys(byPartition)) {
		files := byPartition[partition]
		slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(a.Bytes, b.Bytes) })
		var run []file
		var total uint64
		for i, f := range files[:min(len(files), maxMerged)] {
			total += f.Bytes
			if i+1 >= least && total <= fileBytes && total >= 2*f.Bytes {
				run = files[:i+1]
			}
		}
		if run != nil {
			runs = append(runs, run)
		}
	}
	return runs
}

// replaceFiles returns the groups with one file in place of a run. Those that had any of it become one.
func replaceFiles(groups []group, run []file, merged file) (next []group) {
	joined := group{Files: []file{merged}}
	for _, g := range groups {
		rest := slices.DeleteFunc(slices.Clone(g.Files), func(f file) bool { return slices.Contains(run, f) })
		if len(rest) == len(g.Files) {
			next = append(next, g)
		} else {
			joined = group{g.Partition, append(joined.Parts, g.Parts...), append(joined.Files, rest...)}
		}
	}
	return append(next, joined)
}
