-- Keys that are hard to hash: rows that one server takes for equal must meet in one bucket.
CREATE TABLE nullable (a Nullable(UInt32), b Nullable(String), v UInt8) ENGINE = ReplacingMergeTree ORDER BY (a, b) SETTINGS allow_nullable_key = 1/*<*/, buckets = 6/*>*/;
INSERT INTO nullable SELECT nullIf(number % 41, 0), nullIf(toString(number % 3), '0'), 1 FROM numbers(123);
INSERT INTO nullable SELECT if(number % 2, NULL, number), NULL, 2 FROM numbers(30);
SELECT * FROM nullable FINAL ORDER BY a, b; -- spread
SELECT * FROM nullable FINAL WHERE a IS NULL ORDER BY b; -- spread
SELECT * FROM nullable FINAL WHERE a = 4 AND b IS NULL; -- spread

CREATE TABLE floats (x Float64, v UInt8) ENGINE = ReplacingMergeTree ORDER BY x;
INSERT INTO floats VALUES (0, 1), (nan, 1), (1.5, 1), (inf, 1);
INSERT INTO floats VALUES (-0., 2), (-nan, 2), (-inf, 2);
SELECT abs(x), v FROM floats FINAL ORDER BY x;

CREATE TABLE mixed (x Float32, k UInt32, p Tuple(UInt8, Float64), n UInt32) ENGINE = SummingMergeTree ORDER BY (x, k, p) /*<*/SETTINGS buckets = 6/*>*/;
INSERT INTO mixed SELECT 0, number, (1, 0), 1 FROM numbers(60);
INSERT INTO mixed SELECT -0., number, (1, -0.), 2 FROM numbers(60);
SELECT k, n FROM mixed FINAL ORDER BY k, n; -- spread

-- Expressions are not hashed, so this table has one bucket.
CREATE TABLE computed (at DateTime, name String, v UInt32) ENGINE = ReplacingMergeTree(v) ORDER BY (toStartOfHour(at), lower(name)) /*<*/SETTINGS buckets = 6/*>*/;
INSERT INTO computed SELECT 1700000000 + number * 600, 'Ab', number FROM numbers(300);
INSERT INTO computed SELECT 1700000007 + number * 900, 'aB', number + 1000 FROM numbers(100);
SELECT * FROM computed FINAL ORDER BY at;
SELECT count() FROM computed FINAL WHERE at > 1700050000;

CREATE TABLE reversed (a UInt32, b UInt32, v UInt8) ENGINE = ReplacingMergeTree ORDER BY (a, b DESC) SETTINGS allow_experimental_reverse_key = 1/*<*/, buckets = 6/*>*/;
INSERT INTO reversed SELECT number % 10, number, 1 FROM numbers(100);
INSERT INTO reversed SELECT number % 10, number, 2 FROM numbers(40);
SELECT * FROM reversed FINAL ORDER BY a, b DESC LIMIT 25; -- spread

CREATE TABLE unsorted (v UInt32) ENGINE = SummingMergeTree ORDER BY tuple() SETTINGS allow_suspicious_primary_key = 1;
INSERT INTO unsorted VALUES (1), (2);
INSERT INTO unsorted VALUES (4);
SELECT sum(v) FROM unsorted;

CREATE TABLE typed (u UUID, d Decimal(18, 3), e Enum8('a' = 1, 'b' = 2), l LowCardinality(String), ip IPv6, t DateTime64(3), xs Array(UInt8), v UInt8)
    ENGINE = ReplacingMergeTree ORDER BY (u, d, e, l, ip, t, xs) /*<*/SETTINGS buckets = 6/*>*/;
INSERT INTO typed SELECT reinterpretAsUUID(number), number / 8, 'a', toString(number % 3), '::1', number, range(number % 3), 1 FROM numbers(60);
INSERT INTO typed SELECT reinterpretAsUUID(number), number / 8, 'a', toString(number % 3), '::1', number, range(number % 3), 2 FROM numbers(30);
SELECT * FROM typed FINAL ORDER BY d; -- spread

CREATE TABLE tenants (tenant UInt32, id UInt32, v UInt8) ENGINE = ReplacingMergeTree PRIMARY KEY tenant ORDER BY (tenant, id) /*<*/SETTINGS bucket_by = 'tenant', buckets = 6/*>*/;
INSERT INTO tenants SELECT number % 40, number, 1 FROM numbers(400);
INSERT INTO tenants SELECT number % 40, number, 2 FROM numbers(100);
SELECT tenant, count(), sum(v) FROM tenants FINAL GROUP BY tenant ORDER BY tenant; -- spread
SELECT sum(v) FROM tenants FINAL WHERE tenant = 7;
SELECT sum(v) FROM tenants FINAL WHERE tenant NOT IN (7, 8) AND tenant > 3; -- spread

CREATE TABLE dealt (name String, n UInt32) ENGINE = MergeTree ORDER BY n /*<*/SETTINGS bucket_by = 'lower(name), n % 2', buckets = 7/*>*/;
INSERT INTO dealt SELECT concat('User', number % 50), number FROM numbers(500);
SELECT name, sum(n) FROM dealt WHERE name IN ('User1', 'user2', 'User3') GROUP BY name ORDER BY name; -- spread

-- Users see only their own partitions.
CREATE TABLE by_string (p String, k UInt32) ENGINE = ReplacingMergeTree PARTITION BY p ORDER BY k /*<*/SETTINGS buckets = 3/*>*/;
INSERT INTO by_string SELECT ['', 'it''s', 'a,b)', 'tab\there', 'ünï\\'][number % 5 + 1], number FROM numbers(100);
SELECT p, count() FROM by_string FINAL GROUP BY p ORDER BY p; -- spread
SELECT sum(k) FROM by_string WHERE p = 'it''s'; -- spread
SELECT partition, partition_id, sum(rows) FROM system.parts WHERE database = currentDatabase() AND table = 'by_string' AND active GROUP BY ALL ORDER BY ALL;
SELECT _partition_id, count() FROM by_string GROUP BY ALL ORDER BY ALL; -- or-refused

CREATE TABLE by_tuple (day Date, region String, k UInt32) ENGINE = ReplacingMergeTree PARTITION BY (toYYYYMM(day), region) ORDER BY k /*<*/SETTINGS buckets = 3/*>*/;
INSERT INTO by_tuple SELECT toDate('2024-01-20') + number % 20, ['eu', 'o''z'][number % 2 + 1], number FROM numbers(100);
SELECT count() FROM by_tuple WHERE day >= '2024-02-01' AND region = 'eu'; -- spread
SELECT partition, partition_id, sum(rows) FROM system.parts WHERE database = currentDatabase() AND table = 'by_tuple' AND active GROUP BY ALL ORDER BY ALL;

CREATE TABLE by_date (day Date, k UInt32) ENGINE = ReplacingMergeTree PARTITION BY day ORDER BY k /*<*/SETTINGS buckets = 3/*>*/;
INSERT INTO by_date SELECT toDate('2024-01-20') + number % 2, number FROM numbers(100);
SELECT min(day), max(day), count() FROM by_date; -- spread
SELECT partition, partition_id, sum(rows) FROM system.parts WHERE database = currentDatabase() AND table = 'by_date' AND active GROUP BY ALL ORDER BY ALL;

CREATE TABLE by_nullable (p Nullable(Int8), k UInt32) ENGINE = ReplacingMergeTree PARTITION BY p ORDER BY k SETTINGS allow_nullable_key = 1/*<*/, buckets = 3/*>*/;
INSERT INTO by_nullable SELECT nullIf(number % 3 - 1, 1), number FROM numbers(100);
SELECT p, count() FROM by_nullable FINAL GROUP BY p ORDER BY p; -- spread
SELECT count() FROM by_nullable WHERE p IS NULL; -- spread
SELECT partition, sum(rows) FROM system.parts WHERE database = currentDatabase() AND table = 'by_nullable' AND active GROUP BY ALL ORDER BY ALL;

CREATE TABLE unkeyed (p Nullable(String), k UInt32) ENGINE = MergeTree PARTITION BY (p, k % 2) ORDER BY k SETTINGS allow_nullable_key = 1/*<*/, buckets = 3/*>*/;
INSERT INTO unkeyed SELECT nullIf(toString(number % 3), '0'), number FROM numbers(100);
SELECT p, sum(k) FROM unkeyed GROUP BY p ORDER BY p; -- spread
SELECT _partition_id, _partition_value, count() FROM unkeyed GROUP BY ALL ORDER BY ALL;
SELECT partition, partition_id, sum(rows) FROM system.parts WHERE database = currentDatabase() AND table = 'unkeyed' AND active GROUP BY ALL ORDER BY ALL;

-- The limit on partitions counts the user's, not buckets.
CREATE TABLE limited (k UInt32) ENGINE = ReplacingMergeTree PARTITION BY k % 5 ORDER BY k /*<*/SETTINGS buckets = 3/*>*/;
INSERT INTO limited SELECT number FROM numbers(500) SETTINGS max_partitions_per_insert_block = 5;
INSERT INTO limited SELECT number FROM numbers(500, 500) SETTINGS max_partitions_per_insert_block = 4; -- error
SELECT count() FROM limited; -- spread
