package catalog

import (
	"slices"

	"github.com/tidehouse/tidehouse/internal/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (s *step) do(op *storev1.Op) *clusterv1.Refusal {
	switch op := op.Kind.(type) {
	case *storev1.Op_CreateDatabase:
		return s.createDatabase(op.CreateDatabase)
	case *storev1.Op_DropDatabase:
		return s.dropDatabase(op.DropDatabase)
	case *storev1.Op_CreateTable:
		return s.createTable(op.CreateTable)
	case *storev1.Op_DropTable:
		return s.dropTable(op.DropTable)
	case *storev1.Op_AddParts:
		return s.addParts(op.AddParts)
	case *storev1.Op_RaiseTicketFloor:
		s.floor = min(op.RaiseTicketFloor.Floor, s.version)
		return nil
	case *storev1.Op_Revoke:
		return nil
	}
	return refuse(clusterv1.Reason_REASON_INVALID, "The edit has a step that this release of metad does not know")
}

func (s *step) createDatabase(db *storev1.Database) *clusterv1.Refusal {
	if s.head.Databases[db.Name] != nil {
		return refuse(clusterv1.Reason_REASON_DATABASE_EXISTS, "Database %s already exists", db.Name)
	}
	set(s, s.head.Databases, db.Name, db)
	s.head.Listed = s.version
	return nil
}

func (s *step) dropDatabase(op *storev1.DropDatabase) *clusterv1.Refusal {
	if s.head.Databases[op.Name] == nil {
		return noDatabase(op.Name)
	}
	for id, t := range s.head.Tables {
		if t.Def.Database != op.Name {
			continue
		}
		if refusal := s.dropTable(&storev1.DropTable{TableId: id, IfEmpty: op.IfEmpty}); refusal != nil {
			return refusal
		}
	}
	set(s, s.head.Databases, op.Name, nil)
	s.head.Listed = s.version
	return nil
}

func (s *step) createTable(def *storev1.Table) *clusterv1.Refusal {
	switch {
	case s.head.Databases[def.Database] == nil:
		return noDatabase(def.Database)
	case s.names[nameOf(def)] != "":
		return refuse(clusterv1.Reason_REASON_TABLE_EXISTS, "Table %s.%s already exists", def.Database, def.Name)
	case !layout.IsID(def.Id) || s.head.Tables[def.Id] != nil || def.Buckets < 1 || def.Buckets > layout.MaxBuckets:
		return refuse(clusterv1.Reason_REASON_INVALID, "Table %s.%s has a bad id or bucket count", def.Database, def.Name)
	}
	def.SchemaVersion = s.version
	set(s, s.head.Tables, def.Id, &Table{Def: def, Buckets: make([]Bucket, def.Buckets)})
	set(s, s.names, nameOf(def), def.Id)
	s.head.Listed = s.version
	return nil
}

func (s *step) dropTable(op *storev1.DropTable) *clusterv1.Refusal {
	t := s.head.Tables[op.TableId]
	if t == nil {
		return noTable()
	}
	if op.IfEmpty && slices.ContainsFunc(t.Buckets, func(b Bucket) bool { return b.Rows > 0 }) {
		return refuse(clusterv1.Reason_REASON_NOT_EMPTY, "Table %s.%s is not empty", t.Def.Database, t.Def.Name)
	}
	set(s, s.head.Tables, op.TableId, nil)
	set(s, s.names, nameOf(t.Def), "")
	s.head.Listed = s.version
	return nil
}

func (s *step) addParts(op *storev1.AddParts) *clusterv1.Refusal {
	old := s.head.Tables[op.TableId]
	if old == nil {
		return noTable()
	}
	if op.SchemaVersion == 0 { // The edit itself has made the table.
		op.SchemaVersion = s.version
	}
	if old.Def.SchemaVersion != op.SchemaVersion {
		return refuse(clusterv1.Reason_REASON_SCHEMA_CHANGED, "Table %s.%s was altered during the write", old.Def.Database, old.Def.Name)
	}
	// Appending to a bucket's parts is safe: published versions never look past their own length.
	t := &Table{Def: old.Def, LastSequence: old.LastSequence, Buckets: slices.Clone(old.Buckets)}
	for _, p := range op.Parts {
		if op.FillBytes != nil {
			p.Bucket = deal(t.Buckets, op.GetFillBytes())
		}
		if p.Bucket >= t.Def.Buckets || p.Location == nil || p.PartitionId == "" {
			return refuse(clusterv1.Reason_REASON_INVALID, "A part lacks its bucket, partition or location")
		}
		t.LastSequence++
		p.MinSequence, p.MaxSequence = t.LastSequence, t.LastSequence
		p.Added, p.SchemaVersion = s.version, op.SchemaVersion
		t.Buckets[p.Bucket].add(p)
		t.Buckets[p.Bucket].Version = s.version
	}
	op.FillBytes = nil // The log keeps the choice, so that replay does not depend on how it was made.
	set(s, s.head.Tables, op.TableId, t)
	return nil
}

// deal chooses the first bucket that is not yet full, and once all are, the smallest.
func deal(buckets []Bucket, fill uint64) uint32 {
	smallest := 0
	for i, b := range buckets {
		if b.Bytes < fill {
			return uint32(i)
		}
		if b.Bytes < buckets[smallest].Bytes {
			smallest = i
		}
	}
	return uint32(smallest)
}

func noDatabase(name string) *clusterv1.Refusal {
	return refuse(clusterv1.Reason_REASON_NO_DATABASE, "Database %s does not exist", name)
}

func noTable() *clusterv1.Refusal {
	return refuse(clusterv1.Reason_REASON_NO_TABLE, "The table was dropped")
}
