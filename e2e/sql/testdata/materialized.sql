CREATE TABLE events (site UInt32, visitor UInt64, cost UInt32 DEFAULT 1) ENGINE = MergeTree ORDER BY site;
CREATE TABLE sites (site UInt32, name String) ENGINE = MergeTree ORDER BY site;
INSERT INTO sites SELECT number, 's' || toString(number) FROM numbers(4);
INSERT INTO events (site, visitor) SELECT number % 5, number % 37 FROM numbers(200);

CREATE TABLE visitors (site UInt32, u AggregateFunction(uniq, UInt64), note SimpleAggregateFunction(max, String) DEFAULT 'default') ENGINE = AggregatingMergeTree ORDER BY site;
CREATE MATERIALIZED VIEW to_visitors TO visitors AS SELECT site, uniqState(visitor) AS u FROM events GROUP BY site;
CREATE MATERIALIZED VIEW costs ENGINE = SummingMergeTree ORDER BY site POPULATE AS SELECT site, sum(cost) AS cost FROM $DB.events GROUP BY site;
CREATE MATERIALIZED VIEW named ENGINE = MergeTree ORDER BY tuple() AS
SELECT name, visitor, (SELECT count() FROM events) AS block FROM events JOIN sites USING site WHERE $DB.events.visitor > 34 AND name != '';
CREATE MATERIALIZED VIEW total (cost UInt64, rows UInt8 DEFAULT 1) ENGINE = Memory AS SELECT sum(cost) AS cost FROM events;
CREATE MATERIALIZED VIEW after_target ENGINE = Memory AS SELECT site, note FROM visitors;
SELECT site, sum(cost) FROM costs GROUP BY site ORDER BY site;
SELECT count() FROM visitors;

INSERT INTO events SELECT number % 7, number % 41, 2 FROM numbers(300);
INSERT INTO events VALUES (1, 40, 5), (9, 1, 1);
SELECT site, uniqMerge(u), any(note) FROM visitors GROUP BY site ORDER BY site;
SELECT site, uniqMerge(u) FROM to_visitors GROUP BY site ORDER BY site;
SELECT * FROM costs FINAL ORDER BY site;
SELECT * FROM named ORDER BY ALL;
SELECT * FROM total ORDER BY cost;
SELECT * FROM after_target ORDER BY site;
SHOW CREATE to_visitors;
SHOW CREATE costs;
DESCRIBE to_visitors;
SELECT name, engine FROM system.tables WHERE database = currentDatabase() AND name NOT LIKE '.inner%' ORDER BY name;
SELECT arraySort(dependencies_table) FROM system.tables WHERE database = currentDatabase() AND name = 'events';

ALTER TABLE events DROP COLUMN cost; -- error
ALTER TABLE events ADD COLUMN unread UInt8; -- empty
ALTER TABLE events DROP COLUMN unread; -- empty

INSERT INTO costs VALUES (100, 100);
INSERT INTO to_visitors SELECT 100, uniqState(toUInt64(1));
SELECT (SELECT max(cost) FROM total), (SELECT max(site) FROM visitors), (SELECT max(site) FROM after_target);

ALTER TABLE to_visitors MODIFY QUERY SELECT site + 1000 AS site, uniqState(visitor) AS u, 'modified' AS note FROM events GROUP BY site; -- empty
ALTER TABLE to_visitors MODIFY QUERY SELECT nothing FROM events; -- error
INSERT INTO events VALUES (1, 1, 1);
SELECT site, note FROM visitors WHERE site > 100;
SHOW CREATE to_visitors;
OPTIMIZE TABLE costs FINAL; -- empty
SELECT * FROM costs ORDER BY site;
ALTER TABLE costs DELETE WHERE site > 2 SETTINGS mutations_sync = 2; -- empty
SELECT * FROM costs ORDER BY site;
CREATE OR REPLACE MATERIALIZED VIEW costs ENGINE = Memory POPULATE AS SELECT throwIf(site = 9) AS x FROM events; -- error
SELECT * FROM costs ORDER BY site;
CREATE OR REPLACE MATERIALIZED VIEW costs ENGINE = MergeTree ORDER BY site POPULATE AS SELECT site FROM events;
SELECT count() FROM costs;
SELECT name FROM system.tables WHERE database = currentDatabase() AND name LIKE '.tmp%'; -- empty
TRUNCATE TABLE costs; -- empty
SELECT count() FROM costs;
DROP VIEW to_visitors;
INSERT INTO events VALUES (2, 1, 1);
SELECT count() FROM visitors WHERE site > 100;

CREATE MATERIALIZED VIEW bad TO nothing AS SELECT * FROM events; -- error
CREATE MATERIALIZED VIEW bad TO sites AS SELECT visitor FROM events; -- error
CREATE MATERIALIZED VIEW bad ENGINE = MergeTree ORDER BY nothing AS SELECT site FROM events; -- error

CREATE TABLE raw (line String) ENGINE = Null;
CREATE TABLE parsed (n UInt32) ENGINE = MergeTree ORDER BY n;
CREATE MATERIALIZED VIEW parse TO parsed AS SELECT toUInt32(line) AS n FROM raw;
CREATE MATERIALIZED VIEW parse_again TO parsed AS SELECT length(line) + 100 AS n FROM raw;
INSERT INTO raw VALUES ('1'), ('22');
SELECT * FROM parsed ORDER BY n;
DROP VIEW parse_again;
INSERT INTO raw VALUES ('x'); -- error
ALTER TABLE raw ADD COLUMN other UInt8; -- empty
ALTER TABLE parsed ADD COLUMN m UInt32 DEFAULT n * 2; -- empty
INSERT INTO raw (line) VALUES ('3');
SELECT * FROM parsed ORDER BY n;

-- A swapped table takes over the views of its new name.
CREATE TABLE next AS raw;
EXCHANGE TABLES raw AND next; -- empty
INSERT INTO raw (line) VALUES ('4');
INSERT INTO next (line) VALUES ('5');
SELECT n FROM parsed ORDER BY n;

-- The rows that a table is created with run no views.
DROP TABLE raw;
CREATE TABLE raw ENGINE = Memory AS SELECT '50' AS line;
CREATE OR REPLACE TABLE raw ENGINE = Memory AS SELECT '51' AS line, 0 AS other;
SELECT n FROM parsed ORDER BY n;

DETACH TABLE parse; -- empty
INSERT INTO raw (line) VALUES ('6');
ATTACH TABLE parse; -- empty
INSERT INTO raw (line) VALUES ('7');
DETACH TABLE parsed; -- empty
SELECT * FROM parsed; -- error
INSERT INTO raw (line) VALUES ('8'); -- error
CREATE TABLE parsed (n UInt8) ENGINE = Memory; -- error
ATTACH TABLE parsed; -- empty
ATTACH TABLE parsed; -- error
ATTACH TABLE nothing; -- error
DETACH TABLE nothing; -- error
SELECT n FROM parsed ORDER BY n;

CREATE MATERIALIZED VIEW wider TO later AS SELECT n, n + 1 AS extra FROM parsed; -- allow_materialized_view_with_bad_select=1
INSERT INTO parsed (n) VALUES (50); -- error
INSERT INTO parsed (n) VALUES (51); -- ignore_materialized_views_with_dropped_target_table=1
CREATE TABLE later (n UInt64) ENGINE = MergeTree ORDER BY n;
CREATE MATERIALIZED VIEW unnamed TO later AS SELECT n FROM parsed JOIN (SELECT 52 AS n) USING n; -- joined_subquery_requires_alias=0
INSERT INTO parsed (n) VALUES (52); -- joined_subquery_requires_alias=0
SELECT count(*), sum(n) FROM wider;
SELECT * FROM wider; -- error
SELECT extra FROM wider; -- error
