package alter

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// plan is the commands of an ALTER, sorted by who must see them.
type plan struct {
	// forDryRun go to the empty copy that gives the new definition.
	forDryRun []string
	// forParts go to the tables in which parts are rewritten.
	forParts []string
	// own are Tidehouse's own table settings afterwards.
	own []*storev1.Setting
	// setsBuckets says that a command sets or resets buckets or bucket_by.
	setsBuckets bool
	// resetsKey says that a command resets bucket_by, which drops an adopted key too.
	resetsKey bool
	// partition is what follows IN PARTITION in every command, if anything does.
	partition string
}

func newPlan(commands Commands, def *storev1.Table) (plan, error) {
	p := plan{own: schema.OwnSettings(def.Schema)}
	for i, c := range commands {
		if !c.At(0).Is("ADD", "DROP", "MODIFY", "RENAME", "CLEAR", "COMMENT", "MATERIALIZE", "REMOVE", "RESET", "UPDATE", "DELETE") {
			return p, cherr.Unsupported("ALTER TABLE … %s", c.Slice(0, 2))
		}
		if c.ChangesSettings() {
			if err := p.addSettings(c); err != nil {
				return p, err
			}
			continue
		}
		if err := checkVirtualColumns(c, def); err != nil {
			return p, err
		}
		// The engine's partitions of a table with a bucket key are not the user's, so the parts are chosen beforehand.
		in := c.Find(0, c.Len(), "IN", "PARTITION")
		end := c.Find(in, c.Len(), "WHERE")
		partition := c.Slice(in+2, end)
		if i > 0 && partition != p.partition {
			return p, cherr.Unsupported("An ALTER whose commands are for different partitions")
		}
		p.partition = partition
		p.forDryRun = append(p.forDryRun, c.Source)
		p.forParts = append(p.forParts, c.Apply([]sqltext.Edit{{From: in, To: end}}))
	}
	return p, parse.CheckTTLs(commands.texts())
}

// checkVirtualColumns refuses an UPDATE or DELETE that reads a virtual column which has another value where the part is rewritten.
func checkVirtualColumns(c Command, def *storev1.Table) error {
	if !c.updatesOrDeletes() {
		return nil
	}
	staysHashed := len(def.BucketKey) > 0 && droppableKey(def) == nil
	for i := range c.Len() {
		name := c.At(i).Value()
		differs := name == "_part" || name == "_table" || name == "_database" || strings.HasPrefix(name, "_part_") ||
			strings.HasPrefix(name, "_block_") || strings.HasPrefix(name, "_partition_") && staysHashed
		if c.At(i).IsName() && differs && !hasColumn(def, name) {
			return cherr.Unsupported("Virtual column %s in a mutation", name)
		}
	}
	return nil
}

func hasColumn(def *storev1.Table, name string) bool {
	return slices.ContainsFunc(def.Columns, func(c *storev1.Column) bool { return c.Name == name })
}

func (p *plan) addSettings(c Command) error {
	var kept []string
	for _, s := range c.Settings() {
		own, forEngine, err := schema.ClassifySetting(s.Name, s.Value)
		if err != nil && !c.Resets() { // RESET gives no value.
			return err
		}
		if forEngine {
			kept = append(kept, c.Slice(s.From, s.To))
		}
		if own == nil {
			continue
		}
		p.own = slices.DeleteFunc(p.own, func(old *storev1.Setting) bool { return old.Name == own.Name })
		p.setsBuckets = p.setsBuckets || own.Name != schema.ReplicatedSetting
		p.resetsKey = p.resetsKey || c.Resets() && own.Name == schema.BucketBySetting
		if !c.Resets() {
			p.own = append(p.own, own)
		}
	}
	if len(kept) > 0 {
		p.forDryRun = append(p.forDryRun, c.Slice(0, 2)+" "+strings.Join(kept, ", "))
	}
	return nil
}

// needsNewBuckets reports whether a table's buckets must be chosen anew under its next schema. A longer sorting key leaves equal
// keys where they are, so it is no reason to move rows.
func (p plan) needsNewBuckets(old, next *storev1.Table) bool {
	_, chosen := schema.Setting(next.Schema, schema.BucketBySetting)
	if chosen || p.setsBuckets {
		return true
	}
	if droppableKey(old) != nil {
		return !keepsKey(old, next)
	}
	allowed := schema.KeyColumns(next)
	return slices.ContainsFunc(old.BucketKey, func(e string) bool { return !slices.Contains(allowed, e) })
}

// outcome is what the dry run of a plan has shown.
type outcome struct {
	// next is the table's definition afterwards.
	next *storev1.Table
	// rewrites says that the engine began a mutation.
	rewrites bool
	// partitionID is that of the plan's partition, or nil for all.
	partitionID *string
}

// change is what an ALTER comes to. In its zero value there is nothing to do, and at most one field is set.
type change struct {
	// definition is a new one under which the table's parts are still right.
	definition *storev1.Table
	// mutation rewrites parts. Its commands lack their user and parameters.
	mutation *storev1.Mutation
}

// decide returns the least change that has the outcome of the plan.
func (p plan) decide(old *storev1.Table, o outcome) (change, error) {
	rebucketed := o.next.Buckets != old.Buckets || !slices.Equal(o.next.BucketKey, old.BucketKey)
	redefined := rebucketed || !proto.Equal(o.next.Schema, old.Schema)
	m := &storev1.Mutation{PartitionId: o.partitionID, Commands: &storev1.Commands{Sql: bracketed(p.forParts)}}
	switch {
	case !redefined && !o.rewrites:
		return change{}, nil
	case !redefined:
		m.Kind = storev1.MutationKind_MUTATION_KIND_MUTATE
		return change{mutation: m}, nil
	case o.partitionID != nil:
		return change{}, cherr.Unsupported("IN PARTITION beside a change of the table's definition")
	case !o.rewrites && !rebucketed, !model.KindOf(old).Stores():
		return change{definition: o.next}, nil
	}
	if !o.rewrites && len(o.next.BucketKey)+len(old.BucketKey) == 0 {
		m.Commands.Sql = "" // Whole parts are dealt to other buckets, and none is rewritten.
	}
	m.Kind, m.Table = storev1.MutationKind_MUTATION_KIND_ALTER, o.next
	return change{mutation: m}, nil
}

// shrinkWindow returns the step, if any, that makes a table forget at once the inserts that its next definition has no room for.
func shrinkWindow(old, next *storev1.Table) []*storev1.Op {
	window := schema.ContentWindow(next.Schema).Inserts
	if window >= schema.ContentWindow(old.Schema).Inserts {
		return nil
	}
	use := &storev1.UseContent{Tables: []*storev1.TableContent{{TableId: old.Id, Window: window}}}
	return []*storev1.Op{{Kind: &storev1.Op_UseContent{UseContent: use}}}
}
