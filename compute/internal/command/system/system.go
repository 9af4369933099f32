package system

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Router finds the handler of a SYSTEM statement.
type Router struct {
	Engine *engine.Engine
	Meta   *meta.Client
	// DropFilesystemCache empties the node's cache of column data.
	DropFilesystemCache func() error
	// These run the statements about other packages' work.
	Prewarm, Consume, ReplayDeadLetters, SwitchPublication command.Handler
}

// action is what a SYSTEM statement asks for.
type action int

// Those up to prewarm change nothing that is stored.
const (
	// nothing is for a statement that waits for, or brings about, what is always so here.
	nothing action = iota
	// inEngine is for one that only the receiving node's engine needs to run.
	inEngine
	dropFilesystemCache
	prewarm

	consume
	replayDeadLetters
	switchPublication
	reloadDictionaries
	// setSwitch is also for any statement that is not known.
	setSwitch
)

var alwaysDone = []string{
	"FLUSH LOGS", "FLUSH DISTRIBUTED", "FLUSH ASYNC INSERT QUEUE", "SYNC REPLICA", "SYNC DATABASE REPLICA", "WAIT LOADING PARTS",
}

// engineCaches are those that SYSTEM DROP … CACHE empties in the receiving node's engine.
var engineCaches = []string{
	"MARK", "UNCOMPRESSED", "QUERY", "QUERY CONDITION", "COMPILED EXPRESSION", "INDEX MARK", "INDEX UNCOMPRESSED", "PRIMARY INDEX",
}

// classify returns a statement's action, and for inEngine the SQL to run there. That is never the user's own text.
func classify(t *sqltext.Text) (_ action, engineSQL string) {
	drops := t.At(1).Is("DROP", "CLEAR")
	for _, cache := range engineCaches {
		if drops && t.Has(2, strings.Fields(cache+" CACHE")...) && t.At(t.Len()-1).Is("CACHE") {
			return inEngine, "SYSTEM DROP " + cache + " CACHE"
		}
	}
	switch {
	case slices.ContainsFunc(alwaysDone, func(words string) bool { return t.Has(1, strings.Fields(words)...) }):
		return nothing, ""
	case t.Len() == 4 && drops && t.Has(2, "FILESYSTEM", "CACHE"):
		return dropFilesystemCache, ""
	case t.Len() == 4 && t.Has(1, "UNLOAD", "PRIMARY", "KEY"):
		return inEngine, "SYSTEM UNLOAD PRIMARY KEY"
	case t.Has(1, "PREWARM"):
		return prewarm, ""
	case t.At(2).Is("CONSUME"):
		return consume, ""
	case t.At(1).Is("STOP", "START") && t.At(2).Is("PUBLICATION"):
		return switchPublication, ""
	case t.Has(1, "REPLAY", "DEAD", "LETTERS"):
		return replayDeadLetters, ""
	case t.At(1).Is("RELOAD") && t.At(2).Is("DICTIONARY", "DICTIONARIES"):
		return reloadDictionaries, ""
	}
	return setSwitch, ""
}

// Handle runs any SYSTEM statement.
func (r Router) Handle(ctx context.Context, req command.Request) (command.Result, error) {
	if err := req.Caller.Need(auth.System, "", ""); err != nil {
		return command.Result{}, err
	}
	what, engineSQL := classify(req.Cursor().Text)
	if what > prewarm && req.ReadOnly != nil {
		return command.Result{}, req.ReadOnly
	}
	switch what {
	case nothing:
		_, err := r.Engine.Format(ctx, req.SQL) // It must still be valid.
		return command.Result{}, err
	case inEngine:
		return command.Result{}, r.Engine.Exec(ctx, engineSQL)
	case dropFilesystemCache:
		return command.Result{}, r.DropFilesystemCache()
	case prewarm:
		return r.Prewarm(ctx, req)
	case consume:
		return r.Consume(ctx, req)
	case replayDeadLetters:
		return r.ReplayDeadLetters(ctx, req)
	case switchPublication:
		return r.SwitchPublication(ctx, req)
	case reloadDictionaries:
		return command.Result{}, r.reloadDictionaries(ctx, req.Scope)
	}
	op, err := switchStep(req.Scope)
	if err != nil {
		return command.Result{}, err
	}
	return command.Result{}, r.Meta.Commit(ctx, req.Head, &storev1.Op{Kind: &storev1.Op_SetSwitch{SetSwitch: op}})
}

// switchStep reads SYSTEM STOP or START of merges or collection. Either holds for the whole cluster, until it is told otherwise.
func switchStep(s scope.Scope) (*storev1.SetSwitch, error) {
	cur := s.Cursor()
	op := &storev1.SetSwitch{Stopped: cur.Accept("SYSTEM", "STOP")}
	if !op.Stopped && !cur.Accept("SYSTEM", "START") {
		return nil, parse.ErrUnknownForm
	}
	op.Collection = cur.Accept("COLLECTION") || cur.Accept("GARBAGE", "COLLECTION")
	if !op.Collection && !cur.Accept("MERGES") {
		return nil, parse.ErrUnknownForm
	}
	parse.SkipCluster(cur)
	if !op.Collection && cur.Pos < cur.Len() {
		database, name, ok := s.TableName(cur)
		if !ok || cur.Peek().Is("VOLUME") {
			return nil, parse.ErrUnknownForm
		}
		t, err := s.Head.NeedTable(database, name)
		if err != nil {
			return nil, err
		}
		op.TableId = t.Def.Id
	}
	parse.SkipCluster(cur)
	if !parse.AtEnd(cur) {
		return nil, parse.ErrUnknownForm
	}
	return op, nil
}
