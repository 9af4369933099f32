-- Where a query must not be cut as it seems to allow. Rows are 50 minutes apart from 2026-10-25 00:30 UTC.
CREATE TABLE t (k UInt64, u UInt32, s String, d DateTime, tags Array(UInt8), m UInt64 MATERIALIZED k * 2) ENGINE = MergeTree ORDER BY k;
CREATE TABLE r (u Int64, name String, w UInt8) ENGINE = MergeTree ORDER BY u;
SYSTEM STOP MERGES t; -- empty
SYSTEM STOP MERGES r; -- empty
INSERT INTO t SELECT number, cityHash64(number) % 40, toString(number % 7), 1792888200 + number * 3000, range(number % 3) FROM numbers(0, 30);
INSERT INTO t SELECT number, cityHash64(number) % 40, toString(number % 7), 1792888200 + number * 3000, range(number % 3) FROM numbers(30, 30);
INSERT INTO t SELECT number, cityHash64(number) % 40, toString(number % 7), 1792888200 + number * 3000, range(number % 3) FROM numbers(60, 30);
INSERT INTO r SELECT number * 2, toString(number), number % 8 FROM numbers(0, 10);
INSERT INTO r SELECT number * 2, toString(number), number % 8 FROM numbers(10, 10);
INSERT INTO r SELECT number * 2, toString(number), number % 8 FROM numbers(20, 10);
CREATE VIEW sums AS SELECT u, sum(k) AS total FROM t GROUP BY u;

-- A time that names no zone has the session's or the server's.
SELECT toDate(d) day, count() FROM t GROUP BY day ORDER BY day SETTINGS session_timezone = 'Asia/Tokyo'; -- spread
SELECT toStartOfHour(d) AS hour, max(d) FROM t GROUP BY hour ORDER BY hour LIMIT 3; -- spread session_timezone=Asia/Tokyo
SELECT d, toDateTime(k), toString(d) FROM t ORDER BY k LIMIT 2; -- spread session_timezone=Asia/Tokyo
SELECT toHour(max(toDateTime(k))) FROM t; -- session_timezone=Asia/Tokyo
SELECT toHour(d), rank() OVER (ORDER BY k) FROM t WHERE k < 3 SETTINGS session_timezone = 'Asia/Tokyo';
SELECT toHour(x) FROM (SELECT toDateTime(k) AS x FROM t ORDER BY k LIMIT 1); -- session_timezone=Asia/Tokyo
SELECT count() FROM t WHERE d >= {d:DateTime} SETTINGS session_timezone = 'Asia/Tokyo'; -- param_d=2026-10-25T22:30:00
SELECT count() FROM t WHERE d >= {d:DateTime}; -- spread param_d=2026-10-25T22:30:00 session_timezone=Asia/Tokyo

-- Values are fixed once.
SELECT now() = max(now()), uniqExact(now64(9)), today() - yesterday() FROM t; -- spread
SELECT {s:String}, {a:Array(String)}, {at:DateTime64(3)} FROM t LIMIT 1; -- spread param_s=a\\b'c\tz param_a=['a\'b'] param_at=1950-01-01T00:00:00.123

-- Names and types of columns. Each query goes to the next node, so the fourth meets what the first has left there.
SELECT count() FILTER (WHERE u = 7) FROM t FORMAT TSVWithNames; -- spread
SELECT k, k, * FROM t ORDER BY k LIMIT 1; -- spread
SELECT k, NULL, [], (SELECT max(u) FROM r) FROM t ORDER BY k LIMIT 1 FORMAT TSVWithNamesAndTypes; -- spread
SELECT count() FILTER (WHERE u = 8) FROM t FORMAT TSVWithNames; -- spread
SELECT k, toDecimal64(k / 7, (SELECT toUInt8(count() / 10) FROM r)) FROM t ORDER BY k LIMIT 2;
WITH (SELECT u, name FROM r ORDER BY u LIMIT 1) AS x SELECT x FROM t LIMIT 1 /*<*/SETTINGS spread_by = 'broadcast'/*>*/ FORMAT TSVWithNamesAndTypes;
SELECT u, r.u FROM r FULL JOIN t USING (u) WHERE t.u > 35 ORDER BY k /*<*/SETTINGS spread_by = 'exchange'/*>*/;
SELECT k, k FROM t WHERE k = 1 UNION ALL SELECT k, u FROM t WHERE k = 40; -- unordered
SELECT COLUMNS('^[km]$'), row_number() OVER (ORDER BY k) FROM t WHERE k < 3;

-- One name, two meanings.
SELECT lower(e) AS e, count() FROM t ARRAY JOIN ['a', 'A'] AS e GROUP BY e;
SELECT -x AS x FROM t ARRAY JOIN tags AS x ORDER BY -x LIMIT 2;
WITH (k -> sum(k)) AS total SELECT u, total(u) FROM t GROUP BY u ORDER BY u LIMIT 3;
WITH x -> x % 4 AS ceiling SELECT sum(ceiling(k)) FROM t;
WITH y -> 5 AS sum SELECT * FROM sums ORDER BY u LIMIT 2;
WITH 1 AS z SELECT * FROM (SELECT 2 AS z, (SELECT sum(k * z) FROM t) AS y);
WITH 1 AS w SELECT * FROM (SELECT count() FROM r WHERE EXISTS (SELECT 1 FROM t WHERE t.k < w)) /*<*/SETTINGS spread_by = 'broadcast'/*>*/;
SELECT count() FROM t JOIN r ON t.u = r.u WHERE arrayExists(u -> u + 10 < t.u, tags) /*<*/SETTINGS spread_by = 'exchange'/*>*/; -- spread

-- Filters that must stay where they are.
SELECT count() FROM (SELECT u, count() FROM t GROUP BY u ORDER BY u WITH FILL TO 50) WHERE u > 45; -- spread
SELECT count() FROM t JOIN r USING (u) WHERE sipHash64(t.u) % 2 = 0 /*<*/SETTINGS spread_by = 'exchange'/*>*/; -- spread

-- A comma join compares as a join does, and not as WHERE would.
SELECT count() FROM (SELECT if(k % 2, nan, k) AS x FROM t) AS a, (SELECT toFloat32(if(u % 4 > 0, nan, u)) AS y FROM r) AS b WHERE x = y; -- spread
SELECT k, name FROM t, r WHERE t.u = r.u AND w = 1 OR t.u = r.u AND w = 2 ORDER BY k DESC LIMIT 2, 3; -- spread
SELECT k FROM t WHERE d = toDateTime64(1792888200, 3) OR d = toDateTime(1) OR d = toDateTime(2) OR k = 8; -- error
SELECT k FROM t WHERE (k, s) = (40, '5') SETTINGS force_primary_key = 1; -- spread
SELECT count() FROM r ANY RIGHT JOIN t ON r.u = t.u WHERE k > 9 OR k >= 0 SETTINGS any_join_distinct_right_table_keys = 1; -- spread

-- The engine counts these wrongly, and must do so as on one server.
SELECT k, (SELECT count() FROM r WHERE r.u = t.u) FROM t ORDER BY k;

-- Groupings that the engine takes apart.
SELECT s, toString(u % 2), count() FROM t GROUP BY GROUPING SETS ((s, toString(u % 2)), (s)); -- unordered
SELECT (SELECT 2) AS a, s, count() FROM t GROUP BY ROLLUP(a, s); -- unordered
SELECT a, s, count() FROM (SELECT 2 AS a, s FROM t) GROUP BY ROLLUP(a, s); -- unordered
SELECT count() AS n FROM t GROUP BY (s, u % 2) WITH ROLLUP ORDER BY n;
SELECT toString(u % 2) AS key, count() FROM t GROUP BY key WITH TOTALS ORDER BY key;
SELECT uniqExact(k), uniqExact(u), sum(arrayJoin(tags)) FROM t /*<*/SETTINGS spread_by = 'exchange'/*>*/; -- spread
SELECT s, uniqExact(k), count(DISTINCT u), min(d), avg(k) FROM t GROUP BY s ORDER BY s /*<*/SETTINGS spread_by = 'exchange'/*>*/; -- spread

-- Limits that a node must not apply as they stand.
SELECT DISTINCT u, s FROM t ORDER BY s, u LIMIT 2 BY s; -- spread
SELECT DISTINCT u, s FROM t ORDER BY s, u OFFSET 3; -- spread
SELECT k FROM t WHERE s = '1' OR s = '2' OR s = '3' ORDER BY k OFFSET 3; -- spread
SELECT k FROM t WHERE s = '1' OR s = '2' OR s = '3' ORDER BY k LIMIT 4 OFFSET 3; -- spread
SELECT s FROM t WHERE s = '1' OR s = '2' OR s = '3' ORDER BY s LIMIT 2 WITH TIES; -- spread
