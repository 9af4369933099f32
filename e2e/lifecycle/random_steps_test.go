package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

// actions lists the random test's steps, each as often as it is to be chosen.
func (l *life) actions() []func() {
	insert := func() { l.insert(l.table()) }
	return []func(){
		insert, insert, insert, l.burst, l.burst, l.optimize,
		l.mutate, l.mutate, l.mutate, l.mutateInBackground,
		l.addColumn, l.changeColumn, l.changeColumn, l.changeIndex, l.changeProjection, l.changeTTL, l.changeMetadata, l.changeBuckets,
		l.copyPartition, l.copyPartition, l.detachPartition, l.remove, l.rename, l.clone,
		l.takeSnapshot, l.readThePast, l.scale,
	}
}

func (l *life) table() string { return pick(l, "a", "a", "b") }

func (l *life) pair() (one, other string) {
	if l.table() == "a" {
		return "a", "b"
	}
	return "b", "a"
}

func (l *life) partition() string {
	if l.textPartitions {
		return fmt.Sprintf("'%d'", l.rand.IntN(3))
	}
	return fmt.Sprint(l.rand.IntN(3))
}

// alter changes both tables, which partition commands need alike.
func (l *life) alter(format string, args ...any) {
	l.t.Helper()
	for _, table := range []string{"a", "b"} {
		l.both("ALTER TABLE %s %s", table, fmt.Sprintf(format, args...))
	}
}

func (l *life) insert(table string) {
	from, count, key := l.rand.IntN(100), 1+l.rand.IntN(80), "number % 60"
	if l.collapsing {
		key = "number"
		l.both("INSERT INTO %s SELECT * REPLACE (-1 AS sign) FROM %[1]s FINAL WHERE k >= %d AND k < %d", table, from, from+count+l.rand.IntN(5))
	}
	values := l.values
	for i := range l.extras {
		values += fmt.Sprintf(", cityHash64(n, number, %d) %% 100", i)
	}
	l.both("INSERT INTO %s WITH %d AS n SELECT k %% 3, %s AS k, '2001-01-01 00:00:00', %s FROM numbers(%d, %d) SETTINGS materialize_skip_indexes_on_insert = %d",
		table, l.next(), key, values, from, count, pick(l, 0, 1))
}

// burst makes enough parts for a background merge.
func (l *life) burst() {
	table := l.table()
	for range 6 {
		l.insert(table)
	}
}

func (l *life) optimize() {
	table := l.table()
	l.oursOnly("OPTIMIZE TABLE %s%s", table, pick(l, "", " FINAL", " PARTITION "+l.partition()+" FINAL"))
	if l.unmerged && pick(l, true, false) {
		l.oursOnly("OPTIMIZE TABLE %s FINAL DEDUPLICATE", table)
		// The server's own DEDUPLICATE may leave duplicates without an error, as when only some parts have a projection.
		Run(l.t, l.theirs, "CREATE TABLE distinct_rows AS "+table, "INSERT INTO distinct_rows SELECT DISTINCT * FROM "+table,
			"EXCHANGE TABLES distinct_rows AND "+table, "DROP TABLE distinct_rows")
	}
}

// condition returns a condition on the key. The server is given a subquery's result instead, since it would
// run one on the mutated table again for each part.
func (l *life) condition(table string) (ours, theirs string) {
	modulus := 3 + l.rand.IntN(8)
	ours = pick(l, fmt.Sprintf("k %% %d = 1", modulus), fmt.Sprintf("k BETWEEN %d AND %d", modulus*4, modulus*5), "k = 1000", "")
	if ours != "" {
		return ours, ours
	}
	subquery := fmt.Sprintf("SELECT k + 1 AS x FROM (%s) WHERE k %% %d = 0", l.rows(pick(l, table, l.table())), modulus)
	return "k IN (" + subquery + ")", "has(" + Run(l.t, l.theirs, "SELECT groupArray(x) FROM ("+subquery+")") + ", k)"
}

func (l *life) assignment() string {
	if len(l.extras) > 0 && pick(l, true, false) {
		return fmt.Sprintf("%s = k + %d", pick(l, l.extras...), l.next())
	}
	return l.change
}

func (l *life) mutate() {
	table := l.table()
	ours, theirs := l.condition(table)
	in, set := pick(l, "", "", " IN PARTITION "+l.partition()), l.assignment()
	update, remove := "ALTER TABLE "+table+" UPDATE "+set+in+" WHERE ", "ALTER TABLE "+table+" DELETE"+in+" WHERE "
	several := "ALTER TABLE " + table + " DELETE" + in + " WHERE k % 13 = 5, UPDATE " + set + in + " WHERE "
	forms := pick(l,
		[2]string{update, update}, [2]string{"UPDATE " + table + " SET " + set + in + " WHERE ", update},
		[2]string{remove, remove}, [2]string{"DELETE FROM " + table + in + " WHERE ", remove}, [2]string{several, several})
	l.each(forms[0]+ours, forms[1]+theirs)
}

// mutateInBackground queues two mutations, which must spare the rows inserted after them.
func (l *life) mutateInBackground() {
	table := l.table()
	for _, command := range []string{"UPDATE " + l.assignment(), "DELETE"} {
		sql := fmt.Sprintf("ALTER TABLE %s %s WHERE k %% %d = 2", table, command, 3+l.rand.IntN(8))
		l.each(sql+" SETTINGS mutations_sync = 0", sql)
	}
	if !l.collapsing {
		l.insert(table)
	}
	Eventually(l.t, func(context.Context) error {
		if pending := l.ask("SELECT command FROM system.mutations WHERE database = currentDatabase() AND NOT is_done").Body; pending != "" {
			return fmt.Errorf("still pending: %s", pending)
		}
		return nil
	})
}

// freeName returns one of a few names, so that those of dropped and renamed columns come back.
func (l *life) freeName() string {
	return pick(l, slices.DeleteFunc([]string{"w", "x1", "y", "z"}, func(name string) bool { return slices.Contains(l.extras, name) })...)
}

func (l *life) addColumn() {
	if len(l.extras) == 3 {
		l.changeColumn()
		return
	}
	name := l.freeName()
	l.alter("ADD COLUMN %s UInt32 DEFAULT k + %d", name, l.next())
	l.extras = append(l.extras, name)
}

func (l *life) changeColumn() {
	if len(l.extras) == 0 {
		l.addColumn()
		l.insert("a")
	}
	i := l.rand.IntN(len(l.extras))
	switch name := l.extras[i]; pick(l, "drop", "rename", "rename", "retype", "retype", "clear") {
	case "drop":
		l.alter("DROP COLUMN %s", name)
		l.extras = slices.Delete(l.extras, i, i+1)
	case "rename":
		l.extras[i] = l.freeName()
		l.alter("RENAME COLUMN %s TO %s", name, l.extras[i])
	case "retype":
		l.alter("MODIFY COLUMN %s %s", name, pick(l, "Int64", "String", "UInt32"))
	case "clear":
		l.clearColumn(l.table(), name, l.partition())
	}
}

// clearColumn has the server set the default instead. After its own CLEAR COLUMN, it may read the default in other partitions too.
func (l *life) clearColumn(table, name, partition string) {
	value := Run(l.t, l.theirs, fmt.Sprintf(
		"SELECT default_expression FROM system.columns WHERE database = currentDatabase() AND table = '%s' AND name = '%s'", table, name))
	l.each(fmt.Sprintf("ALTER TABLE %s CLEAR COLUMN %s IN PARTITION %s", table, name, partition),
		fmt.Sprintf("ALTER TABLE %s UPDATE %s = %s IN PARTITION %s WHERE 1", table, name, value, partition))
}

// changeIndex uses one name for several expressions, so an index left over from another would lose rows.
func (l *life) changeIndex() {
	if l.indexed {
		l.alter("DROP INDEX i")
	}
	if l.indexed = !l.indexed || pick(l, true, false); l.indexed {
		l.alter("ADD INDEX i %s TYPE %s GRANULARITY 1", pick(l, "k % 5", "k % 7"), pick(l, "minmax", "set(0)"))
		if pick(l, true, false) {
			l.both("ALTER TABLE a MATERIALIZE INDEX i")
		}
	}
}

func (l *life) changeProjection() {
	if l.projected = !l.projected; !l.projected {
		l.alter("DROP PROJECTION totals")
		return
	}
	l.alter("ADD PROJECTION totals (SELECT p, count(), sum(k) GROUP BY p)")
	if pick(l, true, false) {
		l.both("ALTER TABLE a MATERIALIZE PROJECTION totals")
	}
}

// changeTTL expires some rows, and leaves no rule under which later ones would expire at some merge.
func (l *life) changeTTL() {
	table := l.table()
	l.both("ALTER TABLE %s MODIFY TTL d + INTERVAL 1 DAY DELETE WHERE k %% 7 = %d", table, l.rand.IntN(7))
	l.both("ALTER TABLE %s %s", table, pick(l, "REMOVE TTL", "MODIFY TTL d + INTERVAL 100 YEAR"))
}

func (l *life) changeMetadata() {
	n := l.next()
	l.alter(pick(l, "MODIFY COMMENT 'table %d'", "COMMENT COLUMN v 'column %d'", "MODIFY SETTING min_rows_for_wide_part = %d"), n)
	l.agree("SELECT name, comment FROM system.tables WHERE database = currentDatabase()")
	l.agree("SELECT table, name, type, position, default_expression, comment FROM system.columns WHERE database = currentDatabase()")
}

func (l *life) changeBuckets() {
	if buckets := pick(l, 1, 2, 4, 7); !l.oneBucket {
		l.oursOnly("ALTER TABLE a MODIFY SETTING buckets = %d", buckets)
		l.oursOnly("ALTER TABLE b MODIFY SETTING buckets = %d", buckets)
	}
}

func (l *life) copyPartition() {
	to, from := l.pair()
	partition, command := l.partition(), pick(l, "REPLACE", "ATTACH", "MOVE")
	if l.collapsing && command != "REPLACE" {
		l.both("ALTER TABLE %s DROP PARTITION %s", to, partition)
	}
	if command == "MOVE" {
		l.both("ALTER TABLE %s MOVE PARTITION %s TO TABLE %s", from, partition, to)
		return
	}
	l.both("ALTER TABLE %s %s PARTITION %s FROM %s SETTINGS allow_replace_partition_from_empty_source = 1", to, command, partition, from)
}

// detachPartition leaves nothing detached, since only Tidehouse would alter such parts.
func (l *life) detachPartition() {
	table, partition := l.table(), l.partition()
	l.both("ALTER TABLE %s DETACH PARTITION %s", table, partition)
	l.compare()
	if !l.collapsing {
		l.insert(table)
	}
	l.both("ALTER TABLE %s %s PARTITION %s SETTINGS allow_drop_detached = 1", table, pick(l, "ATTACH", "ATTACH", "DROP DETACHED"), partition)
	if !l.unmerged {
		return
	}
	l.oursOnly("SYSTEM STOP MERGES %s", table)
	if part := l.ask("SELECT name FROM system.parts WHERE database = currentDatabase() AND table = '" + table + "' LIMIT 1").Body; part != "" {
		l.oursOnly("ALTER TABLE %s DETACH PART '%s'", table, strings.TrimSpace(part))
		l.oursOnly("ALTER TABLE %s ATTACH PART '%s'", table, strings.TrimSpace(part))
	}
	l.oursOnly("SYSTEM START MERGES %s", table)
}

func (l *life) remove() {
	table, partition := l.table(), l.partition()
	l.both("%s", pick(l, "TRUNCATE TABLE "+table, "ALTER TABLE "+table+" DROP PARTITION "+partition, "ALTER TABLE "+table+" DROP PARTITION "+partition))
	l.compare()
	l.insert(table)
}

func (l *life) rename() {
	l.both("%s", pick(l, "EXCHANGE TABLES a AND b", "RENAME TABLE a TO c, b TO a, c TO b"))
}

func (l *life) clone() {
	to, from := l.pair()
	l.both("DROP TABLE %s", to)
	l.both("CREATE TABLE %s CLONE AS %s", to, from)
}

func (l *life) takeSnapshot() {
	if l.snapshot != nil {
		l.readThePast()
		l.oursOnly("DROP SNAPSHOT %s", l.name)
	}
	l.oursOnly("CREATE SNAPSHOT %s", l.name)
	l.snapshot = &pastAnswer{"'" + l.name + "'", l.agree(l.rows("a")).Body}
}

// readThePast allows a plain version to have expired, but not a snapshot.
func (l *life) readThePast() {
	if past := l.remembered; past != nil {
		sql := l.rows("a") + " SETTINGS as_of = " + past.asOf
		if reply := l.send(sql); reply.Code != CodeBadArguments || !strings.Contains(reply.Body, "not retained") {
			l.same(sql, reply.Body, past.want)
		}
	}
	if past := l.snapshot; past != nil {
		sql := l.rows("a") + " SETTINGS as_of = " + past.asOf
		l.same(sql, l.ask(sql).Body, past.want)
		l.oursOnly("CREATE TABLE c CLONE AS a SETTINGS as_of = %s", past.asOf)
		l.same("the snapshot's clone", l.ask(l.rows("c")).Body, past.want)
		l.oursOnly("DROP TABLE c")
	}
}

func (l *life) scale() {
	nodes := pick(l, 2, 3, 4)
	if pick(l, true, false) {
		return // It holds up every kind.
	}
	l.script = append(l.script, fmt.Sprint("-- scale ", nodes))
	l.scaling.Lock()
	defer l.scaling.Unlock()
	Scale(l.t, l.cluster, nodes)
}
