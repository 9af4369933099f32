package catalog

import (
	"maps"

	"google.golang.org/protobuf/proto"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxRecords bounds what every node is sent after a change of any.
const maxRecords = 20_000

func (s *step) putRecord(r *storev1.Record) *clusterv1.Refusal {
	old := s.head.Records[r.Key]
	switch {
	case old.GetVersion() != r.Version:
		return conflict("A user, role, function or session")
	case old == nil && len(s.head.Records) >= maxRecords:
		return refuse(clusterv1.Reason_REASON_INVALID, "There can be %d users, roles, functions and sessions in all", maxRecords)
	}
	records := map[string]*storev1.Record{}
	maps.Copy(records, s.head.Records)
	if delete(records, r.Key); r.Kind != nil {
		r = proto.CloneOf(r)
		r.Version, records[r.Key] = s.version, r
	}
	s.head.Records, s.head.Listed = records, s.version
	return nil
}
