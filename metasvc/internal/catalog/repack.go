package catalog

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// repack changes locations in place, in all retained versions at once. A part keeps its id, name and versions, so
// nothing that goes by those can tell. A pack that has lost its parts is retired until a Collect releases it.
func (s *step) repack(op *storev1.Repack) *clusterv1.Refusal {
	if s.head.Switches.CollectionStopped {
		return refuse(clusterv1.Reason_REASON_BUSY, "Collection is stopped")
	}
	moves := make(map[string]*storev1.PackMove, len(op.Packs))
	for _, m := range op.Packs {
		moves[m.Pack] = m
	}
	s.head.Retired = maps.Clone(s.head.Retired)
	found, concerned := map[string]bool{}, func(p *storev1.Part) bool { return moves[p.Location.Pack] != nil }
	for _, id := range slices.Sorted(maps.Keys(s.head.Tables)) {
		if !slices.ContainsFunc(s.head.Tables[id].Buckets, func(b Bucket) bool { return slices.ContainsFunc(b.Parts, concerned) }) {
			continue
		}
		t := s.copyOf(id)
		for i := range t.Buckets {
			b := &t.Buckets[i]
			if !slices.ContainsFunc(b.Parts, concerned) {
				continue
			}
			b.Parts, b.Revision = slices.Clone(b.Parts), s.version
			for j, p := range b.Parts {
				if !concerned(p) {
					continue
				}
				to := moves[p.Location.Pack].Parts[p.Location.Offset]
				if to == nil {
					return conflict("A pack's set of parts")
				}
				if found[p.Location.Pack] = true; to.Pack != p.Location.Pack {
					b.moved = s.version
					s.retire(p.Location.Pack, id)
				}
				b.Parts[j] = moved(p, to, s.version)
			}
		}
	}
	if len(found) != len(moves) { // Its copy would be named by nothing.
		return conflict("A pack's set of parts")
	}
	return nil
}

// moved returns a part as it is once a version has given it a location.
func moved(p *storev1.Part, to *storev1.Location, version uint64) *storev1.Part {
	from := p.Location
	p = proto.CloneOf(p)
	p.Location = proto.CloneOf(to)
	if p.Location.Origin, p.Location.Moved = from.Origin, from.Moved; to.Pack != from.Pack {
		p.Location.Origin, p.Location.Moved = model.Origin(from), version
	}
	return p
}

// retire notes that a table's parts have left a pack. The head's map must be the step's own, and tables come in order.
func (s *step) retire(pack, tableID string) {
	r := s.head.Retired[pack]
	if r == nil {
		r = &storev1.RetiredPack{Pack: pack, Version: s.version}
		s.head.Retired[pack] = r
	}
	r.TableIds = slices.Compact(append(r.TableIds, tableID))
}

// followMoves gives a swap's results that are its sources again, unchanged, the locations that those have by now.
func followMoves(results, sources []*storev1.Part) {
	present := make(map[string]*storev1.Location, len(sources))
	for _, p := range sources {
		present[model.Origin(p.Location)] = p.Location
	}
	for _, p := range results {
		if at := present[model.Origin(p.Location)]; at != nil {
			p.Location = at
		}
	}
}
