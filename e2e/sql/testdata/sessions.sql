CREATE TABLE t (n UInt64) ENGINE = MergeTree ORDER BY n;
INSERT INTO t SELECT * FROM numbers(10);

SET max_threads = 3, output_format_decimal_trailing_zeros = true, log_comment = 'it''s', param_p = 7; -- empty session_id=$DB
SELECT getSetting('max_threads'), toDecimal32(1, 2), getSetting('log_comment'), {p:UInt8}; -- session_id=$DB
SELECT getSetting('max_threads'); -- session_id=$DB max_threads=5
SELECT toDecimal32(1, 2); -- session_id=$DB_other
SELECT toDecimal32(1, 2);
SET output_format_decimal_trailing_zeros = DEFAULT; -- empty session_id=$DB
SELECT toDecimal32(1, 2), getSetting('readonly'); -- session_id=$DB
SELECT value, readonly FROM system.settings WHERE name = 'readonly';
SET max_result_rows = 1e6, max_rows_to_read = 100_000, max_block_size = 0x100, totals_auto_threshold = .25; -- empty session_id=$DB
SELECT getSetting('max_result_rows'), getSetting('max_rows_to_read'), getSetting('max_block_size'), getSetting('totals_auto_threshold'); -- session_id=$DB
SET nothing = 1; -- error session_id=$DB
SET query = 'SELECT'; -- error session_id=$DB
SET max_threads = 'many'; -- error session_id=$DB
USE nothing; -- error session_id=$DB
SELECT 1; -- error session_id=$DB_never session_check=1
SELECT 1; -- error session_id=$DB session_timeout=100000

CREATE TEMPORARY TABLE own (n UInt64, s String DEFAULT 'x'); -- session_id=$DB
CREATE TEMPORARY TABLE own (n UInt64); -- error session_id=$DB
INSERT INTO own (n) VALUES (1), (2); -- session_id=$DB
SELECT * FROM own JOIN t USING n ORDER BY n; -- session_id=$DB
SELECT count() FROM t WHERE n IN (SELECT n FROM own); -- session_id=$DB
SELECT * FROM own; -- error session_id=$DB_other
SELECT * FROM $DB.own; -- error session_id=$DB
SELECT nothing FROM own; -- error session_id=$DB
DESCRIBE own; -- session_id=$DB
SHOW CREATE TEMPORARY TABLE own; -- session_id=$DB
SHOW TEMPORARY TABLES; -- session_id=$DB
SHOW TABLES; -- session_id=$DB
EXISTS TEMPORARY TABLE own; -- session_id=$DB
EXISTS TEMPORARY TABLE t; -- session_id=$DB
SELECT database, name, engine FROM system.tables WHERE is_temporary; -- session_id=$DB
SELECT count() FROM system.tables WHERE is_temporary; -- session_id=$DB_other
ALTER TABLE own DELETE WHERE n = 1 SETTINGS mutations_sync = 2; -- empty session_id=$DB
SELECT * FROM own; -- session_id=$DB
CREATE TEMPORARY TABLE $DB.placed (n UInt8); -- error session_id=$DB

-- A temporary table hides another of its name.
CREATE TEMPORARY TABLE t ENGINE = MergeTree ORDER BY n AS SELECT n * 100 AS n FROM $DB.t; -- session_id=$DB
SELECT sum(n) FROM t; -- session_id=$DB
SELECT sum(n) FROM $DB.t; -- session_id=$DB
INSERT INTO $DB.t SELECT max(n) FROM t; -- session_id=$DB
DETACH TABLE t; -- error session_id=$DB
TRUNCATE TEMPORARY TABLE t; -- empty session_id=$DB
DROP TABLE t; -- session_id=$DB
TRUNCATE TEMPORARY TABLE t; -- error session_id=$DB
TRUNCATE TEMPORARY TABLE IF EXISTS t; -- empty session_id=$DB
DROP TEMPORARY DATABASE $DB; -- error session_id=$DB
SELECT sum(n) FROM t; -- session_id=$DB
DROP TEMPORARY TABLE t; -- error session_id=$DB
DROP TEMPORARY TABLE IF EXISTS t; -- session_id=$DB
SELECT count() FROM t;

DROP TABLE t SETTINGS max_table_size_to_drop = 1; -- error
TRUNCATE t; -- error max_table_size_to_drop=1
SET allow_ddl = 0; -- empty session_id=$DB_other
TRUNCATE t; -- error session_id=$DB_other
DROP TABLE t; -- error session_id=$DB_other allow_ddl=1
SET allow_ddl = 1; -- error session_id=$DB_other
INSERT INTO t VALUES (1); -- session_id=$DB_other

SET readonly = 1; -- empty session_id=$DB
SELECT count() FROM own; -- session_id=$DB
INSERT INTO t VALUES (1); -- error session_id=$DB
SET readonly = 0; -- error session_id=$DB
SELECT 1 SETTINGS max_threads = 9; -- error session_id=$DB
SELECT 1; -- error session_id=$DB max_threads=9
SELECT 1; -- session_id=$DB close_session=1
SELECT * FROM own; -- error session_id=$DB
