CREATE TABLE t (k UInt32, v UInt64, s String, twice UInt64 MATERIALIZED v * 2) ENGINE = MergeTree ORDER BY k;
INSERT INTO t SELECT number % 10, number, toString(number % 3) FROM numbers(100);
INSERT INTO t SELECT number % 10, number, toString(number % 3) FROM numbers(100, 100);
INSERT INTO t SELECT number % 10, number, toString(number % 3) FROM numbers(200, 100);
INSERT INTO t SELECT number % 10, number, toString(number % 3) FROM numbers(300, 100);
CREATE TABLE names (k UInt64, name String, parent UInt64) ENGINE = MergeTree ORDER BY k;
INSERT INTO names SELECT number, 'n' || toString(number), intDiv(number, 2) FROM numbers(8);

CREATE VIEW sums AS SELECT k, sum(v) AS total FROM t GROUP BY k;
SELECT * FROM sums ORDER BY k; -- spread
SELECT $DB.sums.total FROM $DB.sums WHERE k = 3; -- spread
SHOW CREATE sums;
SHOW CREATE VIEW sums;
DESCRIBE sums;
SHOW COLUMNS FROM sums;
EXISTS VIEW sums;
EXISTS VIEW t;
CREATE VIEW nested COMMENT 'of a view' AS WITH big AS (SELECT * FROM sums WHERE total > 7900) SELECT k, name FROM big LEFT JOIN names USING k;
SELECT * FROM nested ORDER BY k; -- spread
SELECT count() FROM t WHERE k IN (SELECT k FROM nested); -- spread
SELECT k, count(), any(total) FROM t JOIN sums USING k GROUP BY k ORDER BY k; -- spread
SELECT k, total FROM names FULL JOIN sums USING k ORDER BY k;
SELECT name, engine, comment, as_select FROM system.tables WHERE database = currentDatabase() AND name = 'sums';
SELECT * FROM merge('^(sums|nothing)$') ORDER BY k;
CREATE VIEW twice AS SELECT k FROM t UNION ALL SELECT k + 1 FROM t;
CREATE VIEW picked AS SELECT k FROM t WHERE k IN (SELECT k FROM names WHERE k > 2);
SELECT count() FROM twice WHERE k IN (SELECT k FROM names WHERE k > 2);
SELECT count() FROM twice WHERE k GLOBAL IN (SELECT k FROM names WHERE k > 2);
SELECT count() FROM names JOIN (SELECT k FROM twice WHERE k IN (SELECT 4)) AS r USING k;
SELECT count() FROM picked JOIN picked AS again USING k;
INSERT INTO sums VALUES (1, 2); -- error
TRUNCATE sums; -- error
DROP VIEW t; -- error
CREATE VIEW sums AS SELECT 1; -- error
CREATE VIEW broken AS SELECT nothing FROM t; -- error
CREATE VIEW broken AS SELECT * FROM nothing; -- error
CREATE TABLE copy AS sums; -- error

-- A view follows its tables by name.
CREATE OR REPLACE VIEW sums (k UInt32, total String) AS SELECT k, max(v) AS total FROM t GROUP BY k;
SELECT total, toTypeName(total) FROM sums ORDER BY k; -- spread
ALTER TABLE sums MODIFY COMMENT 'now with one'; -- empty
SHOW CREATE sums;
ALTER TABLE sums ADD COLUMN x UInt8; -- error
CREATE VIEW renamed (a, b) AS SELECT k, v FROM t;
SELECT sum(a), sum(b) FROM renamed; -- spread
CREATE VIEW chance AS SELECT k, rowNumberInAllBlocks() AS n FROM t;
SELECT uniqExact(n) FROM chance;
CREATE VIEW here AS SELECT currentDatabase() AS d, count() AS n FROM system.tables WHERE database = currentDatabase() AND name = 't';
SELECT * FROM $DB.here; -- database=default
ALTER TABLE names DELETE WHERE k IN (SELECT k + 4 FROM sums WHERE k = 3) SETTINGS mutations_sync = 2; -- empty
SELECT groupArray(k) FROM (SELECT k FROM names ORDER BY k);

CREATE VIEW above AS SELECT k, count() AS n FROM t WHERE v > {least:UInt64} AND s IN {kinds:Array(String)} GROUP BY k;
SELECT * FROM above(least = 350, kinds = ['0', '1']) ORDER BY k; -- spread
SELECT sum(n) FROM $DB.above(least = {n:UInt64}, kinds = ['2']); -- param_n=10
SELECT * FROM above(least = 1); -- error
SHOW CREATE above;

CREATE DICTIONARY d (k UInt64, name String DEFAULT '?', parent UInt64 HIERARCHICAL) PRIMARY KEY k
SOURCE(CLICKHOUSE(DB '$DB' TABLE 'names' WHERE 'k != 2')) LIFETIME(MIN 0 MAX 0) LAYOUT(HASHED()) COMMENT 'names';
SELECT dictGet('d', 'name', k) AS name, count() FROM t GROUP BY name ORDER BY name; -- spread
SELECT dictGet('$DB.d', 'name', 1), dictHas('$DB.d', 2), dictGetHierarchy('$DB.d', toUInt64(6)) FORMAT TSVWithNames;
SELECT dictGetOrDefault(currentDatabase() || '.d', 'name', 2, 'none'), dictGetString(d, 'name', 3);
SELECT * FROM d ORDER BY k;
SELECT * FROM dictionary('d') ORDER BY k;
SELECT k, any(name) FROM t JOIN d ON d.k = t.k GROUP BY k ORDER BY k;
SHOW CREATE DICTIONARY d;
SHOW DICTIONARIES;
DESCRIBE d;
EXISTS DICTIONARY d;
SELECT dictGet('nothing', 'name', 1); -- error
SELECT dictGet('d', 'nothing', 1); -- error
DROP TABLE names; -- error
INSERT INTO names VALUES (9, 'nine', 0);
SYSTEM RELOAD DICTIONARY d; -- empty
SYSTEM RELOAD DICTIONARY nothing; -- error
INSERT INTO names VALUES (10, dictGet('d', 'name', 9), 0);
SELECT name FROM names WHERE k = 10;
CREATE DICTIONARY pairs (k UInt32, s String, n UInt64) PRIMARY KEY k, s
SOURCE(CLICKHOUSE(QUERY 'SELECT k, s, count() AS n FROM $DB.t GROUP BY k, s')) LIFETIME(0) LAYOUT(COMPLEX_KEY_HASHED());
SELECT dictGet('pairs', 'n', (1, '1'));
CREATE DICTIONARY direct (k UInt64, name String) PRIMARY KEY k SOURCE(CLICKHOUSE(DB '$DB' TABLE 'names')) LAYOUT(DIRECT());
CREATE VIEW looked AS SELECT DISTINCT dictGet('$DB.direct', 'name', k) AS name FROM t;
SELECT * FROM looked ORDER BY name;
DROP DICTIONARY t; -- error
DETACH DICTIONARY t; -- error
DETACH VIEW t; -- error
CREATE OR REPLACE DICTIONARY t (k UInt64) PRIMARY KEY k SOURCE(CLICKHOUSE(DB '$DB' TABLE 'names')) LAYOUT(FLAT()) LIFETIME(0); -- error
DROP DICTIONARY d;
SELECT dictGet('d', 'name', 1); -- error

CREATE TABLE memory (n UInt8, s String DEFAULT 'x') ENGINE = Memory;
INSERT INTO memory (n) VALUES (3), (1);
INSERT INTO memory VALUES (2, 'y');
SELECT * FROM memory; -- unordered
ALTER TABLE memory UPDATE s = 'z' WHERE n = 1 SETTINGS mutations_sync = 2; -- empty
ALTER TABLE memory ADD COLUMN m UInt8; -- empty
SELECT * FROM memory ORDER BY n;
SHOW CREATE memory;
ALTER TABLE memory ADD INDEX i n TYPE minmax; -- error
CREATE TABLE sorted (n UInt8) ENGINE = Memory ORDER BY n; -- error
CREATE TABLE like_memory AS memory;
CREATE TABLE log ENGINE = TinyLog AS SELECT number AS n FROM numbers(3);
SELECT sum(n) FROM log;
CREATE TABLE void (n UInt8) ENGINE = Null;
INSERT INTO void VALUES (1);
INSERT INTO void VALUES ('x'); -- error
SELECT count() FROM void;

CREATE TABLE everywhere AS t /*<*/ENGINE = Distributed('{cluster}', currentDatabase(), t, rand()) SETTINGS fsync_after_insert = 0/*>*/;
CREATE TABLE buffered AS t ENGINE = Buffer(currentDatabase(), t, 1, 0, 0, 0, 0, 0, 0);
INSERT INTO buffered VALUES (77, 1, 'b');
SELECT count(), sum(twice) FROM buffered; -- spread
CREATE TABLE both (k UInt64) ENGINE = Merge(currentDatabase(), '^(t|names)$');
SELECT _table, count() FROM both GROUP BY _table ORDER BY _table;
SHOW CREATE both;
SHOW CREATE buffered;
INSERT INTO both VALUES (1); -- error
SELECT name, engine FROM system.tables WHERE database = currentDatabase() AND name != 'everywhere' ORDER BY name;

CREATE FUNCTION $DB_linear AS (x, a, b) -> a * x + b;
CREATE FUNCTION $DB_row AS () -> rowNumberInAllBlocks();
CREATE FUNCTION $DB_again AS () -> $DB_row();
SELECT sum($DB_linear(v, 2, 1)) FROM t; -- spread
SELECT uniqExact($DB_again()) FROM t;
CREATE FUNCTION $DB_linear AS x -> x; -- error
CREATE FUNCTION plus AS x -> x; -- error
CREATE OR REPLACE FUNCTION $DB_linear AS (x, a, b) -> a * x - b;
CREATE TABLE computed (n Int64, m Int64 DEFAULT $DB_linear(n, 3, 1)) ENGINE = MergeTree ORDER BY n;
DROP FUNCTION $DB_linear;
INSERT INTO computed (n) VALUES (5);
SELECT * FROM computed;
SELECT $DB_linear(1, 2, 3); -- error
DROP FUNCTION $DB_linear; -- error
