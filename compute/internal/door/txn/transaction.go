package txn

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// A transaction's limits. Its age is one since it keeps its uploads, and all later ones, from being swept.
const (
	maxWrites = model.MaxTransactionWrites
	maxBytes  = 16 << 20
	maxAge    = 6 * time.Hour
)

// transaction is what the statements since a BEGIN have staged.
type transaction struct {
	id   string
	hold *meta.Hold // It keeps the packs from being swept, and the tables that steps copy from.
	// session is the key of its record in the catalog, or empty for a connection's.
	session     string
	timeout     time.Duration
	began, used time.Time

	running map[string]bool // by statement: whether it writes
	writes  [][]*storev1.Op // the steps of each statement that has any
	written map[string]bool // by table id
	packs   []string
	bytes   int
}

func newTransaction(session string, timeout time.Duration, now time.Time) *transaction {
	return &transaction{session: session, timeout: timeout, began: now, used: now, running: map[string]bool{}, written: map[string]bool{}}
}

// finish takes a statement's steps and packs, once. After an error it has taken neither.
func (t *transaction) finish(req *clusterv1.TransactRequest) error {
	if _, running := t.running[req.Statement]; !running {
		return nil
	}
	if len(req.Steps) > 0 {
		if t.bytes += proto.Size(req); len(t.writes) == maxWrites || t.bytes > maxBytes {
			return cherr.New(cherr.LimitExceeded, "A transaction can have %d statements that write, and %d MiB of parts' metadata", maxWrites, maxBytes>>20)
		}
		t.writes = append(t.writes, req.Steps)
	}
	for _, op := range req.Steps {
		move := op.GetMoveParts()
		if id := cmp.Or(op.GetAddParts().GetTableId(), move.GetTargetId(), move.GetTableId()); id != "" {
			t.written[id] = true
		}
	}
	t.packs = append(t.packs, req.Packs...)
	delete(t.running, req.Statement)
	return nil
}

// writing reports whether a statement that writes has begun and not finished. Its node may have died.
func (t *transaction) writing() bool {
	return slices.Contains(slices.Collect(maps.Values(t.running)), true)
}

// abandoned reports whether nobody may come back to the transaction. record is its session's, if that has one.
func (t *transaction) abandoned(record *storev1.Session, now time.Time) bool {
	if now.Sub(t.began) > maxAge {
		return true
	}
	idle := len(t.running) == 0 && now.Sub(t.used) > t.timeout
	return t.session != "" && (idle || record.GetTransaction().GetId() != t.id || record.GetExpiresUnixMillis() < now.UnixMilli())
}
