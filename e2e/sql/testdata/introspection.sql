CREATE TABLE t (id UInt64 COMMENT 'the key', at DateTime64(3), day Date, price Nullable(Decimal(10, 2)), code FixedString(2), ok Bool, f Float32,
tag LowCardinality(String) DEFAULT 'x', INDEX i (id, day) TYPE minmax GRANULARITY 2, INDEX j tag TYPE set(10)) ENGINE = ReplacingMergeTree ORDER BY id COMMENT 'a table';
INSERT INTO t (id) SELECT * FROM numbers(100);
CREATE VIEW v AS SELECT id FROM t;

SELECT table_catalog, table_schema, table_name, table_type, table_rows, table_comment FROM information_schema.tables WHERE table_schema = '$DB' ORDER BY table_name;
SELECT * FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_SCHEMA = '$DB' ORDER BY TABLE_NAME, ORDINAL_POSITION;
SELECT * FROM information_schema.schemata WHERE schema_name IN ('$DB', 'system') ORDER BY 1;
SELECT * FROM information_schema.views WHERE table_schema = '$DB';
SELECT * FROM information_schema.key_column_usage WHERE table_schema = '$DB';
SELECT count() FROM information_schema.referential_constraints;
SELECT count() FROM information_schema.statistics WHERE table_schema = '$DB';
SELECT count() > 0 FROM information_schema.engines;
SELECT count() FROM tables WHERE table_schema = '$DB'; -- database=information_schema
SHOW TABLES FROM information_schema;
DESCRIBE information_schema.schemata;
SELECT name, type, type_full, expr, granularity FROM system.data_skipping_indices WHERE database = '$DB' ORDER BY name;
SELECT name, has_own_data, is_temporary, length(data_paths), engine_full, total_rows FROM system.tables WHERE database = '$DB' ORDER BY name;

-- No internal name shows in the name of a column.
SELECT 1 IN $DB.v, (SELECT max(id) FROM $DB.t), 2 IN (SELECT id FROM $DB.t) FORMAT TSVWithNames;
SELECT $DB.t.id, $DB.t.id + 1 FROM $DB.t ORDER BY 1 LIMIT 1 FORMAT TSVWithNames;
SELECT * FROM $DB.v JOIN $DB.t ON $DB.v.id = $DB.t.id ORDER BY 1 LIMIT 0 FORMAT TSVWithNames;
DESCRIBE (SELECT 1 IN $DB.v, (SELECT count() FROM $DB.t));
EXPLAIN SYNTAX SELECT id FROM $DB.v WHERE id = 1;
EXPLAIN AST SELECT id FROM $DB.t FORMAT JSONEachRow;
SELECT trim(explain) FROM (EXPLAIN SELECT sum(id) FROM v) WHERE explain LIKE '%ReadFromMergeTree%';
SELECT database, table, rows FROM (EXPLAIN ESTIMATE SELECT sum(id) FROM t);

CREATE TABLE old (d Date, k UInt32, sign Int8) ENGINE = CollapsingMergeTree(d, intHash32(k), (k, intHash32(k)), 4, sign); -- allow_deprecated_syntax_for_merge_tree=1
INSERT INTO old VALUES ('2026-01-02', 1, 1), ('2026-02-03', 2, 1), ('2026-02-04', 2, -1);
SELECT * FROM old FINAL SAMPLE 1 ORDER BY k;
CREATE TABLE dated (d Date, n UInt64) ENGINE = MergeTree PARTITION BY toYYYYMM(d) ORDER BY n;
INSERT INTO dated SELECT toDate('2026-01-20') + number % 20, number FROM numbers(20000);
SELECT partition, rows, marks, data_uncompressed_bytes, part_type, min_date, max_date, min_time FROM system.parts WHERE database = '$DB' AND table = 'dated' ORDER BY 1;
