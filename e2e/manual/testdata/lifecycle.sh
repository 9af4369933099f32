tidehouse up
sql 'CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n; INSERT INTO t VALUES (1)'
before=$(version) now=$(sql 'SELECT now64()')
block 'DETACH PART' '<the name after packs/>' "$(sql "SELECT pack FROM system.parts WHERE table = 't'")" \
	'<name>' "$(sql "SELECT name FROM system.parts WHERE table = 't'")"
block UNDROP 1042 "$before" '2026-01-31 12:00:00' "$now"
answers 'SELECT count() FROM t' 0
answers 'SELECT count() FROM t_before' 1
block EXCEPT 1042 "$before"
