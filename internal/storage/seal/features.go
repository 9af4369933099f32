package seal

// Feature is something that a build for an earlier format would misread. Its value is the first format that has it.
type Feature uint32

// The features that format 2 adds.
const (
	// EncryptedSecrets stores the catalog's secrets encrypted, in etcd, the journal and backups.
	EncryptedSecrets Feature = 2
	// QueuedDefinitions lets a table's new definition wait among its mutations, or take effect beside them.
	QueuedDefinitions Feature = 2
	// ContentDeduplication lets tables remember their inserts by content, and have the settings that ask for it.
	ContentDeduplication Feature = 2
	// TableCursors lets an AdvanceCursors step move a table's own cursor.
	TableCursors Feature = 2
	// HistoryConstraints lets an account have a constraint on the setting as_of.
	HistoryConstraints Feature = 2
	// NarrowHolds keeps only the tables and versions that running work needs, not everything from its oldest version on.
	NarrowHolds Feature = 2
	// Repacking moves live parts out of packs that also hold dead ones.
	Repacking Feature = 2
	// AdoptedKeys lets a table be hashed by a Distributed table's sharding key, and trade partitions with one that is not.
	AdoptedKeys Feature = 2
	// Exchanges lets a node ask its peers to send each other a query's rows, and to insert their shares of a query's result.
	Exchanges Feature = 2
)

// In reports whether a format has the feature.
func (f Feature) In(format uint32) bool { return format >= uint32(f) }
