package door

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// alteration is a statement that changes one existing table, read as the engine formats it.
type alteration struct {
	*call
	*sqltext.Cursor // past the table's name
	table           *meta.Table
	// params are the statement's settings and parameters, for work that may outlive it.
	params map[string]string
}

// readAlteration reads a statement up to the end of its table's name, which follows these keywords.
func (c *call) readAlteration(ctx context.Context, keywords ...string) (*alteration, error) {
	formatted, err := c.Engine.Format(ctx, c.SQL)
	if err != nil {
		return nil, err
	}
	a := &alteration{call: c, Cursor: sqltext.NewCursor(sqltext.Escape(formatted)), params: map[string]string{}}
	if !a.Accept(keywords...) || a.Find(0, a.Len(), "PARALLEL", "WITH") < a.Len() {
		return nil, parse.ErrUnknownForm
	}
	database, name, _ := c.TableName(a.Cursor)
	parse.SkipCluster(a.Cursor)
	for name := range c.Params {
		a.params[name] = c.Params.Get(name)
	}
	for _, s := range parse.SettingsAt(a.Text, a.settingsAt()) {
		a.params[s.Name] = s.Value
	}
	maps.DeleteFunc(a.params, func(name, _ string) bool { return settings.Lookup(name).Is(settings.OfRequest) })
	for name, value := range a.params {
		a.params[name] = sqltext.Escape(value)
	}
	a.table, err = c.Table(auth.Show, database, name)
	return a, err
}

// need checks the user's privileges. If the statement changes rows, it goes on to the table that holds them.
func (a *alteration) need(p auth.Privilege, rows bool) (err error) {
	if err = a.Caller.Need(p, a.table.Def.Database, a.table.Def.Name); err == nil && rows {
		a.table, err = a.holder(a.table, p)
	}
	return err
}

// admit refuses commands that the user may not give, or that the table's kind does not take.
func (a *alteration) admit(commands []string) error {
	var p auth.Privilege
	for _, command := range commands {
		p |= alterPrivilege(command)
	}
	if !model.Stores(a.table.Def) && p&auth.AlterDefinition != 0 && p != auth.AlterDefinition {
		return cherr.Unsupported("An ALTER of both the definition and the rows of a table that stands for another")
	}
	if err := a.need(p, slices.ContainsFunc(commands, changesRows)); err != nil {
		return err
	}
	for _, command := range commands {
		err := checkStandIn(a.table.Def, command)
		if err == nil && !changesRows(command) {
			err = resolve.CheckDefinition(command)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// settingsAt finds the statement's own SETTINGS clause, which the engine prints in capitals and last, or else its end.
func (a *alteration) settingsAt() int {
	at := a.Pos
	for ; at < a.Len(); at = a.Skip(at) {
		if a.At(at).Text != "SETTINGS" {
			continue
		}
		if settings := parse.SettingsAt(a.Text, at); len(settings) > 0 && settings[len(settings)-1].To == a.Len() {
			break
		}
	}
	return at
}

// withClause returns the statement with the settings of its own SETTINGS clause among its parameters.
func (a *alteration) withClause() *resolve.Statement {
	s := a.Statement
	for _, setting := range parse.SettingsAt(a.Text, a.settingsAt()) {
		s = s.WithParam(setting.Name, setting.Value)
	}
	return s
}

// body returns what is left of the statement before its SETTINGS or FORMAT.
func (a *alteration) body() string {
	end := a.settingsAt()
	if a.At(end-2).Text == "FORMAT" && a.At(end-1).IsName() {
		end -= 2
	}
	return a.Slice(a.Pos, end)
}

func (c *call) alter(ctx context.Context) error {
	a, err := c.readAlteration(ctx, "ALTER", "TABLE")
	if err != nil {
		return err
	}
	commands, _ := resolve.Commands(a.Text, a.Pos)
	if len(commands) == 0 {
		return parse.ErrUnknownForm
	}
	if c.visit != nil && slices.ContainsFunc(commands, func(command string) bool { return !movesParts(command) }) {
		return errNotStageable()
	}
	if t := sqltext.Parse(commands[0]); len(commands) == 1 && t.Has(0, "MODIFY", "QUERY") {
		if err := a.need(auth.AlterDefinition, false); err != nil {
			return err
		}
		return c.done(a.modifyQuery(ctx, t.Slice(2, t.Len())))
	}
	if a.table.Def.Lake != nil {
		return c.done(a.modifyLake(ctx, commands))
	}
	if a.table.Def.Kafka != nil && slices.ContainsFunc(commands, func(command string) bool { return sqltext.Parse(command).At(1).Is("SETTING") }) {
		return c.done(a.modifyKafka(ctx, commands))
	}
	if slices.ContainsFunc(commands, movesParts) {
		return c.done(a.moveParts(ctx, commands))
	}
	return c.done(a.apply(ctx, commands))
}

// deleteFrom removes the rows for good, as ALTER DELETE does.
func (c *call) deleteFrom(ctx context.Context) error {
	a, err := c.readAlteration(ctx, "DELETE", "FROM")
	if err != nil {
		return err
	}
	a.params["mutations_sync"] = a.params["lightweight_deletes_sync"]
	return c.done(a.apply(ctx, []string{"DELETE " + a.body()}))
}

func (c *call) update(ctx context.Context) error {
	a, err := c.readAlteration(ctx, "UPDATE")
	if err != nil {
		return err
	}
	a.Accept("SET")
	delete(a.params, "mutations_sync")
	return c.done(a.apply(ctx, []string{"UPDATE " + a.body()}))
}

// apply tries commands on an empty copy of the table. If the engine would rewrite its parts for them, so does Tidehouse.
func (a *alteration) apply(ctx context.Context, commands []string) error {
	if err := a.admit(commands); err != nil {
		return err
	}
	old, m := a.table.Def, &storev1.Mutation{Description: bracketed(commands)}
	background := a.params["mutations_sync"] == "0" && !a.Settings.On("apply_mutations_on_fly")
	delete(a.params, "mutations_sync")
	delete(a.params, "alter_update_mode") // A patch part would be no mutation, and no rewritten part.
	plan, err := planAlter(commands, old)
	if err != nil {
		return err
	}
	d, drop, err := a.draftOf(ctx, old)
	if err != nil {
		return err
	}
	defer drop()
	mutates, err := d.alter(ctx, plan, a.params)
	if err == nil && slices.ContainsFunc(commands, func(command string) bool { return sqltext.Parse(command).Has(0, "DROP", "COLUMN") }) {
		err = d.checkViews(ctx, a.table)
	}
	if err != nil {
		return err
	}
	if plan.partition != "" {
		// One server reads a mutation's partition in the background, without the statement's settings.
		if m.PartitionId, err = d.partitionID(ctx, plan.partition, a.WithoutSettings()); err != nil {
			return err
		}
	}
	if old.Kafka != nil {
		d.def.Schema.Elements = schema.WithFacts(schema.DeclaredElements(d.def))
		if err := a.checkKafka(ctx, d.def); err != nil {
			return err
		}
	}
	redefined := !proto.Equal(d.def.Schema, old.Schema)
	rebucketed := d.def.Buckets != old.Buckets || !slices.Equal(d.def.BucketKey, old.BucketKey)
	if m.Commands = (&storev1.Commands{Params: a.params, User: a.Client.User}); mutates || rebucketed {
		m.Commands.Sql = bracketed(plan.forParts)
	}
	switch {
	case !redefined && !mutates:
		return nil
	case !redefined:
		m.Kind, m.Background = storev1.MutationKind_MUTATION_KIND_MUTATE, background
		return a.mutate(ctx, m)
	case m.PartitionId != nil:
		return cherr.Unsupported("IN PARTITION beside a change of the table's definition")
	case !mutates && !rebucketed, !model.Stores(old):
		return a.redefine(ctx, d.def, m.Description, windowOps(old, d.def)...)
	}
	if !mutates && len(d.def.BucketKey)+len(old.BucketKey) == 0 {
		m.Commands.Sql = "" // Parts are only dealt anew.
	}
	m.Kind, m.Table = storev1.MutationKind_MUTATION_KIND_ALTER, d.def
	return a.mutate(ctx, m)
}

func alterOp(def *storev1.Table) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_AlterTable{AlterTable: &storev1.AlterTable{Table: def}}}
}

func updatesOrDeletes(command string) bool {
	return sqltext.NewLexer(command).Next().Is("UPDATE", "DELETE")
}

func bracketed(commands []string) string {
	if len(commands) == 0 {
		return ""
	}
	return "(" + strings.Join(commands, "), (") + ")"
}

// draftOf returns a draft that is an empty copy of a table, as one server would have it.
func (c *call) draftOf(ctx context.Context, def *storev1.Table) (*draft, func(), error) {
	d, drop, err := c.newDraft(ctx, proto.CloneOf(def))
	if err != nil {
		return nil, nil, err
	}
	if err := c.Engine.Exec(ctx, "CREATE TABLE "+d.table()+" "+schema.Logical(def)); err != nil {
		drop()
		return nil, nil, err
	}
	return d, drop, nil
}

// try runs a statement on the draft as the user: a keyword, the draft's name, and rest.
func (d *draft) try(ctx context.Context, keyword, rest string, params map[string]string) error {
	s := &resolve.Statement{Statement: parse.New(rest), Database: d.def.Database, Caller: d.Caller}
	for name, value := range params {
		s = s.WithParam(name, value)
	}
	q, err := d.Analyze(s.WithParam("mutations_sync", "0").WithParam("alter_sync", "0"))
	if err != nil {
		return err
	}
	if q.Personal != "" { // The work is done later, outside the session.
		return cherr.Unsupported("%s in an ALTER", q.Personal)
	}
	return d.Runner.Run(ctx, d.Head, q, exec.Once, func(ctx context.Context, b *exec.Bound) error {
		if err := d.Runner.Expose(ctx, b, d.scratch, d.def.Name); err != nil {
			return err
		}
		req := b.Request("")
		return d.Engine.Run(ctx, engine.Request{SQL: keyword + " TABLE " + d.table() + " " + req.SQL, Params: req.Params})
	})
}

// alter brings the draft to its new definition, and reports whether the engine began a mutation for it.
func (d *draft) alter(ctx context.Context, plan alterPlan, params map[string]string) (bool, error) {
	old := proto.CloneOf(d.def)
	if len(plan.forDraft) > 0 {
		if err := d.try(ctx, "ALTER", bracketed(plan.forDraft), params); err != nil {
			return false, err
		}
	}
	mutations, err := engine.One(engine.Select[uint64](ctx, d.Engine, "SELECT count() FROM system.mutations WHERE database = '"+d.scratch+"'"))
	if err != nil {
		return false, err
	}
	mutates := mutations > 0
	if !mutates && slices.ContainsFunc(plan.forParts, updatesOrDeletes) {
		return false, errors.New("the engine began no mutation for an UPDATE or DELETE")
	}
	if err := d.readBack(ctx, plan.own); err != nil || proto.Equal(d.def.Schema, old.Schema) {
		return mutates, err
	}
	// A longer sorting key leaves equal keys where they are, so it is no reason to move rows.
	_, chosen := schema.Setting(d.def.Schema, schema.BucketBySetting)
	allowed := schema.KeyColumns(d.def)
	if chosen || plan.bucketsChanged || slices.ContainsFunc(old.BucketKey, func(e string) bool { return !slices.Contains(allowed, e) }) {
		return mutates, d.chooseBuckets(ctx)
	}
	return mutates, d.checkPhysical(ctx)
}
