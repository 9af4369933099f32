package pipeline

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Hidden stands for the password in all that is shown.
const Hidden = "[HIDDEN]"

// step creates one table or view.
type step struct{ name, statement string }

// Script is the statements, with Hidden in place of the password.
func (p *Plan) Script() string {
	var statements []string
	for _, s := range p.steps(Hidden) {
		statements = append(statements, s.statement+";\n")
	}
	return strings.Join(statements, "\n")
}

// Table is the quoted name of the table that keeps the rows.
func (p *Plan) Table() string { return p.name("") }

func (p *Plan) name(suffix string) string {
	if p.req.Database == "" {
		return sqltext.Name(p.req.Table + suffix)
	}
	return sqltext.Name(p.req.Database, p.req.Table+suffix)
}

// steps returns the statements in order. The last creates the view, which starts the consumer, so an earlier failure consumes nothing.
func (p *Plan) steps(password string) []step {
	var stored, read, selected []string
	for _, c := range p.schema.columns {
		if c.Read != "" {
			read = append(read, sqltext.Name(c.field())+" "+p.schema.readType(c))
		}
		if c.Stored != "" {
			stored = append(stored, sqltext.Name(c.Name)+" "+c.Stored)
			selected = append(selected, p.schema.selection(c, p.req.Table+"_queue"))
		}
	}
	if p.req.Rollup > 0 {
		stored = append(stored, p.projection())
	}
	// A leading column of few values serves filters on it, and costs those on time little.
	key := quoted(slices.Concat(p.schema.dimensions[:min(1, len(p.schema.dimensions))], []string{p.schema.time}))
	table, queue, view := p.Table(), p.name("_queue"), p.name("_view")
	return []step{
		{table, fmt.Sprintf("CREATE TABLE %s (%s\n) ENGINE = MergeTree ORDER BY (%s)", table, lines(stored), strings.Join(key, ", "))},
		{queue, fmt.Sprintf("CREATE TABLE %s (%s\n) ENGINE = Kafka SETTINGS%s", queue, lines(read), lines(p.kafkaSettings(password)))},
		{view, fmt.Sprintf("CREATE MATERIALIZED VIEW %s TO %s AS SELECT%s\nFROM %s", view, table, lines(selected), queue)},
	}
}

func (p *Plan) kafkaSettings(password string) (settings []string) {
	k := p.req.Kafka
	if k.Password == "" {
		password = ""
	}
	for _, s := range [][2]string{
		{"kafka_broker_list", strings.Join(k.Brokers, ",")},
		{"kafka_topic_list", p.req.Topic},
		{"kafka_group_name", p.req.Group},
		{"kafka_format", p.schema.format.name},
		{"kafka_handle_error_mode", "dead_letter_queue"},
		{"kafka_security_protocol", k.Protocol},
		{"kafka_sasl_mechanism", k.Mechanism},
		{"kafka_sasl_username", k.User},
		{"kafka_sasl_password", password},
		{"kafka_ssl_ca_pem", k.CA},
	} {
		if s[1] != "" {
			settings = append(settings, s[0]+" = "+sqltext.Quote(s[1]))
		}
	}
	return append(settings, p.schema.format.settings()...)
}

func (p *Plan) projection() string {
	keys := strings.Join(append([]string{p.period()}, quoted(p.schema.dimensions)...), ", ")
	selected := []string{keys, "count()"}
	for _, name := range quoted(p.schema.measures) {
		selected = append(selected, fmt.Sprintf("sum(%s), avg(%[1]s), min(%[1]s), max(%[1]s)", name))
	}
	return fmt.Sprintf("PROJECTION `rollup` (\n        SELECT %s\n        GROUP BY %s\n    )", strings.Join(selected, ",\n            "),
		keys)
}

func (p *Plan) rollupQuery() string {
	return fmt.Sprintf("SELECT %s, count() FROM %s GROUP BY 1 ORDER BY 1", p.period(), p.Table())
}

// period uses the largest unit that fits, as a person would: a query must have the same expression to use the rollup.
func (p *Plan) period() string {
	size, unit := time.Second, "SECOND"
	for d, name := range map[time.Duration]string{time.Minute: "MINUTE", time.Hour: "HOUR", 24 * time.Hour: "DAY"} {
		if d > size && p.req.Rollup%d == 0 {
			size, unit = d, name
		}
	}
	return fmt.Sprintf("toStartOfInterval(%s, INTERVAL %d %s)", sqltext.Name(p.schema.time), p.req.Rollup/size, unit)
}

func quoted(names []string) (list []string) {
	for _, name := range names {
		list = append(list, sqltext.Name(name))
	}
	return list
}

func lines(items []string) string { return "\n    " + strings.Join(items, ",\n    ") }
