package door

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxSmallBytes is the most data that an insert may have to share its parts.
const maxSmallBytes = resolve.DefaultMaxSize

// fillShared is fill for a client's INSERT. A small one shares its parts and its commit with others that run at the same time.
func (c *call) fillShared(ctx context.Context, q *resolve.Query, table *meta.Table) (http.Header, error) {
	data, whole := c.Data.(*strings.Reader)
	// A pool is read by a SELECT, which a setting such as limit would cut short.
	alone := !c.Settings.Harmless() || c.Settings[resolve.TokenSetting] != ""
	if alone || !whole || data.Len() > maxSmallBytes || sqltext.Contains(c.SQL, func(t sqltext.Token) bool { return t.Is("SELECT") }) {
		return c.fill(ctx, c.Statement, table)
	}
	params := maps.Clone(c.Params)
	for _, s := range c.Clauses() {
		params.Set(s.Name, s.Value)
	}
	maps.DeleteFunc(params, func(name string, _ []string) bool {
		return name == "log_comment" || slices.Contains(requestParams, name)
	})
	key := fmt.Sprintf("%s %d %q %q %s", table.Def.Id, table.Def.SchemaVersion, c.Client.User, c.Caller.Roles(), params.Encode())
	p, leave := c.lanes.join(key, data.Len(), func() *pool { return c.newPool(context.WithoutCancel(ctx), table, params) })
	if p == nil {
		defer func() { leave(c.Gate.Queued() > 0) }()
		return c.fill(ctx, c.Statement, table)
	}
	var m *member // set if the tables drop repeats
	header, err := p.share(ctx, func(ctx context.Context, gathering string) (header http.Header, err error) {
		defer c.pass.Yield() // Others must get in while it waits for the commit.
		// A Memory table takes all of an insert or nothing.
		err = c.Runner.Run(ctx, c.Source, q, exec.Once, func(ctx context.Context, b *exec.Bound) (err error) {
			c.NoteStart(q, b.Nodes)
			req := b.Request(gathering)
			req.Data = io.NewSectionReader(data, 0, data.Size())
			req.Params.Del("query_id") // KILL QUERY could not tell whether its rows were in.
			if p.roll != nil {
				m = &member{columns: c.comparedColumns(q, table.Def)}
				req.Params.Set("query_id", p.roll.enter(m))
			}
			header, err = c.Writer.Export(ctx, nil, req)
			return err
		})
		if m != nil && err == nil {
			m.fate = shares
		}
		return header, err
	})
	if m != nil && err == nil {
		header, err = m.reply(header)
	}
	if errors.Is(err, errAlone) {
		if err := c.pass.Resume(ctx); err != nil {
			return nil, err
		}
		return c.fill(ctx, c.Statement, table)
	}
	c.NoteSummary(engine.SummaryOf(header))
	return header, err
}

// newPool returns a pool whose inserts gather in a table with the defaults and constraints of their own. That is a
// Memory table, unless repeats must be found.
func (c *call) newPool(ctx context.Context, table *meta.Table, params url.Values) *pool {
	def, p := table.Def, &pool{}
	drop := func() {} // set by open
	p.open = sync.OnceValues(func() (string, error) {
		compared, err := c.compareShared(table)
		if err != nil {
			return "", err
		}
		if compared.any() {
			if c.Settings.On("insert_allow_materialized_columns") {
				return "", errAlone // An insert would then have to give the column that numbers it.
			}
			gathering, err := c.Writer.Gather(ctx, def)
			if err != nil {
				return "", err
			}
			p.roll, drop = &roll{table: gathering}, gathering.Drop
			return gathering.Table(), nil
		}
		scratch, dropScratch, err := c.Engine.NewScratch(ctx)
		if drop = dropScratch; err != nil {
			return "", err
		}
		table := sqltext.Name(scratch, def.Name)
		return table, c.Engine.Exec(ctx, "CREATE TABLE "+table+" "+schema.CheckedColumns(def)+" ENGINE = Memory")
	})
	s := &resolve.Statement{Database: c.Database, Caller: c.Caller, Params: params, Settings: c.Settings}
	shared := &call{Door: c.Door, Request: Request{Client: c.Client}, Scope: scope.Scope{Views: c.Views, Statement: s.WithParam("insert_allow_materialized_columns", "1").WithParam("max_threads", "1")}}
	p.commit = func() (http.Header, error) {
		table, err := p.open()
		defer drop()
		if err != nil || p.spoiled.Load() {
			return nil, errAlone
		}
		header, err := shared.commitPool(ctx, def, table, p.roll)
		if err != nil && !cherr.Has(err, cherr.UnknownStatusOfInsert, cherr.S3Error, cherr.TooManyParts, cherr.NetworkError) {
			return nil, errAlone // It may be the fault of one of them.
		}
		return header, unmasked(err, def.Database)
	}
	return p
}

// commitPool inserts what has gathered, at a version that is no older than any of its inserts.
func (c *call) commitPool(ctx context.Context, def *storev1.Table, gathering string, r *roll) (_ http.Header, err error) {
	c.Hold = c.Meta.Hold()
	defer c.Hold.Release()
	if c.Head, err = c.Meta.Current(ctx); err != nil {
		return nil, err
	}
	table := c.Head.ByID(def.Id)
	if c.Source = c.Head; table == nil || table.Def.SchemaVersion != def.SchemaVersion {
		return nil, errAlone
	}
	stored := names(slices.DeleteFunc(slices.Clone(def.Columns), func(c *storev1.Column) bool { return c.DefaultKind == "ALIAS" || c.DefaultKind == "EPHEMERAL" }))
	insert := "INSERT INTO " + sqltext.Name(def.Name) + " (" + stored + ") SELECT " + stored + " FROM " + gathering
	compared, err := c.compareShared(table)
	switch {
	case err != nil:
		return nil, err
	case r != nil:
		return c.commitRoll(ctx, r, insert, table, compared)
	case compared.any(): // A table behind it has begun to drop repeats since the pool opened.
		return nil, errAlone
	}
	return c.fill(ctx, c.WithSQL(insert), table)
}
