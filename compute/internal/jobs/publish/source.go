package publish

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// source is a table as it is published.
type source struct {
	def     *storev1.Table
	columns []column
	// merging says that the rows are those of FINAL, and across that it joins rows of different partitions.
	merging, across bool
	shape           shape
}

type column struct {
	*storev1.Column
	kind
}

// value returns the column as it is written.
func (c column) value() string { return "CAST(" + sqltext.Name(c.Name) + " AS " + c.cast + ")" }

// shape is all of a definition that decides which rows a part stands for. It is stored in the lake, and a
// definition may hold a cipher's key, so its texts are digests.
type shape struct {
	Engine  string                 `json:"engine"`
	Columns map[string]columnShape `json:"columns"`
}

type columnShape struct {
	Definition string `json:"definition"`
	// Filled says that it is published, and is not NULL in parts that lack it.
	Filled bool `json:"filled,omitempty"`
}

const digestMark = "sha256:"

// digested returns the shape with digests for any plain texts, which a state may have too.
func (s shape) digested() shape {
	digest := func(text string) string {
		if strings.HasPrefix(text, digestMark) {
			return text
		}
		sum := sha256.Sum256([]byte(text))
		return fmt.Sprintf("%s%x", digestMark, sum[:16])
	}
	next := shape{digest(s.Engine), map[string]columnShape{}}
	for name, c := range s.Columns {
		next.Columns[name] = columnShape{digest(c.Definition), c.Filled}
	}
	return next
}

// leadsTo reports whether files written under one shape are right under the next.
func (s shape) leadsTo(next shape) bool {
	for name, c := range s.Columns {
		if next.Columns[name] != c {
			return false
		}
	}
	for name, c := range next.Columns {
		if _, had := s.Columns[name]; !had && c.Filled {
			return false
		}
	}
	return s.Engine == next.Engine
}

func newSource(def *storev1.Table, o options) (*source, error) {
	if !model.KindOf(def).Stores() || def.View.GetFilling() || def.Schema.Engine == "GraphiteMergeTree" {
		return nil, cherr.New(cherr.BadArguments, "Table %s.%s, of engine %s, cannot be published: "+
			"its rows must be its own, complete, and not depend on the time",
			def.Database, def.Name, schema.EngineName(def))
	}
	s := &source{def: def, merging: schema.Merging(def.Schema), shape: shape{Columns: map[string]columnShape{}}}
	if s.merging {
		s.across = !o.partitionsApart && !keyDecidesPartition(def)
		s.shape.Engine = fmt.Sprint(def.Schema.Engine, def.Schema.EngineArgs, schema.KeyElements(def.Schema.OrderBy), s.across)
	}
	var refused []string
	defaults := resolve.Defaults(def)
	for i, c := range def.Columns {
		form := columnShape{Definition: strings.TrimSpace(c.Type + " " + c.DefaultKind + " " + defaults[i])}
		if c.DefaultKind != "ALIAS" && c.DefaultKind != "EPHEMERAL" && !slices.Contains(o.except, c.Name) {
			k, ok := kindOf(c.Type, slices.Contains(o.binary, c.Name))
			if !ok {
				refused = append(refused, sqltext.Name(c.Name)+" of type "+c.Type)
			}
			form.Definition, form.Filled = form.Definition+" published", !k.nullable || c.DefaultKind != ""
			s.columns = append(s.columns, column{c, k})
		}
		s.shape.Columns[c.Name] = form
	}
	if len(refused) > 0 {
		return nil, cherr.New(cherr.BadArguments, "Iceberg cannot hold column %s. "+
			"Leave it out with EXCEPT, or convert it in a MATERIALIZED column", strings.Join(refused, ", nor "))
	}
	if len(s.columns) == 0 {
		return nil, cherr.New(cherr.BadArguments, "No column is left to publish")
	}
	s.shape = s.shape.digested()
	return s, nil
}

// keyDecidesPartition reports whether rows with equal sorting keys are always in one partition.
func keyDecidesPartition(def *storev1.Table) bool {
	key := schema.KeyElements(def.Schema.OrderBy)
	if def.Schema.OrderBy == "" {
		key = schema.KeyElements(def.Schema.PrimaryKey)
	}
	outsideKey := func(element string) bool { return !slices.Contains(key, element) }
	if !slices.ContainsFunc(schema.KeyElements(def.Schema.PartitionBy), outsideKey) {
		return true
	}
	return !slices.ContainsFunc(def.Columns, func(c *storev1.Column) bool {
		return c.InPartitionKey && !slices.ContainsFunc(key, func(element string) bool { return isColumn(element, c.Name) })
	})
}

// isColumn reports whether an expression is just a column.
func isColumn(expression, name string) bool {
	tokens := sqltext.Lex(expression)
	return len(tokens) == 1 && tokens[0].IsName() && tokens[0].Value() == name
}

// schema returns the Iceberg schema that follows old, which may be nil. A column that old cannot hold gets a new id.
func (s *source) schema(old *iceberg.Schema, lastID int) *iceberg.Schema {
	var had []iceberg.NestedField
	if old != nil {
		had = old.Fields()
	}
	fields := make([]iceberg.NestedField, len(s.columns))
	for i, c := range s.columns {
		at := slices.IndexFunc(had, func(f iceberg.NestedField) bool { return f.Name == c.Name && alike(f.Type, c.iceberg) })
		if at >= 0 {
			fields[i] = had[at]
			fields[i].Required = had[at].Required && !c.nullable
			continue
		}
		lastID++
		// Iceberg lets no required column be added later.
		fields[i] = iceberg.NestedField{
			ID: lastID, Name: c.Name, Required: old == nil && !c.nullable, Doc: strings.ToValidUTF8(c.Comment, "?"),
		}
		fields[i].Type = numbered(c.iceberg, &lastID)
	}
	return iceberg.NewSchema(0, fields...)
}

// partition is what the parts of one file have in common.
func (s *source) partition(p *storev1.Part) string {
	if s.across {
		return ""
	}
	return p.UserPartitionId
}

// cell names the parts that a merge can join, or in a merging table those that FINAL must read together.
func (s *source) cell(p *storev1.Part) string {
	switch {
	case !s.merging:
		return p.PartitionId
	case len(s.def.BucketKey) == 0:
		return s.partition(p)
	}
	return fmt.Sprint(s.partition(p), "/", p.Bucket)
}

// query returns the published rows of one of the engine's tables.
func (s *source) query(table string) string {
	var values []string
	conditions := []string{"1"}
	for _, c := range s.columns {
		values = append(values, c.value()+" AS "+sqltext.Name(c.Name))
		if c.unfit != nil {
			message := "Iceberg cannot hold a value of column " + c.Name +
				": it has a string that is not UTF-8 (see binary_columns), or a map with a repeated key"
			conditions = append(conditions, fmt.Sprintf("NOT throwIf(%s, %s)", c.unfit(c.value()), sqltext.Quote(message)))
		}
	}
	if s.merging { // Only the rows that FINAL leaves are judged.
		names := make([]string, len(s.columns))
		for i, c := range s.columns {
			names[i] = sqltext.Name(c.Name)
		}
		table = "(SELECT " + strings.Join(names, ", ") + " FROM " + table + " FINAL LIMIT 9223372036854775807)"
	}
	return "SELECT " + strings.Join(values, ", ") + " FROM " + table + " WHERE " + strings.Join(conditions, " AND ")
}
