package door

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// alwaysDone are the SYSTEM statements that wait for, or bring about, what is always so here.
var alwaysDone = []string{
	"FLUSH LOGS", "FLUSH DISTRIBUTED", "FLUSH ASYNC INSERT QUEUE", "SYNC REPLICA", "SYNC DATABASE REPLICA",
	"WAIT LOADING PARTS",
}

// caches are those of the receiving node's engine that SYSTEM DROP … CACHE empties.
var caches = []string{"MARK", "UNCOMPRESSED", "QUERY", "QUERY CONDITION", "COMPILED EXPRESSION", "INDEX MARK", "INDEX UNCOMPRESSED", "PRIMARY INDEX"}

func (c *call) system(ctx context.Context) error {
	if err := c.Caller.Need(auth.System, "", ""); err != nil {
		return err
	}
	cur := c.Cursor()
	if slices.ContainsFunc(alwaysDone, func(words string) bool { return cur.Has(1, strings.Fields(words)...) }) {
		_, err := c.Engine.Format(ctx, c.SQL)
		return c.done(err)
	}
	for _, cache := range caches {
		if cur.At(1).Is("DROP", "CLEAR") && cur.Has(2, strings.Fields(cache+" CACHE")...) && cur.At(cur.Len()-1).Is("CACHE") {
			return c.done(c.Engine.Exec(ctx, "SYSTEM DROP "+cache+" CACHE"))
		}
	}
	switch {
	case cur.Len() == 4 && cur.At(1).Is("DROP", "CLEAR") && cur.Has(2, "FILESYSTEM", "CACHE"):
		return c.done(c.Runner.DropCache())
	case cur.Len() == 4 && cur.Has(1, "UNLOAD", "PRIMARY", "KEY"):
		return c.done(c.Engine.Exec(ctx, "SYSTEM UNLOAD PRIMARY KEY"))
	case cur.Accept("SYSTEM", "PREWARM"):
		return c.done(c.prewarm(ctx, cur))
	case c.ReadOnlyGroup != "":
		return c.errReadOnly()
	case cur.At(2).Is("CONSUME"):
		return c.handled(c.sources().Consume)(ctx)
	case cur.At(2).Is("PUBLICATION") && cur.At(1).Is("STOP", "START"):
		return c.handled(c.publications().Switch)(ctx)
	case cur.Accept("SYSTEM", "REPLAY", "DEAD", "LETTERS"):
		return c.handled(c.sources().ReplayDeadLetters)(ctx)
	case cur.At(1).Is("RELOAD") && cur.At(2).Is("DICTIONARY", "DICTIONARIES"):
		return c.done(c.reloadDictionaries(ctx))
	}
	return c.setSwitch(ctx)
}

// reloadDictionaries gives one or all a new version. Only those whose query is not deterministic are loaded anew for that.
func (c *call) reloadDictionaries(ctx context.Context) error {
	cur, err := c.formatted(ctx, "RELOAD")
	if err != nil {
		return err
	}
	all := cur.Accept("DICTIONARIES")
	cur.Accept("DICTIONARY")
	parse.SkipCluster(cur)
	database, name, _ := cur.TableName(c.Database)
	var ops []*storev1.Op
	for _, t := range c.Head.Tables() {
		named := t.Def.Database == database && t.Def.Name == name || t.Def.Database+"."+t.Def.Name == name // In quotes, both are one name.
		if model.KindOf(t.Def) == model.Dictionary && (all || named) {
			ops = append(ops, model.AlterStep(t.Def))
		}
	}
	if len(ops) == 0 && !all {
		return cherr.New(cherr.BadArguments, "Dictionary (%s) not found", sqltext.Name(name))
	} else if len(ops) == 0 {
		return nil
	}
	return c.Meta.Commit(ctx, c.Head, ops...)
}

// setSwitch stops and starts background work, for the whole cluster and until it is told otherwise.
func (c *call) setSwitch(ctx context.Context) error {
	cur := c.Cursor()
	op := &storev1.SetSwitch{Stopped: cur.Accept("SYSTEM", "STOP")}
	if !op.Stopped && !cur.Accept("SYSTEM", "START") {
		return parse.ErrUnknownForm
	}
	if op.Collection = cur.Accept("COLLECTION") || cur.Accept("GARBAGE", "COLLECTION"); !op.Collection && !cur.Accept("MERGES") {
		return parse.ErrUnknownForm
	}
	if parse.SkipCluster(cur); !op.Collection && cur.Pos < cur.Len() {
		database, name, ok := c.TableName(cur)
		if !ok || cur.Peek().Is("VOLUME") {
			return parse.ErrUnknownForm
		}
		t, err := c.Head.NeedTable(database, name)
		if err != nil {
			return err
		}
		op.TableId = t.Def.Id
	}
	if parse.SkipCluster(cur); !parse.AtEnd(cur) {
		return parse.ErrUnknownForm
	}
	return c.done(c.Meta.Commit(ctx, c.Head, &storev1.Op{Kind: &storev1.Op_SetSwitch{SetSwitch: op}}))
}
