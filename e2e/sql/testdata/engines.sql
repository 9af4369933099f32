-- Every kind of MergeTree, with rows of one key in several inserts.
CREATE TABLE latest (k UInt32, v String) ENGINE = ReplacingMergeTree ORDER BY k;
INSERT INTO latest SELECT number, 'first' FROM numbers(600);
INSERT INTO latest SELECT number * 100, 'second' FROM numbers(9);
INSERT INTO latest VALUES (100, 'third'), (7, 'one'), (7, 'two');
SELECT * FROM latest FINAL ORDER BY k; -- spread
SELECT v, count() FROM latest FINAL GROUP BY v ORDER BY v; -- spread
SELECT count() FROM latest FINAL; -- spread
SELECT * FROM latest FINAL WHERE k IN (7, 100, 200) ORDER BY k; -- spread
SELECT count() FROM latest FINAL WHERE v = 'first'; -- spread
SELECT count() FROM latest SETTINGS final = 1;
SELECT count() FROM latest; -- final=1
SELECT count() FROM (SELECT * FROM latest SETTINGS final = 1);
SELECT count() FROM latest FINAL SETTINGS do_not_merge_across_partitions_select_final = 1;
SELECT a.v, b.v, count() FROM latest AS a FINAL JOIN latest AS b FINAL ON a.k = b.k + 93 GROUP BY ALL ORDER BY ALL; -- spread

-- The last block of one insert wins.
CREATE TABLE blocks (k UInt32, v UInt32) ENGINE = ReplacingMergeTree ORDER BY k /*<*/SETTINGS buckets = 3/*>*/;
INSERT INTO blocks SELECT number % 50, number FROM numbers(600) SETTINGS max_block_size = 50, min_insert_block_size_rows = 50, max_threads = 1, max_insert_threads = 1;
SELECT count(), min(v) FROM blocks FINAL; -- spread
INSERT INTO blocks SETTINGS optimize_on_insert = 0 VALUES (1, 1), (1, 2), (1, 3);
SELECT v FROM blocks FINAL WHERE k = 1;

CREATE TABLE versions (k UInt32, day Date, ver UInt32, gone UInt8) ENGINE = ReplacingMergeTree(ver, gone) PARTITION BY toYYYYMM(day) ORDER BY k /*<*/SETTINGS buckets = 6/*>*/;
INSERT INTO versions SELECT number, '2024-01-05', 5, 0 FROM numbers(100);
INSERT INTO versions SELECT number, '2024-02-05', number % 4 * 3, number % 3 = 0 FROM numbers(100);
SELECT * FROM versions FINAL ORDER BY k; -- spread
SELECT count() FROM versions FINAL SETTINGS do_not_merge_across_partitions_select_final = 1;

CREATE TABLE sums (k UInt32, a Int64, b Int64, hitsMap Nested(page UInt8, n UInt32)) ENGINE = SummingMergeTree ORDER BY k /*<*/SETTINGS buckets = 6/*>*/;
INSERT INTO sums SELECT number % 80, number, 1, [number % 3], [1] FROM numbers(500);
INSERT INTO sums SELECT number % 90, -number, 2, [1, 5], [2, 2] FROM numbers(300);
SELECT * FROM sums FINAL ORDER BY k; -- spread
SELECT sum(a), sum(b), sumMap(hitsMap.page, hitsMap.n) FROM sums; -- spread

CREATE TABLE states (k UInt32, users AggregateFunction(uniqExact, UInt64), mid AggregateFunction(quantilesExact(0.5, 0.9), UInt64),
    top SimpleAggregateFunction(max, UInt64)) ENGINE = AggregatingMergeTree ORDER BY k /*<*/SETTINGS buckets = 6/*>*/;
INSERT INTO states SELECT number % 60 AS k, uniqExactState(toUInt64(number % 77)), quantilesExactState(0.5, 0.9)(number), max(number) FROM numbers(2000) GROUP BY k;
INSERT INTO states SELECT number % 70 AS k, uniqExactState(toUInt64(number % 91)), quantilesExactState(0.5, 0.9)(number), max(number) FROM numbers(900) GROUP BY k;
SELECT k, finalizeAggregation(users), finalizeAggregation(mid), top FROM states FINAL ORDER BY k; -- spread
SELECT k % 4 AS g, uniqExactMerge(users), quantilesExactMerge(0.5, 0.9)(mid), max(top) FROM states GROUP BY g ORDER BY g; -- spread

CREATE TABLE signs (k UInt32, v UInt32, sign Int8) ENGINE = CollapsingMergeTree(sign) ORDER BY k /*<*/SETTINGS buckets = 6/*>*/;
INSERT INTO signs SELECT number, 1, 1 FROM numbers(100);
INSERT INTO signs SELECT number * 2, 1, -1 FROM numbers(50);
INSERT INTO signs SELECT number * 4, 2, 1 FROM numbers(25);
SELECT * FROM signs FINAL ORDER BY k; -- spread
SELECT sum(v * sign) FROM signs; -- spread

CREATE TABLE versioned (k UInt32, ver UInt8, sign Int8) ENGINE = VersionedCollapsingMergeTree(sign, ver) ORDER BY k /*<*/SETTINGS buckets = 6/*>*/;
INSERT INTO versioned SELECT number * 2, 1, -1 FROM numbers(50);
INSERT INTO versioned SELECT number * 4, 2, 1 FROM numbers(25);
INSERT INTO versioned SELECT number, 1, 1 FROM numbers(100);
SELECT * FROM versioned FINAL ORDER BY k, ver; -- spread

CREATE TABLE patches (k UInt32, a Nullable(UInt32), b Nullable(String)) ENGINE = CoalescingMergeTree ORDER BY k /*<*/SETTINGS buckets = 6/*>*/;
INSERT INTO patches SELECT number, number, NULL FROM numbers(100);
INSERT INTO patches SELECT number * 2, NULL, toString(number) FROM numbers(70);
SELECT * FROM patches FINAL ORDER BY k; -- spread

CREATE TABLE rollup (site UInt32, page UInt32, at DateTime, n UInt64) ENGINE = SummingMergeTree ORDER BY (site, page)
    TTL at + INTERVAL 1 DAY GROUP BY site SET n = sum(n) /*<*/SETTINGS buckets = 6/*>*/;
INSERT INTO rollup SELECT number % 40, number, '2020-01-01 00:00:00', 1 FROM numbers(400);
INSERT INTO rollup SELECT number % 40, number, '2020-01-02 00:00:00', 2 FROM numbers(400);
SELECT site, sum(n) FROM rollup FINAL GROUP BY site ORDER BY site; -- spread

CREATE TABLE plain (k UInt32) ENGINE = MergeTree ORDER BY k;
SELECT * FROM plain FINAL; -- error
SELECT count(), max(k) FROM plain;
SELECT * FROM plain; -- empty
