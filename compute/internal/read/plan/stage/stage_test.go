package stage_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/read/plan/stage"
)

func checkPlans(t *testing.T, plans map[string]string, change ...func(*stage.Inputs)) {
	t.Helper()
	for sql, want := range plans {
		if p, err := plan(t, sql, change...); err != nil || sketch(p.Statement) != want {
			t.Errorf("%s:\n got %s, %v\nwant %s", sql, sketch(p.Statement), err, want)
		}
	}
}

func TestGroupsAreMadeWhereItIsCheapest(t *testing.T) {
	checkPlans(t, map[string]string{
		"SELECT count(), avg(score) FROM events":                                      "merge(events)",
		"SELECT site, quantile(score) FROM events GROUP BY site":                      "merge(events)",
		"SELECT user, count() AS n FROM events GROUP BY user ORDER BY n LIMIT 3":      "gather(by user(events))",
		"SELECT user, count() FROM events WHERE id < 100 GROUP BY user":               "merge(events)",
		"SELECT user + 1 AS u, count() FROM events GROUP BY u":                        "gather(by groups(events))",
		"SELECT hot, count() FROM events GROUP BY 1":                                  "gather(by groups(events))",
		"SELECT site, count() FROM events GROUP BY site WITH ROLLUP":                  "merge(events)",
		"SELECT user, max(balance) FROM accounts GROUP BY ALL":                        "gather(accounts)",
		"SELECT user % 2 AS user, count() FROM accounts GROUP BY user":                "merge(accounts)",
		"SELECT count(DISTINCT user) FROM accounts":                                   "merge(accounts)",
		"SELECT kind, uniqExact(user) FROM events GROUP BY kind":                      "merge(by user(events))",
		"SELECT uniqExact(user), uniqExact(id), min(at) FROM events":                  "merge(events, by count(events), by count(events))",
		"SELECT user, singleValueOrNull(kind) FROM events GROUP BY user":              "gather(by user(events))",
		"SELECT DISTINCT user FROM events":                                            "gather(by user(events))",
		"SELECT DISTINCT site FROM events":                                            "gather(events)",
		"SELECT sum(id) OVER w FROM events WINDOW w AS (PARTITION BY user)":           "gather(by user(events))",
		"SELECT sum(balance) OVER (PARTITION BY user ORDER BY balance) FROM accounts": "gather(accounts)",
		"SELECT rank() OVER (ORDER BY count()) FROM events GROUP BY site":             "merge(events)",
		"SELECT max(sum) FROM totals":                                                 "merge(by user(events))",
	})
}

func TestJoinsKeepEachRowsFateOnOneNode(t *testing.T) {
	const count = "SELECT count() FROM "
	checkPlans(t, map[string]string{
		count + "events JOIN small USING site":                                           "merge(events, SMALL)",
		count + "small RIGHT JOIN events USING site":                                     "merge(SMALL, events)",
		count + "events JOIN users USING user":                                           "merge(by user(events), by user(users))",
		count + "events e, users u WHERE e.user = u.user":                                "push(by user(events), by user(users))",
		count + "events FULL JOIN users USING user":                                      "merge(by user(events), by user(users))",
		count + "events e JOIN users u ON e.hot = u.user":                                "merge(events, USERS)",
		count + "events JOIN users USING user WHERE name = '7'":                          "merge(events, broadcast(users))",
		count + "accounts ANY JOIN orders USING user":                                    "merge(accounts, orders)",
		count + "accounts LEFT ANTI JOIN events USING user":                              "merge(accounts, by user(events))",
		count + "events e JOIN users u ON e.score = u.user":                              "merge(events, USERS)",
		count + "events WHERE user NOT IN (SELECT user FROM accounts)":                   "merge(by user(events), accounts)",
		count + "events WHERE score > (SELECT avg(balance) FROM accounts)":               "merge(events, broadcast(merge(accounts)))",
		count + "events WHERE site IN (SELECT site FROM small)":                          "merge(events, SMALL)",
		count + "events WHERE site IN (SELECT site FROM small LIMIT 1)":                  "merge(events, broadcast(SMALL))",
		count + "accounts a WHERE EXISTS (SELECT * FROM orders o WHERE o.user = a.user)": "merge(accounts, orders)",
		count + "(SELECT user FROM accounts UNION ALL SELECT user FROM events)":          "merge(accounts, events)",

		// The join fills in the right side's key, so rows with that default are on every node.
		"SELECT o.user, count() FROM accounts a LEFT JOIN orders o ON a.user = o.user GROUP BY o.user":           "gather(by groups(accounts, orders))",
		"SELECT a.user, count() FROM accounts a LEFT JOIN orders o ON a.user = o.user GROUP BY a.user":           "gather(accounts, orders)",
		"WITH c AS (SELECT user, max(total) FROM orders GROUP BY user) SELECT * FROM c JOIN accounts USING user": "gather(orders, accounts)",
	})
}

func TestAStageThatNeedsTheOptimizerIsNotPulled(t *testing.T) {
	checkPlans(t, map[string]string{
		"SELECT id FROM events e, small s WHERE e.site = s.site ORDER BY id LIMIT 1":                      "push(events, SMALL)",
		"SELECT id FROM events WHERE site IN (SELECT a.site FROM small a, small b WHERE a.site = b.site)": "push(events, SMALL, SMALL)",
		"SELECT id FROM events WHERE site = 1 OR site = 2 OR site = 3":                                    "push(events)",
		"SELECT id FROM events WHERE (site, id) = (1, 2)":                                                 "push(events)",
		"SELECT count() FROM events WHERE site = 1 OR site = 2":                                           "push(events)",
		"SELECT id FROM events WHERE site = 1 OR site = 2":                                                "gather(events)",
	})
}

func TestNothingIsSentBeforeAllNodesCanTakeIt(t *testing.T) {
	checkPlans(t, map[string]string{
		"SELECT site, uniqExact(kind) FROM events GROUP BY site":             "merge(events)",
		"SELECT count() FROM events JOIN users USING user":                   "merge(events, USERS)",
		"SELECT count() FROM accounts JOIN orders USING user":                "merge(accounts, orders)",
		"SELECT sum(id) OVER (PARTITION BY user) FROM events WHERE site = 1": "gather(events)",
	}, func(in *stage.Inputs) { in.Workers = nil })
}

func TestWhatDoesNotFitANodeIsShared(t *testing.T) {
	checkPlans(t, map[string]string{
		"SELECT count() FROM events e JOIN users u ON e.hot = u.user": "merge(by hot(events), by user(users))",
	}, func(in *stage.Inputs) { in.CacheBytes, in.MemoryBytes = 100<<20, 1<<30 })
}

func TestALookupGoesToOneNode(t *testing.T) {
	for _, condition := range []string{
		"user = 3", "3 = user AND balance > 0", "user IN (0, 3)", "user = '3'", "a.user = {id:UInt32} ?param_id=3",
	} {
		// The hashes of 0 and 3 put them in bucket 2.
		if p, err := plan(t, "SELECT * FROM accounts a WHERE "+condition); err != nil || p.Output == nil || len(p.Output.Nodes) != 1 ||
			p.Output.Nodes[0] != 2 {
			t.Errorf("%s: got %+v, %v", condition, p.Output, err)
		}
	}
	for _, condition := range []string{"user = 1 OR balance = 1", "user >= 1", "user = 1.0", "user = -1", "NOT user = 1", "user = 1 + 1"} {
		checkPlans(t, map[string]string{"SELECT * FROM accounts WHERE " + condition: "gather(accounts)"})
	}
}

func TestStagesHaveWhatTheyNeedAndNoMore(t *testing.T) {
	for sql, wants := range map[string][]string{
		"SELECT * FROM totals WHERE user = 7":                                        {"WHERE (_th_c1 = 7)"},
		"SELECT count() FROM events JOIN users USING user WHERE kind > 0":            {"SELECT `user` FROM _th_test.events WHERE (`kind` > 0)"},
		"SELECT count() FROM events LEFT JOIN users USING user WHERE name != '7'":    {"SELECT `user`, `name` FROM _th_test.users )"},
		"SELECT id FROM events WHERE at < now64() AND at > now() - 5":                {"'1800000000.500000000'", "toDateTime(1800000000)"},
		"SELECT id FROM events WHERE at < {t:DateTime} ?param_t=2026-01-01 00:00:00": {"_CAST('2026-01-01 00:00:00', 'DateTime')"},
		"SELECT id FROM events SETTINGS max_threads = 1, limit = 5":                  {"SETTINGS max_threads = 1"},
		"WITH 5 AS n SELECT * FROM (SELECT id + n FROM events LIMIT 1)":              {"WITH 5 AS n"},
	} {
		p, err := plan(t, sql)
		for _, want := range wants {
			if got := stages(p.Statement); err != nil || !strings.Contains(got, want) || strings.Contains(got, "limit") {
				t.Errorf("%s:\n got %s, %v\nwant %s", sql, got, err, want)
			}
		}
	}
}

func TestOnlyRowsThatNeedNoLastStepAreAnOutput(t *testing.T) {
	for sql, want := range map[string]bool{
		"INSERT INTO small SELECT site, '' FROM events":                    true,
		"INSERT INTO small SELECT user, '' FROM accounts GROUP BY user":    true,
		"INSERT INTO small SELECT site, '' FROM events GROUP BY site":      false,
		"INSERT INTO small SELECT site, '' FROM events ORDER BY id":        false,
		"INSERT INTO small SELECT site, '' FROM events LIMIT 5":            false,
		"INSERT INTO small SELECT site, '' FROM events SETTINGS limit = 5": false,
	} {
		if p, err := plan(t, sql); err != nil || (p.Output != nil) != want {
			t.Errorf("%s: got %v, %v", sql, p.Output, err)
		}
	}
}

func TestWhatIsNotKnownStaysOnOneNode(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT rowNumberInAllBlocks() FROM events":                                                           "the function rowNumberInAllBlocks",
		"SELECT * FROM events SAMPLE 1000":                                                                    "SAMPLE by row count",
		"SELECT _part FROM events":                                                                            "the virtual column _part",
		"SELECT * FROM events PASTE JOIN users":                                                               "PASTE JOIN",
		"SELECT * FROM merge('events')":                                                                       "merge()",
		"WITH RECURSIVE c AS (SELECT id FROM events) SELECT * FROM c":                                         "WITH RECURSIVE",
		"SELECT * FROM (SELECT id FROM events SETTINGS limit = 1)":                                            "the setting limit",
		"SELECT id FROM events SETTINGS enable_analyzer = 0":                                                  "the setting enable_analyzer",
		"SELECT * FROM (SELECT id FROM events), (SELECT toUInt64(1) AS id) ?joined_subquery_requires_alias=0": "two columns called id",
		"SELECT id, id FROM events UNION ALL SELECT id, user FROM events":                                     "two columns called id",
		"WITH a AS (SELECT * FROM events), events AS (SELECT 1) SELECT * FROM a":                              "not yet defined",
		"WITH 1 AS id SELECT id FROM users UNION ALL SELECT id FROM events":                                   "several arms",
	} {
		var obstacle *stage.Obstacle
		if p, err := plan(t, sql); !errors.As(err, &obstacle) || !strings.Contains(obstacle.What, want) {
			t.Errorf("%s: got %s, %v, want %s", sql, sketch(p.Statement), err, want)
		}
	}
	// These blocks run on the receiving node, over rows that the nodes have filtered.
	checkPlans(t, map[string]string{
		"SELECT hostName(), id FROM events WHERE site = 1":           "gather(events)",
		"SELECT * APPLY sum FROM accounts WHERE balance % 100 = 1":   "gather(accounts)",
		"SELECT singleValueOrNull(site) FROM events WHERE site = 1":  "gather(events)",
		"SELECT id FROM events WHERE site = 1 ORDER BY id WITH FILL": "gather(events)",
	})
}
