-- Inline data, hints, parameters, and orders that leave ties.
DROP TABLE IF EXISTS t;
CREATE TABLE {CLICKHOUSE_DATABASE:Identifier}.t (k UInt8, s String) ENGINE = MergeTree ORDER BY k;
INSERT INTO t VALUES (1, 'a;b'), (2, 'z'); INSERT INTO t FORMAT Values (2, 'y');
INSERT INTO t FORMAT TSV
1	it's; data
3	c

INSERT INTO t FORMAT JSONEachRow {"k": 2, "s": "x"} {"k": 3, "s": "b"}

INSERT INTO t VALUES ('one', 'two'); -- { clientError CANNOT_PARSE_TEXT }
SELECT * FROM t;
SELECT * FROM t ORDER BY k DESC;
SELECT * FROM t ORDER BY k, s LIMIT 4 FORMAT JSONEachRow;
SELECT k, count() FROM {CLICKHOUSE_DATABASE:Identifier}.t GROUP BY k WITH TOTALS;
SELECT currentDatabase() = {CLICKHOUSE_DATABASE:String};
SELECT missing FROM t; -- { serverError UNKNOWN_IDENTIFIER }
SELECT throwIf(k = 3) FROM t; -- { serverError 395 }
DROP TABLE t;
SELECT * FROM t; -- { serverError UNKNOWN_TABLE }
