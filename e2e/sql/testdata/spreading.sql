-- What the engine gets wrong when it sends a query to other nodes. Rows are half an hour apart from 2026-10-25 00:00 UTC,
-- so that ids 1 and 3 both show 02:30 in Berlin.
CREATE TABLE t (id UInt32, k UInt8, v Int64, utc DateTime, berlin DateTime('Europe/Berlin'), ms DateTime64(3), far Date32, tags Array(UInt8),
    gross Int64 ALIAS v * 2, again Int64 ALIAS v * 2) ENGINE = MergeTree ORDER BY id;
SYSTEM STOP MERGES t; -- empty
INSERT INTO t SELECT number, number % 5, number * 37 % 101, 1792886400 + number * 1800 AS x, x, number / 2, '2299-12-31', range(number % 4) FROM numbers(0, 60, 3);
INSERT INTO t SELECT number, number % 5, number * 37 % 101, 1792886400 + number * 1800 AS x, x, number / 2, '2299-12-31', range(number % 4) FROM numbers(1, 60, 3);
INSERT INTO t SELECT number, number % 5, number * 37 % 101, 1792886400 + number * 1800 AS x, x, number / 2, '2299-12-31', range(number % 4) FROM numbers(2, 60, 3);
CREATE VIEW whole AS SELECT * FROM t;
CREATE VIEW latest AS SELECT max(berlin) AS at FROM t WHERE id <= 3;
CREATE VIEW since AS SELECT id FROM t WHERE berlin >= toDateTime({seconds:UInt32}, 'Europe/Berlin');
CREATE FUNCTION $DB_local AS (seconds) -> toDateTime(seconds, 'Europe/Berlin');
CREATE FUNCTION $DB_only AS (x) -> singleValueOrNull(x);

-- Everyday filters and groupings on times are spread.
SELECT count() FROM t WHERE utc >= toDateTime('2026-10-25 03:00:00') - INTERVAL 1 HOUR AND toDate(utc) = DATE '2026-10-25'; -- spread
SELECT count() FROM t WHERE berlin BETWEEN '2026-10-25 02:30:00' AND toDateTime(1792900800) AND utc < now() + INTERVAL 50 YEAR; -- spread
SELECT count() FROM t WHERE berlin >= toDateTime('2026-10-25 02:30:00', 'Europe/Berlin'); -- spread
SELECT count() FROM whole WHERE ms < fromUnixTimestamp64Milli(1792891800000) AND ms < now64() - INTERVAL 1 DAY; -- spread
SELECT count() FROM t WHERE ms < {until:DateTime64(3)} AND utc > {since:DateTime}; -- spread param_until=2026-10-25 param_since=1792891800
SELECT toStartOfDay(utc, 'Europe/Berlin') AS day, toHour(berlin) AS hour, count() FROM t GROUP BY ALL ORDER BY ALL; -- spread
SELECT toStartOfHour(utc) AS hour, count() FROM t WHERE utc >= '2026-10-25 02:30:00' GROUP BY hour ORDER BY hour; -- spread session_timezone=Europe/Berlin
SELECT count() FROM t WHERE berlin > '2026-10-25 01:00:00' AND v > (SELECT avg(v) FROM t); -- spread

-- A time in the second of two equal hours.
SELECT id FROM t WHERE berlin = toDateTime(1792891800, 'Europe/Berlin');
SELECT id FROM t WHERE utc = fromUnixTimestamp64Milli(1792891800000, 'Europe/Berlin');
SELECT id FROM t WHERE utc = toDateTime('2026-10-25 02:30:00', 'Europe/Berlin') + 3600;
SELECT id FROM t WHERE utc IN (toDateTime(1792891800, 'Europe/Berlin'), toDateTime(0, 'Europe/Berlin'));
SELECT id FROM t WHERE utc = toDateTime(1792891800) SETTINGS session_timezone = 'Europe/Berlin';
SELECT id FROM t WHERE utc = {at:DateTime}; -- param_at=1792891800 session_timezone=Europe/Berlin
SELECT id FROM t WHERE utc = {at:DateTime('Europe/Berlin')}; -- param_at=1792891800
SELECT id FROM t WHERE utc = (SELECT max(berlin) FROM t WHERE id <= 3);
SELECT id FROM t WHERE utc = (SELECT * FROM latest);
SELECT id FROM t WHERE utc = ((SELECT toDateTime(0) WHERE 0) UNION ALL (SELECT berlin FROM t WHERE id = 3));
SELECT min(id) FROM t WHERE utc >= ALL (SELECT berlin FROM t WHERE id <= 3);
SELECT id FROM t WHERE utc = if(0, berlin, toDateTime(1792891800));
SELECT id FROM t WHERE utc = $DB_local(1792891800);
SELECT min(id) FROM since(seconds = 1792891800);
SELECT id FROM t WHERE utc = variantElement(materialize(CAST(toDateTime(1792891800, 'Europe/Berlin') AS Variant(DateTime('Europe/Berlin'), Int64))), 'DateTime(\'Europe/Berlin\')');

-- A chain of comparisons, which the engine would send as a list of texts and read in the column's zone.
SELECT id FROM t WHERE berlin = toDateTime(1792886400) OR berlin = toDateTime(1792888200) OR berlin = toDateTime(1792900800) ORDER BY id;
SELECT count() FROM t WHERE berlin >= toStartOfDay(toDateTime(1792891800)) - INTERVAL 1 HOUR AND (k = 1 OR k = 2 OR k = 4); -- spread

-- Other constants that do not survive printing.
SELECT id FROM whole WHERE ms = toDateTime64(0.5, 3);
SELECT count() FROM t WHERE far < toDate32('2299-12-31') + 500;
SELECT id, dynamicType(materialize(CAST(toDate(5) AS Dynamic))) FROM t ORDER BY id LIMIT 1;
SELECT id, materialize(CAST('{"c": 1.0}' AS JSON)) AS doc, JSONAllPathsWithTypes(doc) FROM t ORDER BY id LIMIT 1;
SELECT id, arrayMap(x -> variantType(x), materialize([toDate(5), '2020-01-01'])) FROM t ORDER BY id LIMIT 1;
SELECT id FROM t WHERE berlin IN (toDateTime(1792891800), berlin + 1) ORDER BY id;
SELECT id FROM t WHERE toDateTime64(berlin, 3) IN (toDateTime(1792891800, 'UTC'), [toDateTime(1792895400), berlin][1]) ORDER BY id;
SELECT count() FROM t WHERE v < toDecimal64(1000000000000000000, 0);
SELECT count() FROM t WHERE v < toDecimal32OrNull('9', 0) * 200000000;
SELECT count() FROM t WHERE v < (SELECT 200000000) * 9::Decimal(9, 0);
SELECT count() FROM t WHERE ms + 500000000000 < now64() + 600000000000;
SELECT count() FROM t WHERE ms - 500000000000 > now64() - 600000000000;
SELECT count() FROM t WHERE v < (SELECT toDecimal64(1000000000000000000, 0));
SELECT count() FROM t WHERE v < (SELECT max(toDecimal32(v, 0) * 20000000) FROM t);

-- ALIAS columns.
SELECT id, gross, count() OVER () FROM t ORDER BY id LIMIT 2;
SELECT t.id, t.gross, other.v, count() OVER () FROM t JOIN t AS other ON t.id = other.id + 1 ORDER BY t.id LIMIT 2;
SELECT gross, again, count() FROM t GROUP BY gross, again ORDER BY gross LIMIT 2;

-- Windows that need no column.
SELECT count() OVER () FROM t LIMIT 1;
SELECT count() FROM (SELECT 'x' FROM t ORDER BY count() OVER ());
SELECT count() FROM (SELECT id, row_number() OVER () AS n FROM t) WHERE n > 0;
CREATE TABLE places ENGINE = MergeTree ORDER BY n AS SELECT row_number() OVER () AS n FROM t;
SELECT count(), sum(n) FROM places;
INSERT INTO places SELECT row_number() OVER () FROM whole;
SELECT count(), sum(n) FROM places;

-- A state that does not survive being sent.
SELECT singleValueOrNull(k) FROM t WHERE k = 3;
SELECT singleValueOrNullIf(k, k = 3) FROM whole;
SELECT COLUMNS('^k$') APPLY(singleValueOrNull) FROM t WHERE k = 3;
SELECT k, groupBitmapXorOrNull(bitmapBuild(tags)) FROM t WHERE id % 3 = 1 GROUP BY k ORDER BY k;
SELECT sumMapOrDefault([k], [toUInt8(200)]), sumMappedArraysOrDefault([k], [toUInt8(200)]) FROM t;
SELECT sumMap([k], [toUInt8(200)]), sumMapIf([k], [toUInt8(200)], id > 1), sumMapFiltered([1])([k], [toUInt8(200)]) FROM t; -- spread
SELECT sumMapMerge(state) FROM (SELECT sumMapState([k], [toUInt8(200)]) AS state FROM t GROUP BY id % 2); -- spread
SELECT $DB_only(k) FROM t WHERE k = 3;
SELECT count() FROM t WHERE k = ALL (SELECT k FROM t WHERE k = 3);

-- Large states change their form, and many keys are merged in another way. One node has nearly all of these rows.
CREATE TABLE uneven (n UInt64, text String ALIAS toString(n % 50000), again String ALIAS toString(n % 50000)) ENGINE = MergeTree ORDER BY n;
SYSTEM STOP MERGES uneven; -- empty
INSERT INTO uneven SELECT number FROM numbers(0, 250000);
INSERT INTO uneven SELECT number FROM numbers(250000, 50);
INSERT INTO uneven SELECT number FROM numbers(300000, 50);
SELECT uniq(n), uniqCombined(n), uniqCombined64(n), uniqHLL12(n), uniqExact(n), groupBitmap(n), sumDistinct(n % 9999), length(groupUniqArray(n)) FROM uneven; -- spread
SELECT quantileExact(n), quantileTiming(n % 40000), quantileBFloat16(n), quantileDD(0.01, 0.5)(n), quantileExactWeighted(n, n % 3) FROM uneven; -- spread
SELECT quantileDeterministic(n, n), quantilesDeterministic(0.1, 0.9)(n, n) FROM uneven;
SELECT count(), max(c) FROM (SELECT n % 150000 AS key, 1 + 1 AS two, count() AS c FROM uneven GROUP BY key, two); -- spread
SELECT count(), max(c) FROM (SELECT n % 150000 AS key, text, again, count() AS c FROM uneven GROUP BY key, text, again);

-- Limits that each node would apply first.
SELECT id FROM t ORDER BY v LIMIT 1 BY k LIMIT -2;
SELECT id FROM t ORDER BY v LIMIT 1 BY k LIMIT {n:Int8}; -- param_n=-2
SELECT id FROM t ORDER BY id LIMIT 1 OFFSET 9 BY k LIMIT 2;
SELECT id FROM t ORDER BY v LIMIT 2 BY k LIMIT 3 OFFSET 1; -- spread

-- The other nodes cannot parse the engine's reprint of this.
SELECT DISTINCT ON (k) k, id FROM t ORDER BY v OFFSET 1;

-- A filter over a view, of which the engine would send a part.
SELECT count() FROM whole WHERE NOT (id < 30 AND arrayExists(x -> x > 1, tags));
SELECT count() FROM whole WHERE id < 30 AND arrayExists(x -> x > 1, tags); -- spread

-- The totals of a joined subquery.
SELECT id, n FROM t JOIN (SELECT k, count() AS n FROM t GROUP BY k WITH TOTALS) AS counts USING k ORDER BY id LIMIT 2;
