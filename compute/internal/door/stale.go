package door

import (
	"errors"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
)

// prepareStale is prepare while metad is away. It returns that outage unless the statement can do without metad: a read
// that allows it, or a connection's SET, by which it may come to. Accounts are the newest that the node knows.
func (c *call) prepareStale(outage error) error {
	known, reads := c.Meta.Known(), sqltext.IsRead([]byte(c.Input.SQL))
	sets := c.Client.Connected && sqltext.NewLexer(c.Input.SQL).Next().Is("SET") && !changesAccounts(c.Input.SQL)
	if !reads && !sets || c.visit != nil || c.openTransaction(known) != nil {
		return outage
	}
	c.Head, c.stale = known, c.Meta.Whole()
	confirmed := c.Client.confirmed
	err := c.prepare()
	c.Client.confirmed = confirmed // This version may have an old password.
	switch {
	case err != nil, c.stale == nil, c.ReadsPast(), c.ChangesSince != "":
		return outage
	case reads && !c.AllowStale:
		return reworded(outage, "With "+settings.AllowStaleReads+" = 1, a query reads the last version that this node knows")
	}
	return nil
}

// mayGoStale reports whether a read that lost metad on its way should begin anew without it.
func (c *call) mayGoStale(err error) bool {
	return meta.Unavailable(err) && c.Source != nil && c.stale == nil && c.AllowStale && !c.ReadsPast() && c.ChangesSince == "" &&
		sqltext.IsRead([]byte(c.SQL)) && c.Meta.CutOff() && !errors.As(err, &exec.Delivered{})
}

// explainStale says why the version of a stale read could not be had.
func (c *call) explainStale(err error) error {
	switch {
	case err == nil, c.stale == nil, errors.As(err, &exec.Delivered{}):
	case meta.Unavailable(err):
		return reworded(err, "The last version that this node knows lacks something that the query needs")
	case strings.Contains(err.Error(), objstore.ErrNotFound.Error()): // The engine passes on only the gateway's text.
		return cherr.New(cherr.NetworkError, "The metadata service is unavailable, and version %d, the last that this node knows, "+
			"has data that is no longer stored: %v", c.stale.Version, err)
	}
	return err
}

// reworded adds a sentence to an exception.
func reworded(err error, sentence string) error {
	e := *cherr.From(err)
	at := strings.LastIndex(e.Text, " (")
	e.Text = e.Text[:at] + " " + sentence + "." + e.Text[at:]
	return &e
}
