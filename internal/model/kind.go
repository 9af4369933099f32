package model

import (
	"strings"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Kind says what a definition in the catalog is, and so where its rows are. It is derived, never stored.
type Kind uint8

// The kinds of definition.
const (
	// StoredTable holds its own parts. Its engine is of the MergeTree family, or one such as Log that a MergeTree stands in for.
	StoredTable Kind = iota
	// NullTable keeps no rows. An insert only runs its materialized views.
	NullTable
	// AliasTable is a Distributed or Buffer table, which is another name for its target.
	AliasTable
	// MergeTable reads all tables whose names match the pattern that is its target.
	MergeTable
	// KafkaTable keeps no rows. It hands the messages of its topics to its materialized views.
	KafkaTable
	// IcebergTable reads a table that others write.
	IcebergTable
	// PlainView is a stored query.
	PlainView
	// Dictionary is loaded from a query, on each node that needs it.
	Dictionary
	// StoredView is a materialized view that holds its own parts.
	StoredView
	// ForwardingView is a materialized view with TO, whose rows are in its target.
	ForwardingView
	// NullView is a materialized view with ENGINE = Null.
	NullView
	// KafkaView is a materialized view with ENGINE = Kafka. CREATE refuses one, but a stored catalog may hold it. It takes no
	// rows, and its topics are not consumed.
	KafkaView
)

// Object is the word by which CREATE, DROP and SHOW name a group of kinds.
type Object string

// The objects that statements name.
const (
	ObjectTable            Object = "TABLE"
	ObjectView             Object = "VIEW"
	ObjectMaterializedView Object = "MATERIALIZED VIEW"
	ObjectDictionary       Object = "DICTIONARY"
)

// KindOf returns a definition's kind.
func KindOf(def *storev1.Table) Kind {
	materialized, engine := def.GetView().GetSource() != nil, def.GetSchema().GetDeclaredEngine()
	switch {
	case def.GetView().GetDictionary() != nil:
		return Dictionary
	case materialized && def.Target != nil:
		return ForwardingView
	case materialized && def.Kafka != nil:
		return KafkaView
	case materialized && engine == "Null":
		return NullView
	case materialized:
		return StoredView
	case def.GetView() != nil:
		return PlainView
	case def.GetKafka() != nil:
		return KafkaTable
	case def.GetLake() != nil:
		return IcebergTable
	case strings.HasPrefix(engine, "Merge("):
		return MergeTable
	case def.GetTarget() != nil:
		return AliasTable
	case engine == "Null":
		return NullTable
	}
	return StoredTable
}

// Object returns what statements call a definition of this kind.
func (k Kind) Object() Object {
	switch {
	case k == PlainView:
		return ObjectView
	case k == Dictionary:
		return ObjectDictionary
	case k.IsMaterialized():
		return ObjectMaterializedView
	}
	return ObjectTable
}

// Is reports whether a statement may call the kind by a word. As on one server, TABLE may name anything, and VIEW any view.
func (k Kind) Is(named Object) bool {
	return named == ObjectTable || named == k.Object() || named == ObjectView && k.IsMaterialized()
}

// Stores reports whether the kind can have parts of its own.
func (k Kind) Stores() bool { return k == StoredTable || k == StoredView }

// Forwards reports whether the kind's rows are those of one other table, the definition's Target.
func (k Kind) Forwards() bool { return k == AliasTable || k == ForwardingView }

// HasTarget reports whether the definition's Target is set: to one table's name, or for a MergeTable to a pattern.
func (k Kind) HasTarget() bool { return k.Forwards() || k == MergeTable }

// IsMaterialized reports whether the kind is a materialized view, which inserts into its source run.
func (k Kind) IsMaterialized() bool {
	return k == StoredView || k == ForwardingView || k == NullView || k == KafkaView
}

// IsComputed reports whether reading the kind runs its query.
func (k Kind) IsComputed() bool { return k == PlainView || k == Dictionary }

// HasQuery reports whether the definition's View is set, as it is for any view and for a dictionary.
func (k Kind) HasQuery() bool { return k.IsComputed() || k.IsMaterialized() }

// IsKafka reports whether the kind has ENGINE = Kafka, so that the definition's Kafka is set.
func (k Kind) IsKafka() bool { return k == KafkaTable || k == KafkaView }
