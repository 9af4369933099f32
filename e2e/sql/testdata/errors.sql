CREATE TABLE t (id UInt32, s String) ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id /*<*/SETTINGS buckets = 3/*>*/;
INSERT INTO t SELECT number, 'x' FROM numbers(30);

SELEC 1; -- error
SELECT FROM WHERE (; -- error
SELECT 'unclosed; -- error
SELECT 1; SELECT 2; -- error
/* nothing */; -- error
SELECT * FROM missing; -- error
SELECT * FROM $DB.missing; -- error
SELECT * FROM $DB_missing.t; -- error
SELECT * FROM t WHERE id IN (SELECT id FROM missing); -- error
SELECT missing FROM t; -- error
SELECT $DB.t.missing FROM $DB.t; -- error
SELECT missing(id) FROM t; -- error
SELECT id + s FROM t; -- error
SELECT id, count() FROM t; -- error
SELECT sum(intDiv(1, id)) FROM t; -- error
SELECT toUInt8(s) FROM t; -- error
SELECT sum(throwIf(id = 1)) FROM t; -- error
SELECT sum(throwIf(id = 2)) FROM t; -- error
SELECT (SELECT id FROM t); -- error
SELECT * FROM t SAMPLE 0.5; -- error
SELECT * FROM t FORMAT Missing; -- error
SELECT * FROM t SETTINGS missing_setting = 1; -- error
SELECT * FROM t; -- error missing_setting=1
SELECT * FROM t; -- error max_threads=many
SELECT groupArray(number) FROM numbers(1e7) SETTINGS max_memory_usage = 1000000; -- error
SELECT count() FROM system.numbers SETTINGS max_execution_time = 0.05; -- error

INSERT INTO missing VALUES (1); -- error
INSERT INTO $DB_missing.t VALUES (1); -- error
INSERT INTO t (missing) VALUES (1); -- error
INSERT INTO t VALUES (1, 'a'), (2); -- error
INSERT INTO t SELECT 1; -- error
INSERT INTO t FORMAT CSV one,a; -- error
INSERT INTO t FORMAT Missing 1; -- error
INSERT INTO t FORMAT JSONEachRow {"id": 1} {"id":; -- error
INSERT INTO t VALUES (1, 'a'); -- error readonly=1
INSERT INTO; -- error

CREATE TABLE t (id UInt8) ENGINE = MergeTree ORDER BY id; -- error
CREATE TABLE $DB_missing.u (id UInt8) ENGINE = MergeTree ORDER BY id; -- error
CREATE TABLE u (id Missing) ENGINE = MergeTree ORDER BY id; -- error
CREATE TABLE u (id UInt8, id UInt8) ENGINE = MergeTree ORDER BY id; -- error
CREATE TABLE u (id UInt8) ENGINE = MergeTree ORDER BY missing; -- error
CREATE TABLE u (id Nullable(UInt8)) ENGINE = MergeTree ORDER BY id; -- error
CREATE TABLE u (id UInt8) ENGINE = ReplacingMergeTree(missing) ORDER BY id; -- error
CREATE TABLE u (id UInt8) ENGINE = MergeTree ORDER BY id SETTINGS missing_setting = 1; -- error
CREATE TABLE u (id UInt8 ENGINE = MergeTree; -- error
CREATE TABLE u AS missing; -- error
CREATE TABLE u (id UInt8) ENGINE = MergeTree ORDER BY id; -- error readonly=1
REPLACE TABLE u (id UInt8) ENGINE = MergeTree ORDER BY id; -- error
CREATE DATABASE $DB; -- error
DROP TABLE missing; -- error
DROP TABLE $DB_missing.t; -- error
DROP TABLE IF EMPTY t; -- error
DROP TABLE t; -- error readonly=2
DROP DATABASE $DB_missing; -- error
SHOW CREATE TABLE missing; -- error

SELECT count(), sum(id) FROM t; -- spread
SHOW TABLES;

-- The engine bounds nesting.
SELECT ((((((((((((((((((((1)))))))))))))))))))); -- error max_parser_depth=20
