CREATE DATABASE $DB_other;
CREATE DATABASE `$DB odd.name`;
CREATE TABLE t (id UInt32, v String) ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id /*<*/SETTINGS buckets = 3/*>*/;
CREATE TABLE $DB_other.t AS t;
CREATE TABLE `$DB odd.name`.`a ``b"/ü'%` (`x y` UInt8, `1` String, `a.b` UInt8, `select` UInt8) ENGINE = MergeTree PARTITION BY `x y` ORDER BY `select` /*<*/SETTINGS buckets = 3/*>*/;
INSERT INTO t SELECT number, 'here' FROM numbers(9);
INSERT INTO TABLE $DB_other.t SELECT id + 5, 'there' FROM t;
INSERT INTO `$DB odd.name`.`a ``b"/ü'%` VALUES (1, 'a', 2, 3), (2, 'b', 3, 4), (3, 'c', 4, 5);
SELECT * FROM "$DB odd.name"."a `b""/ü'%" ORDER BY `x y` FORMAT TSVWithNames; -- spread
SELECT max(v) FROM t; -- spread
SELECT max(v) FROM t; -- spread database=$DB_other
SELECT max(v) FROM $DB_other.t; -- spread database=system
SELECT max(v) FROM /* a */ $DB_other /* b */ . `t`; -- spread
SELECT $DB.t.id, t.v FROM $DB.t ORDER BY $DB.t.id LIMIT 2 FORMAT TSVWithNames; -- spread
SELECT $DB.t.* FROM t ORDER BY id LIMIT 2; -- spread
SELECT * FROM t AS a JOIN $DB_other.t AS b USING id ORDER BY id FORMAT TSVWithNames; -- spread
SELECT $DB.t.v, $DB_other.t.v FROM $DB.t JOIN $DB_other.t ON $DB.t.id = $DB_other.t.id FORMAT TSV; -- unordered
SELECT count() FROM t WHERE id IN (SELECT id FROM $DB_other.t); -- spread
SELECT '$DB.t', 'FROM $DB_other.t', count() FROM t; -- spread
SELECT $DB.id FROM t AS $DB ORDER BY id LIMIT 1; -- spread
SELECT $DB.t FROM (SELECT CAST(tuple(4), 'Tuple(t UInt8)') AS $DB);

-- Names that are keywords.
CREATE TABLE values (format String, settings UInt8, from UInt8, table UInt8, user String, database String) ENGINE = MergeTree ORDER BY (format, table);
INSERT INTO values VALUES ('a', 1, 2, 3, 'u', 'd');
INSERT INTO values (format, settings) FORMAT CSV b,4;
INSERT INTO values (format) SELECT format FROM values;
SELECT format, settings, table, user, database FROM values ORDER BY ALL;
SELECT settings FROM values ORDER BY settings DESC LIMIT 1 SETTINGS max_threads = 1;

-- The current database.
SELECT currentDatabase(), currentUser(), currentSchemas(true) FORMAT TSVWithNames;
SELECT DATABASE(), user(); -- database=$DB_other
SELECT currentDatabase() AS d, count() FROM t GROUP BY d FORMAT TSVWithNames; -- spread
SELECT concat(currentDatabase(), v), currentDatabase() FROM t ORDER BY id LIMIT 1 FORMAT TSVWithNames; -- spread
INSERT INTO t VALUES (20, currentDatabase());
INSERT INTO t SELECT 21, currentDatabase();
SELECT * FROM t WHERE v = currentDatabase() ORDER BY id; -- spread
SELECT _database, count() FROM t GROUP BY ALL; -- or-refused

CREATE TABLE log_a AS t;
CREATE TABLE log_b AS t;
INSERT INTO log_a SELECT number, 'a' FROM numbers(5);
INSERT INTO log_b SELECT number, 'b' FROM numbers(7);
SELECT _table, count() FROM merge('^log_') GROUP BY _table ORDER BY _table;
SELECT count() FROM merge(currentDatabase(), '^log_[a]$');
SELECT count() FROM merge($DB_other, '.');
SELECT count() FROM merge('$DB', '^log_') AS m JOIN t USING id;
SELECT count() FROM merge(REGEXP('^$DB_other$'), '^t$'); -- or-refused
SELECT count() FROM merge('^nothing$'); -- error
SELECT count() FROM merge('$DB_missing', '.'); -- error

-- Parameters.
SELECT count() FROM t WHERE id > {n:UInt32} AND v = {v:String}; -- spread param_n=3 param_v=here
SELECT {s:String}, {xs:Array(Nullable(UInt8))}, sum(id) FROM t WHERE id IN {ids:Array(UInt32)}; -- spread param_s=it's;a\\b param_xs=[1,NULL] param_ids=[1,2]
SELECT max({c:Identifier}) FROM {d:Identifier}.{t:Identifier}; -- spread param_c=v param_d=$DB_other param_t=t
INSERT INTO {t:Identifier} VALUES ({n:UInt32}, {v:String}); -- param_t=log_a param_n=44 param_v=given
SELECT * FROM log_a WHERE id = 44;
CREATE TABLE {t:Identifier} (a UInt8) ENGINE = MergeTree ORDER BY a; -- param_t=a`b
EXISTS `a\`b`;
SELECT {missing:UInt8}; -- error
SELECT * FROM {missing:Identifier}; -- error
SELECT {n:UInt8}; -- error param_n=x

-- The catalog.
SHOW TABLES;
SHOW TABLES FROM `$DB odd.name`;
SHOW TABLES LIKE 'log%';
SHOW TABLES NOT ILIKE 'LOG%' LIMIT 2 FORMAT JSONEachRow;
SHOW FULL TABLES FROM $DB_other;
SHOW TABLES WHERE name > 'm';
SHOW TABLES FROM $DB_missing; -- error
SHOW DATABASES LIKE '$DB\_%';
SHOW CREATE DATABASE $DB_other;
SHOW COLUMNS FROM t FROM $DB_other LIKE 'i%';
SHOW SETTING max_block_size;
DESC $DB_other.t;
DESCRIBE (SELECT id + 1, v FROM t);
DESCRIBE numbers(1);
DESCRIBE missing; -- error
EXISTS t;
EXISTS TABLE $DB_other.t FORMAT TSVWithNamesAndTypes;
EXISTS missing;
EXISTS $DB_missing.t;
EXISTS DATABASE $DB_other;
EXISTS DATABASE $DB_missing;
EXISTS VIEW t;
SELECT name, engine, partition_key, sorting_key, total_rows FROM system.tables WHERE database = currentDatabase() ORDER BY name;
SELECT table, name, type, position, is_in_sorting_key FROM system.columns WHERE database = '$DB odd.name' ORDER BY position;
SELECT count() FROM t WHERE id IN (SELECT position FROM system.columns WHERE database = '$DB' AND table = 't');
SELECT number FROM system.numbers LIMIT 2;
SELECT dummy FROM one; -- database=system
EXPLAIN SYNTAX SELECT 1 + 1;

DROP DATABASE $DB_other;
SELECT * FROM $DB_other.t; -- error
SELECT 1; -- error database=$DB_other
CREATE DATABASE $DB_other;
SHOW TABLES FROM $DB_other; -- empty
