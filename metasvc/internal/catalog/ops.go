package catalog

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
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
	case *storev1.Op_AlterTable:
		return s.alterTable(op.AlterTable)
	case *storev1.Op_RenameTables:
		return s.renameTables(op.RenameTables.Renames)
	case *storev1.Op_AddParts:
		return s.addParts(op.AddParts)
	case *storev1.Op_SwapParts:
		return s.swapParts(op.SwapParts)
	case *storev1.Op_MoveParts:
		return s.moveParts(op.MoveParts)
	case *storev1.Op_BeginMutation:
		return s.beginMutation(op.BeginMutation)
	case *storev1.Op_UpdateMutation:
		return s.updateMutation(op.UpdateMutation)
	case *storev1.Op_SetSwitch:
		return s.setSwitch(op.SetSwitch)
	case *storev1.Op_CreateSnapshot:
		return s.createSnapshot(op.CreateSnapshot)
	case *storev1.Op_DropSnapshot:
		return s.dropSnapshot(op.DropSnapshot.Name)
	case *storev1.Op_PutRecord:
		return s.putRecord(op.PutRecord)
	case *storev1.Op_UseToken:
		return s.useToken(op.UseToken)
	case *storev1.Op_UseContent:
		return s.useContent(op.UseContent)
	case *storev1.Op_AdvanceCursors:
		return s.advanceCursors(op.AdvanceCursors)
	case *storev1.Op_Repack:
		return s.repack(op.Repack)
	case *storev1.Op_Collect:
		s.cutContents(maxTableItems)
		s.collect(op.Collect)
		return nil
	case *storev1.Op_Revoke:
		return nil
	}
	return refuse(clusterv1.Reason_REASON_INVALID, "The edit has a step that this release of metad does not know")
}

// open returns a table for the step to change: a copy that has taken its place.
func (s *step) open(id string) (*Table, *clusterv1.Refusal) {
	old := s.head.Tables[id]
	if old == nil || old.Def == nil {
		return nil, refuse(clusterv1.Reason_REASON_NO_TABLE, "The table was dropped")
	}
	return s.copyOf(id), nil
}

func (s *step) copyOf(id string) *Table {
	t := *s.head.Tables[id]
	t.Buckets = slices.Clone(t.Buckets)
	s.put(id, &t)
	return &t
}

func (s *step) put(id string, t *Table) {
	if _, again := s.opened[id]; !again {
		s.opened[id] = s.head.Tables[id]
	}
	t.touched = s.version
	set(s, s.head.Tables, id, t)
}

// openAt is open for a step that relies on one definition. Version 0 stands for one that this edit made.
func (s *step) openAt(id string, schemaVersion uint64) (*Table, *clusterv1.Refusal) {
	t, refusal := s.open(id)
	if refusal == nil && t.Def.SchemaVersion != schemaVersion && (schemaVersion != 0 || t.Def.SchemaVersion != s.version) {
		refusal = altered(t.Def)
	}
	return t, refusal
}

func (s *step) createDatabase(db *storev1.Database) *clusterv1.Refusal {
	if s.head.Databases[db.Name] != nil {
		return refuse(clusterv1.Reason_REASON_DATABASE_EXISTS, "Database %s already exists", db.Name)
	}
	set(s, s.head.Databases, db.Name, db)
	s.head.bytes += proto.Size(db)
	s.head.Listed = s.version
	return nil
}

func (s *step) dropDatabase(op *storev1.DropDatabase) *clusterv1.Refusal {
	if s.head.Databases[op.Name] == nil {
		return noDatabase(op.Name)
	}
	for name, id := range s.names {
		if name.database != op.Name {
			continue
		}
		if refusal := s.dropTable(&storev1.DropTable{TableId: id, IfEmpty: op.IfEmpty}); refusal != nil {
			return refusal
		}
	}
	s.head.bytes -= proto.Size(s.head.Databases[op.Name])
	set(s, s.head.Databases, op.Name, nil)
	s.head.Listed = s.version
	return nil
}

func (s *step) createTable(def *storev1.Table) *clusterv1.Refusal {
	if !layout.IsID(def.Id) || s.head.Tables[def.Id] != nil {
		return refuse(clusterv1.Reason_REASON_INVALID, "Table %s.%s has a bad id", def.Database, def.Name)
	}
	t := &Table{}
	s.put(def.Id, t)
	def = proto.CloneOf(def)
	def.PartsFrom, def.Conversion, def.FedFrom = s.version, nil, 0
	return s.define(t, def)
}

// undefine ends a table's present definition, and frees its name.
func (s *step) undefine(t *Table) {
	set(s, s.names, nameOf(t.Def), "")
	t.past = append(slices.Clip(t.past), &storev1.PastDefinition{Table: t.Def, Until: s.version})
	t.Def = nil
	s.head.Listed = s.version
}

// define gives a table without a definition one, which must not be shared with the edit.
func (s *step) define(t *Table, def *storev1.Table) *clusterv1.Refusal {
	switch {
	case s.head.Databases[def.Database] == nil:
		return noDatabase(def.Database)
	case s.names[nameOf(def)] != "":
		return refuse(clusterv1.Reason_REASON_TABLE_EXISTS, "Table %s.%s already exists", def.Database, def.Name)
	case def.Buckets < 1 || def.Buckets > layout.MaxBuckets:
		return refuse(clusterv1.Reason_REASON_INVALID, "Table %s.%s has a bad bucket count", def.Database, def.Name)
	}
	def.SchemaVersion, t.Def = s.version, def
	t.Buckets = append(t.Buckets, make([]Bucket, max(0, int(def.Buckets)-len(t.Buckets)))...)
	set(s, s.names, nameOf(def), def.Id)
	s.head.Listed = s.version
	return nil
}

func (s *step) dropTable(op *storev1.DropTable) *clusterv1.Refusal {
	t, refusal := s.open(op.TableId)
	if refusal != nil {
		return refusal
	}
	if op.IfEmpty && slices.ContainsFunc(t.Buckets, func(b Bucket) bool { return b.rows > 0 }) {
		return refuse(clusterv1.Reason_REASON_NOT_EMPTY, "Table %s.%s is not empty", t.Def.Database, t.Def.Name)
	}
	s.remove(t, storev1.Cause_CAUSE_DROP, 0, func(*storev1.Part) bool { return true })
	s.undefine(t)
	s.setContents(t, contents{})
	t.State, t.tokens = &storev1.TableState{Version: s.version}, nil
	return nil
}

func (s *step) alterTable(op *storev1.AlterTable) *clusterv1.Refusal {
	def := op.Table
	t, refusal := s.openAt(def.GetId(), def.GetSchemaVersion())
	if refusal != nil {
		return refusal
	}
	old := t.Def
	if model.Altering(t.State) || len(model.Pending(t.State)) > 0 && !op.BesideMutations {
		return busy(old)
	}
	if !bucketedAlike(def, old) {
		return errRebucketed()
	}
	def = proto.CloneOf(def)
	def.PartsFrom, def.Conversion = old.PartsFrom, old.Conversion
	if def.FedFrom != old.FedFrom {
		def.FedFrom = s.version
	}
	s.undefine(t)
	return s.define(t, def)
}

func bucketedAlike(a, b *storev1.Table) bool {
	return a.Buckets == b.Buckets && slices.Equal(a.BucketKey, b.BucketKey)
}

func errRebucketed() *clusterv1.Refusal {
	return refuse(clusterv1.Reason_REASON_INVALID, "A table's buckets change only by rewriting it")
}

func (s *step) renameTables(renames []*storev1.Rename) *clusterv1.Refusal {
	tables, defs := make([]*Table, len(renames)), make([]*storev1.Table, len(renames))
	for i, r := range renames {
		var refusal *clusterv1.Refusal
		if tables[i], refusal = s.openAt(r.TableId, r.SchemaVersion); refusal != nil {
			return refusal
		}
		defs[i] = proto.CloneOf(tables[i].Def)
		defs[i].Database, defs[i].Name = r.Database, r.Name
		s.undefine(tables[i])
	}
	for i, t := range tables {
		if refusal := s.define(t, defs[i]); refusal != nil {
			return refusal
		}
	}
	return nil
}

func noDatabase(name string) *clusterv1.Refusal {
	return refuse(clusterv1.Reason_REASON_NO_DATABASE, "Database %s does not exist", name)
}

func altered(def *storev1.Table) *clusterv1.Refusal {
	return refuse(clusterv1.Reason_REASON_SCHEMA_CHANGED, "Table %s.%s was altered meanwhile", def.Database, def.Name)
}

func busy(def *storev1.Table) *clusterv1.Refusal {
	return refuse(clusterv1.Reason_REASON_BUSY, "Table %s.%s has a pending mutation, or its merges are stopped", def.Database, def.Name)
}

func conflict(what string) *clusterv1.Refusal {
	return refuse(clusterv1.Reason_REASON_CONFLICT, "%s changed meanwhile", what)
}
