package door

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// alterPlan is an ALTER's commands, sorted by who must see them.
type alterPlan struct {
	// forDraft go to the empty copy that gives the new definition, forParts to the tables that rewrite parts.
	forDraft, forParts []string
	// own are Tidehouse's own table settings afterwards.
	own            []*storev1.Setting
	bucketsChanged bool
	// partition is what follows IN PARTITION in every command, if anything does.
	partition string
}

func planAlter(commands []string, def *storev1.Table) (alterPlan, error) {
	plan := alterPlan{own: schema.OwnSettings(def.Schema)}
	for i, command := range commands {
		t := sqltext.Parse(command)
		if !t.At(0).Is("ADD", "DROP", "MODIFY", "RENAME", "CLEAR", "COMMENT", "MATERIALIZE", "REMOVE", "RESET", "UPDATE", "DELETE") {
			return plan, cherr.Unsupported("ALTER TABLE … %s", t.Slice(0, 2))
		}
		if t.At(1).Is("SETTING") && t.At(0).Is("MODIFY", "RESET") {
			if err := plan.addSettings(t); err != nil {
				return plan, err
			}
			continue
		}
		if err := checkPlacelessness(t, def); err != nil {
			return plan, err
		}
		// A keyed table's partitions are others in the engine, so the parts are chosen beforehand.
		in := t.Find(0, t.Len(), "IN", "PARTITION")
		end := t.Find(in, t.Len(), "WHERE")
		partition := t.Slice(in+2, end)
		if i > 0 && partition != plan.partition {
			return plan, cherr.Unsupported("An ALTER whose commands are for different partitions")
		}
		plan.partition = partition
		plan.forDraft, plan.forParts = append(plan.forDraft, command), append(plan.forParts, t.Apply([]sqltext.Edit{{From: in, To: end}}))
	}
	return plan, resolve.CheckTTLs(commands)
}

// checkPlacelessness refuses the virtual columns that have other values in a part's local copy.
func checkPlacelessness(t *sqltext.Text, def *storev1.Table) error {
	for i := range t.Len() {
		name := t.At(i).Value()
		misleading := name == "_part" || name == "_table" || name == "_database" || strings.HasPrefix(name, "_part_") || strings.HasPrefix(name, "_block_") ||
			strings.HasPrefix(name, "_partition_") && len(def.BucketKey) > 0
		if t.At(i).IsName() && misleading && !slices.ContainsFunc(def.Columns, func(c *storev1.Column) bool { return c.Name == name }) && t.At(0).Is("UPDATE", "DELETE") {
			return cherr.Unsupported("Virtual column %s in a mutation", name)
		}
	}
	return nil
}

func (plan *alterPlan) addSettings(t *sqltext.Text) error {
	var kept []string
	for _, s := range parse.SettingsAt(t, 1) {
		own, keep, err := judgeTableSetting(s)
		if t.At(0).Is("RESET") {
			err = nil
		}
		if err != nil {
			return err
		}
		if keep {
			kept = append(kept, t.Slice(s.From, s.To))
		}
		if own != nil {
			plan.own = slices.DeleteFunc(plan.own, func(old *storev1.Setting) bool { return old.Name == own.Name })
			plan.bucketsChanged = plan.bucketsChanged || own.Name != schema.ReplicatedSetting
			if t.At(0).Is("MODIFY") {
				plan.own = append(plan.own, own)
			}
		}
	}
	if len(kept) > 0 {
		plan.forDraft = append(plan.forDraft, t.Slice(0, 2)+" "+strings.Join(kept, ", "))
	}
	return nil
}
