package door

import (
	"context"
	"errors"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
)

// openStale is open while metad is away. It returns that outage unless the statement can do without metad: a read that allows it,
// or a connection's SET, by which later reads may come to allow it. Accounts are the newest that the node knows.
func (a *attempt) openStale(ctx context.Context, outage error) error {
	x, known := a.x, a.x.door.Meta.Known()
	reads := x.parsed.Is(parse.Reads)
	sets := x.req.Client.Connected && (x.parsed.Kind == parse.Set || x.parsed.Kind == parse.SetRole)
	if !reads && !sets || x.txn != nil || openTransaction(x.req, known) != nil {
		return outage
	}
	a.Head = known
	whole := x.door.Meta.Loaded()
	if a.prepare() != nil || whole == nil || a.ReadsPast() || a.ChangesSince != "" {
		return outage
	}
	if reads && !a.AllowsStale(ctx) {
		return withSentence(outage, "With "+settings.AllowStaleReads+" = 1, a query reads the last version that this node knows")
	}
	a.Source, a.stale = whole, true
	return nil
}

// mayGoStale reports whether a read that lost metad on its way should begin anew without it.
func (a *attempt) mayGoStale(ctx context.Context, err error) bool {
	if !meta.Unavailable(err) || a.handler == nil || a.stale {
		return false
	}
	return a.Is(parse.Reads) && !a.ReadsPast() && a.ChangesSince == "" && a.x.door.Meta.CutOff() && a.AllowsStale(ctx)
}

// explainStale says why a stale read of a version has failed, if that is because the version could not be had.
func explainStale(err error, version *meta.Head) error {
	switch {
	case errors.As(err, &exec.Delivered{}):
	case meta.Unavailable(err):
		return withSentence(err, "The last version that this node knows lacks something that the query needs")
	case strings.Contains(err.Error(), objstore.ErrNotFound.Error()): // The engine passes on only the gateway's text.
		return cherr.New(cherr.NetworkError, "The metadata service is unavailable, and version %d, the last that this node knows, "+
			"has data that is no longer stored: %v", version.Version, err)
	}
	return err
}

// withSentence adds a sentence to an exception, before the name of its code.
func withSentence(err error, sentence string) error {
	e := *cherr.From(err)
	at := strings.LastIndex(e.Text, " (")
	e.Text = e.Text[:at] + " " + sentence + "." + e.Text[at:]
	return &e
}
