-- Statements that a reader of tokens could take for something else.
CREATE TABLE big (k UInt8, fill UInt8, settings String, profile String) ENGINE = MergeTree PARTITION BY fill ORDER BY k;
INSERT INTO big SELECT number % 3, number % 8, 's', 'p' FROM numbers(240);
CREATE TABLE big2 AS big;
INSERT INTO big2 SELECT k + 10, fill, settings, profile FROM big;
SELECT k, count() FROM big GROUP BY k ORDER BY k SETTINGS max_execution_time = .99e2, distributed_group_by_no_merge = 1;
SELECT count() FROM big SETTINGS max_execution_time = .99e2, additional_table_filters = {'big': 'k = 1'}; -- or-refused
SELECT count() FROM big WHERE k + 10 IN (SELECT k + 0 * fill AS fill FROM merge('^big'));
SELECT DISTINCT k, fill FROM merge('', '^big') ORDER BY ALL;
SELECT CURRENT_USER, current_database, database = '$DB' FORMAT TSVWithNames;
DELETE FROM big2 WHERE settings = 's' AND k = 10; -- empty
ALTER TABLE big2 UPDATE settings = 'new' WHERE k = 11 SETTINGS mutations_sync = 2; -- empty
SELECT settings, count() FROM big2 GROUP BY settings ORDER BY settings;

CREATE TABLE joined ENGINE = MergeTree ORDER BY k SETTINGS join_use_nulls = 1 AS SELECT k FROM big; -- error

-- The engine masks keys when it prints a definition.
CREATE TABLE signed (e String, h String MATERIALIZED hex(HMAC('sha256', e, 'my key'))) ENGINE = MergeTree ORDER BY e;
INSERT INTO signed VALUES ('a');
SELECT h FROM signed;

-- FINAL must not prune by a column that is only part of an expression in the key.
CREATE TABLE daily (id UInt8, ts DateTime) ENGINE = ReplacingMergeTree ORDER BY (id, toDate(ts));
SYSTEM STOP MERGES daily; -- empty
INSERT INTO daily VALUES (1, '2026-01-01 10:00:00');
INSERT INTO daily VALUES (1, '2026-01-01 12:00:00');
SELECT * FROM daily FINAL WHERE ts < '2026-01-01 11:00:00' SETTINGS do_not_merge_across_partitions_select_final = 1; -- empty

CREATE TABLE old_marks (s String) ENGINE = MergeTree ORDER BY tuple() SETTINGS write_marks_for_substreams_in_compact_parts = 0;
INSERT INTO old_marks VALUES ('a');
SELECT * FROM old_marks;

CREATE TABLE capped (k UInt8) ENGINE = MergeTree PARTITION BY k ORDER BY k SETTINGS max_parts_in_total = 2;
INSERT INTO capped VALUES (1), (2);
INSERT INTO capped VALUES (3); -- error

-- A word may follow a fraction at once, and a name that ends in e may be followed by a comment.
SELECT count(), .5FROM capped;
SELECT 1 AS 1_e--'
, count() FROM capped -- '
;

-- A column named format does not start the data.
CREATE TABLE formats (name String) ENGINE = MergeTree ORDER BY name;
INSERT INTO formats SELECT format FROM input('format String') WHERE 'b' != format AND currentDatabase() = '$DB' FORMAT TSV
a
b
c;
SELECT * FROM formats;
