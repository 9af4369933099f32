-- OPTIMIZE leaves a small table with one server's parts, however its inserts were dealt to buckets.
CREATE TABLE t (p UInt8, day Date32, note String, doc JSON(max_dynamic_paths = 1)) ENGINE = MergeTree PARTITION BY p ORDER BY day;
INSERT INTO t VALUES (1, '2170-01-02', 'x', '{"b": 1}'), (2, '2170-01-01', 'x', '{"b": 2}');
INSERT INTO t VALUES (1, '1901-01-01', 'y', '{"a": 3}'), (1, '2170-01-01', 'x', '{"a": 4}');
INSERT INTO t VALUES (1, '2010-01-01', 'y', '{"a": 5}'), (2, '2010-01-01', 'y', '{"b": 6}');
OPTIMIZE TABLE t FINAL; -- empty
SELECT partition, count(), sum(rows) FROM system.parts WHERE database = '$DB' AND table = 't' AND active GROUP BY partition ORDER BY partition;
SELECT day, note, JSONDynamicPaths(doc), JSONSharedDataPaths(doc) FROM t WHERE p = 1;
SELECT p, groupArray(day) FROM t GROUP BY p ORDER BY p;
INSERT INTO t VALUES (1, '2170-01-03', 'z', '{}');
SELECT * FROM t ORDER BY p, day;
