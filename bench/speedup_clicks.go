package main

import (
	"context"
	"fmt"
)

// The size of the clicks at scale 1, and the number of inserts that fill each of its tables.
const (
	clickRows    = 13_000_000
	clickUsers   = 3_000_000
	clickInserts = 13
)

// clickTable is a table of the clicks. No table says how it is to be spread.
type clickTable struct {
	name, definition string
	rows             int64
	// values is the SELECT list that makes a row of its number, with the names that clickInsert defines.
	values string
}

var clickTables = []clickTable{
	{
		name: "events", rows: clickRows,
		definition: `(event_id UInt64, previous_id UInt64, time DateTime, site_id UInt16, user_id UInt64, session_id UInt64, actor_id UInt64,
			action LowCardinality(String), country LowCardinality(String), url String, amount UInt32, duration_ms UInt32)
			ENGINE = MergeTree ORDER BY (site_id, time)`,
		// No two events have the same time, so that funnels and windows have one answer. Four in five have the same actor.
		values: `intHash64(number), intHash64(draw('previous', number + 1)), start + number, draw('site', 50),
			intHash64(draw('user', user_count)) AS user, cityHash64(user, draw('session', 3)), if(draw('actor', 5) = 0, user, intHash64(0)),
			pick('action', ['view', 'view', 'view', 'view', 'view', 'view', 'click', 'click', 'cart', 'purchase']),
			pick('country', ['US', 'US', 'US', 'DE', 'FR', 'GB', 'JP', 'BR', 'IN', 'CA', 'ES', 'AU']),
			concat('https://shop.example/', pick('shelf', ['shoes', 'books', 'games', 'garden', 'music']), '/', draw('item', 100000)),
			draw('amount', 10000), draw('duration', 60000)`,
	},
	{
		name: "users", rows: clickUsers,
		definition: `(user_id UInt64, name String, email String, segment LowCardinality(String), signup Date)
			ENGINE = MergeTree ORDER BY user_id`,
		values: `intHash64(number), lower(hex(cityHash64(number, 'name'))), concat(lower(hex(cityHash64(number, 'email'))), '@mail.example'),
			pick('segment', ['new', 'casual', 'regular', 'loyal', 'business']), toDate(start) - toInt32(draw('signup', 2000))`,
	},
	{
		name: "accounts", rows: clickRows,
		definition: `(user_id UInt64, updated DateTime, plan LowCardinality(String), balance UInt32, active Bool)
			ENGINE = ReplacingMergeTree(updated) ORDER BY user_id`,
		// No insert has a user twice, so that all rows are stored.
		values: `intHash64(number % user_count), start + number, pick('plan', ['free', 'free', 'plus', 'team']), draw('balance', 1000000),
			draw('active', 10) > 0`,
	},
}

// clickInsert returns the statement that inserts a table's rows [from, to).
func clickInsert(t clickTable, from, to, users int64) string {
	return fmt.Sprintf(`INSERT INTO %s WITH %d AS user_count, toDateTime('2026-01-01', 'UTC') AS start,
		(salt, n) -> cityHash64(number, salt) %% n AS draw, (salt, choices) -> choices[1 + cityHash64(number, salt) %% length(choices)] AS pick
		SELECT %s FROM numbers(%d, %d)`, t.name, users, t.values, from, to-from)
}

// loadClicks makes the same generated tables of a web shop on every system.
func loadClicks(ctx context.Context, systems []system, opts options) error {
	scaled := func(n int64) int64 { return max(1, int64(float64(n)*opts.scale)) }
	for _, t := range clickTables {
		statements := []string{"CREATE TABLE " + t.name + " " + t.definition, "SYSTEM STOP MERGES " + t.name}
		rows := scaled(t.rows)
		for i := range int64(clickInserts) {
			statements = append(statements, clickInsert(t, rows*i/clickInserts, rows*(i+1)/clickInserts, scaled(clickUsers)))
		}
		for _, s := range systems {
			if err := s.exec(ctx, statements...); err != nil {
				return err
			}
		}
	}
	return nil
}
