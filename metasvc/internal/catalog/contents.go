package catalog

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// All that tables remember of their inserts is in memory and in each checkpoint, and a commit reads all that its tables
// remember. Both bounds count an item for each insert, and one for each partition of each commit. docs/limits.md states them.
const (
	maxTableItems   = 200_000
	maxClusterItems = 1_000_000
)

// contents is what a table remembers of its inserts. Its methods leave the receiver and its list as they are.
type contents struct {
	list           []*storev1.Content // the oldest first
	inserts, items int
}

func insertsIn(c *storev1.Content) int { return len(c.Hashes) / model.ContentHashBytes }

// with adds the newest. Appending in place is safe: published versions never look past their own length.
func (m contents) with(c *storev1.Content) contents {
	return contents{append(m.list, c), m.inserts + insertsIn(c), m.items + insertsIn(c) + len(c.Partitions)}
}

func contentsOf(list []*storev1.Content) (m contents) {
	for _, c := range list {
		m = m.with(c)
	}
	return m
}

func (m contents) withoutOldest() contents {
	if len(m.list) == 1 {
		return contents{}
	}
	c := m.list[0]
	return contents{m.list[1:], m.inserts - insertsIn(c), m.items - insertsIn(c) - len(c.Partitions)}
}

// latest keeps at most so many inserts and items.
func (m contents) latest(inserts, items int) contents {
	for m.inserts > inserts || m.items > items {
		oldest, surplus := m.list[0], max(m.inserts-inserts, m.items-items)
		if surplus >= insertsIn(oldest) {
			m = m.withoutOldest()
			continue
		}
		m = contents{slices.Clone(m.list), m.inserts - surplus, m.items - surplus}
		m.list[0] = proto.CloneOf(oldest)
		m.list[0].Hashes = m.list[0].Hashes[surplus*model.ContentHashBytes:]
	}
	return m
}

// outlived reports whether something is older than a number of seconds, of which 0 is no limit.
func outlived(c *storev1.Content, seconds uint32, nowMillis int64) bool {
	return seconds != 0 && nowMillis-c.UnixMillis >= int64(seconds)*1000
}

// unexpired leaves out the oldest that have outlived their own window of time.
func (m contents) unexpired(nowMillis int64) contents {
	for len(m.list) > 0 && outlived(m.list[0], m.list[0].Seconds, nowMillis) {
		m = m.withoutOldest()
	}
	return m
}

// repeated returns the remembered inserts that have one of next's hashes and rows in one of its partitions.
func (m contents) repeated(next *storev1.Content, nowMillis int64) (found []*storev1.Content) {
	type hash = [model.ContentHashBytes]byte
	hashes, partitions := map[hash]bool{}, map[string]bool{}
	for h := range slices.Chunk(next.Hashes, model.ContentHashBytes) {
		hashes[hash(h)] = true
	}
	for _, id := range next.Partitions {
		partitions[id] = true
	}
	for _, c := range m.list {
		var same []byte
		for h := range slices.Chunk(c.Hashes, model.ContentHashBytes) {
			if hashes[hash(h)] {
				same = append(same, h...)
			}
		}
		if same == nil || outlived(c, c.Seconds, nowMillis) || outlived(c, next.Seconds, nowMillis) {
			continue
		}
		if shared := slices.DeleteFunc(slices.Clone(c.Partitions), func(id string) bool { return !partitions[id] }); len(shared) > 0 {
			found = append(found, &storev1.Content{Hashes: same, Partitions: shared})
		}
	}
	return found
}

// outside leaves out partitions, and the inserts that wrote no others.
func (m contents) outside(partitions map[string]bool) (rest contents) {
	gone := func(id string) bool { return partitions[id] }
	for _, c := range m.list {
		if slices.ContainsFunc(c.Partitions, gone) {
			c = proto.CloneOf(c)
			c.Partitions = slices.DeleteFunc(c.Partitions, gone)
		}
		if len(c.Partitions) > 0 {
			rest = rest.with(c)
		}
	}
	return rest
}

// setContents changes what a table that the step has opened remembers.
func (s *step) setContents(t *Table, m contents) {
	s.head.contentItems += m.items - t.contents.items
	t.contents = m
}

func (s *step) useContent(op *storev1.UseContent) *clusterv1.Refusal {
	var repeats []*storev1.TableContent
	for _, use := range op.Tables {
		t, refusal := s.open(use.TableId)
		if refusal != nil {
			return refusal
		}
		m, next := t.contents.unexpired(s.millis).latest(int(use.Window), maxTableItems), proto.CloneOf(use.Content)
		if len(next.GetHashes())%model.ContentHashBytes != 0 {
			return refuse(clusterv1.Reason_REASON_INVALID, "An insert's hash has a bad length")
		}
		if len(next.GetHashes()) > 0 {
			if s.limited { // What is in the log was new to the build that committed it, whatever that one's bounds were.
				for _, c := range m.repeated(next, s.millis) {
					repeats = append(repeats, &storev1.TableContent{TableId: use.TableId, Content: c})
				}
			}
			next.UnixMillis = s.millis
			m = m.with(next).latest(int(use.Window), maxTableItems)
		}
		s.setContents(t, m)
	}
	if len(repeats) > 0 {
		refusal := refuse(clusterv1.Reason_REASON_DUPLICATE, "A table has had an insert with these rows")
		refusal.Repeats = repeats
		return refusal
	}
	if s.head.contentItems > maxClusterItems {
		s.shedContents()
	}
	return nil
}

// forgetContents lets rows be inserted again once parts of their partitions have been taken away.
func (s *step) forgetContents(t *Table, op *storev1.MoveParts, removed []*storev1.Part) {
	if op.PartitionId == nil && op.PartId == nil {
		s.setContents(t, contents{})
		return
	}
	partitions := map[string]bool{op.GetPartitionId(): true} // It may have no part left.
	for _, p := range removed {
		partitions[p.UserPartitionId] = true
	}
	s.setContents(t, t.contents.outside(partitions))
}

// cutContents has every table forget what has expired, and keep at most so many items.
func (s *step) cutContents(items int) {
	for id, t := range s.head.Tables {
		if m := t.contents.unexpired(s.millis).latest(items, items); m.items < t.contents.items {
			s.setContents(s.copyOf(id), m)
		}
	}
}

// shedContents frees a tenth of the cluster's bound, so that it is seldom needed, from the tables that remember most.
func (s *step) shedContents() {
	s.cutContents(maxTableItems)
	var sizes []int
	for _, t := range s.head.Tables {
		sizes = append(sizes, t.contents.items)
	}
	slices.Sort(sizes)
	left := maxClusterItems * 9 / 10
	for i, size := range sizes {
		if share := left / (len(sizes) - i); size > share {
			s.cutContents(share)
			return
		}
		left -= size
	}
}
