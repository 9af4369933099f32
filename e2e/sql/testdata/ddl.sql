CREATE TABLE full (id UInt64 COMMENT 'key', day Date DEFAULT '2024-01-01', note String CODEC(ZSTD(2)) TTL day + INTERVAL 90 YEAR,
    INDEX notes note TYPE bloom_filter GRANULARITY 2, PROJECTION days (SELECT day, count() GROUP BY day), CONSTRAINT positive CHECK id > 0)
    ENGINE = MergeTree PARTITION BY toYYYYMM(day) PRIMARY KEY id ORDER BY (id, day) SAMPLE BY id TTL day + INTERVAL 99 YEAR
    SETTINGS index_granularity = 1024 COMMENT 'a table''s comment';
SHOW CREATE TABLE full;
SHOW CREATE full FORMAT TSVRaw;
SELECT create_table_query, engine_full, primary_key, sampling_key, comment FROM system.tables WHERE database = '$DB' AND name = 'full';
CREATE TABLE short (id UInt8 PRIMARY KEY, v String NULL);
SHOW CREATE TABLE short;
CREATE TABLE keyed (k UInt8, v UInt8) ENGINE ReplacingMergeTree(v) ORDER BY k;
SHOW CREATE TABLE keyed;
CREATE TABLE twin AS keyed;
SHOW CREATE TABLE twin;
CREATE TABLE cousin AS $DB.keyed ENGINE = SummingMergeTree ORDER BY k;
SHOW CREATE TABLE cousin;

CREATE TABLE filled ENGINE = MergeTree ORDER BY n AS SELECT number AS n, toString(n) AS s FROM numbers(10);
SELECT sum(n), max(s) FROM filled;
CREATE TABLE hollow ENGINE = MergeTree ORDER BY n EMPTY AS SELECT * FROM filled;
SELECT count() FROM hollow;
CREATE TABLE IF NOT EXISTS filled ENGINE = MergeTree ORDER BY n AS SELECT 1 AS n;
SELECT count() FROM filled;
CREATE OR REPLACE TABLE filled ENGINE = MergeTree ORDER BY n AS SELECT n * 2 AS n FROM filled WHERE n < 10;
SELECT * FROM filled ORDER BY n;
CREATE OR REPLACE TABLE filled ENGINE = MergeTree ORDER BY n AS SELECT throwIf(number = 3) AS n FROM numbers(5); -- error
SELECT * FROM filled ORDER BY n;
REPLACE TABLE filled (other String) ENGINE = MergeTree ORDER BY other;
SELECT count(), max(other) FROM filled;
DROP TABLE filled SYNC;
SELECT * FROM filled; -- error
CREATE TABLE filled (n UInt8) ENGINE = MergeTree ORDER BY n;
SELECT count() FROM filled;
DROP TABLE IF EXISTS missing;
DROP TABLE twin, cousin;
SHOW TABLES;

-- Pasted from a real cluster.
CREATE DATABASE IF NOT EXISTS $DB_prod /*<*/ON CLUSTER '{cluster}' ENGINE = Replicated('/clickhouse/databases/prod', '{shard}', '{replica}')/*>*/;
CREATE TABLE $DB_prod.hits /*<*/ON CLUSTER main/*>*/ (id UInt32) ENGINE = /*<*/Replicated/*>*/MergeTree(/*<*/'/clickhouse/tables/{shard}/hits', '{replica}'/*>*/) ORDER BY id;
CREATE TABLE $DB_prod.users /*<*/UUID '3f0b2c1e-5d4a-4b6c-8e7f-9a0b1c2d3e4f' ON CLUSTER '{cluster}'/*>*/ (id UInt32, ver UInt32)
    ENGINE = /*<*/Replicated/*>*/ReplacingMergeTree(/*<*/'/clickhouse/tables/{uuid}/{shard}', '{replica}', /*>*/ver) ORDER BY id
    SETTINGS index_granularity = 8192/*<*/, storage_policy = 'tiered'/*>*/;
CREATE TABLE $DB_prod.bare (id UInt32, ver UInt32) ENGINE = /*<*/Replicated/*>*/ReplacingMergeTree(ver) ORDER BY id;
CREATE TABLE $DB_prod.cloud (id UInt32) ENGINE = /*<*/Shared/*>*/MergeTree/*<*/('/clickhouse/tables/{uuid}/{shard}', '{replica}')/*>*/ ORDER BY id;
CREATE TABLE $DB_prod.cloud_sums (id UInt32, a UInt32, b UInt32) ENGINE = /*<*/Shared/*>*/SummingMergeTree(/*<*/'/t', '{replica}', /*>*/(a, b)) ORDER BY id;
INSERT INTO $DB_prod.users SELECT number, 2 FROM numbers(200);
INSERT INTO $DB_prod.users VALUES (1, 1), (2, 3);
SELECT count(), sum(ver) FROM $DB_prod.users FINAL; -- spread
-- The stock server's tables are plain ones, so they lack the setting that stands for Replicated and Shared.
SELECT name, /*<*/replaceRegexpOne(/*>*/engine_full/*<*/, ', replicated_deduplication = 1|replicated_deduplication = 1, ', '')/*>*/ FROM system.tables WHERE database = '$DB_prod' ORDER BY name;
DROP TABLE IF EXISTS $DB_prod.hits /*<*/ON CLUSTER main/*>*/ SYNC;
SHOW TABLES FROM $DB_prod;
DROP DATABASE $DB_prod /*<*/ON CLUSTER '{cluster}'/*>*/ SYNC;
EXISTS DATABASE $DB_prod;
