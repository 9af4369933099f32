package load

import "cmp"

// These limits are the same for the command line and for a server.
const (
	// maxRowBytes keeps a quote or bracket that never closes from drawing a whole file into memory.
	maxRowBytes = 64 << 20
	// mostColumns bounds the fields of a row, and the keys of a file. mostNameBytes bounds their names together.
	mostColumns   = 10_000
	mostNameBytes = 1 << 20
	// mostDirectoryBytes bounds a zip archive's list of files.
	mostDirectoryBytes = 1 << 20
	// mostSchemaBytes bounds a Parquet footer without its row groups, which must fit a statement in hexadecimal.
	mostSchemaBytes = 7 << 20
)

// Limits bound what one file can make a load hold or do. The zero value is for a load with a process to itself.
type Limits struct {
	rowBytes      int // of a row, and of those that are held back for --footer
	windowBytes   int // of a decompressor
	metadataBytes int // of a Parquet file
	// ratio, if set, bounds how many times its size a file may unpack to, beyond freeBytes.
	ratio     int64
	freeBytes int64
}

// SharedLimits are for a load within a server, beside others.
func SharedLimits() Limits {
	return Limits{rowBytes: 4 << 20, windowBytes: 32 << 20, metadataBytes: 16 << 20, ratio: 100, freeBytes: 256 << 20}
}

func (l Limits) row() int      { return cmp.Or(l.rowBytes, maxRowBytes) }
func (l Limits) window() int   { return cmp.Or(l.windowBytes, 128<<20) }
func (l Limits) metadata() int { return cmp.Or(l.metadataBytes, 256<<20) }

// remedy is the end of an error about a limit. In a server, it says that the command line has higher ones.
func (l Limits) remedy() string {
	if l == (Limits{}) {
		return ""
	}
	return " (`tidehouse load` takes more)"
}
