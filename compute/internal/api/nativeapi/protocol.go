package nativeapi

import "time"

// The revisions of the protocol that are served. A newer client falls back to newestRevision, the last in which
// a column's bytes follow from its type alone: later ones add sparse and replicated forms.
const (
	oldestRevision = 54060
	newestRevision = 54464
)

// The first revision with each feature.
const (
	withDisplayName         = 54372
	withVersionPatch        = 54401
	withWrittenInProgress   = 54420
	withTextSettings        = 54429
	withInterserverSecret   = 54441
	withTracing             = 54442
	withForwardedFor        = 54443
	withReferer             = 54447
	withDistributedDepth    = 54448
	withStartTime           = 54449
	withParallelReplicas    = 54453
	withCustomSerialization = 54454
	withAddendum            = 54458
	withParameters          = 54459
	withElapsedInProgress   = 54460
	withPasswordRules       = 54461
	withNonce               = 54462
	withTotalBytes          = 54463
)

// The packets of a client.
const (
	clientHello        = 0
	clientQuery        = 1
	clientData         = 2
	clientCancel       = 3
	clientPing         = 4
	clientTablesStatus = 5
	clientScalar       = 7
)

// The packets of a server.
const (
	serverHello         = 0
	serverData          = 1
	serverException     = 2
	serverProgress      = 3
	serverPong          = 4
	serverEndOfStream   = 5
	serverProfileInfo   = 6
	serverTotals        = 7
	serverExtremes      = 8
	serverTablesStatus  = 9
	serverLog           = 10
	serverTableColumns  = 11
	serverProfileEvents = 14
	serverTimezone      = 17
)

// Limits on what a client sends. docs/drivers.md states them.
const (
	maxNameBytes     = 4 << 10
	maxPasswordBytes = 64 << 10
	// maxQueryBytes includes an INSERT's inline data. The SQL itself is bounded by max_query_size.
	maxQueryBytes = 64 << 20
	// maxSettings and maxSettingsBytes hold for the settings, and again for the parameters.
	maxSettings      = 4096
	maxSettingsBytes = 16 << 20
	maxExternalBytes = 256 << 20
	maxFrameBytes    = 512 << 20
	maxStatusTables  = 100

	maxColumns          = 100_000
	maxTypeBytes        = 1 << 20
	maxDynamicTypeBytes = 64 << 10
	maxTypeDepth        = 100
	// maxTypes counts all that one column is made of, with those that its Dynamic and JSON values bring.
	maxTypes = 1 << 20
	// maxValues bounds a block's rows, and a column's array elements.
	maxValues = 1 << 36
)

const (
	handshakeTimeout = 10 * time.Second
	idleTimeout      = time.Hour
	// stallTimeout is how long a client may stall in the middle of a packet, its own or the server's.
	stallTimeout = 5 * time.Minute
	// lingerTimeout is how long a refused client may go on sending before it is cut off.
	lingerTimeout = 2 * time.Second
)
