CREATE TABLE derived (id UInt32, twice UInt64 MATERIALIZED id * 2, label String ALIAS concat('#', twice), same UInt32 ALIAS id, fixed UInt8 ALIAS 7,
    raw String EPHEMERAL '', size UInt64 DEFAULT length(raw) + id, packed UInt32 DEFAULT 5 COMMENT 'it''s' CODEC(Delta, ZSTD(3)),
    INDEX by_size size TYPE minmax GRANULARITY 1, CONSTRAINT small CHECK id < 1000)
    ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id /*<*/SETTINGS buckets = 3/*>*/;
INSERT INTO derived (id, raw) SELECT number, repeat('x', number % 4) FROM numbers(30);
INSERT INTO derived (id) VALUES (100), (101);
INSERT INTO derived VALUES (102, DEFAULT, 1 + 2);
INSERT INTO derived (* EXCEPT (packed)) FORMAT CSV 103,9;
INSERT INTO derived FORMAT JSONEachRow {"id": 104} {"id": 105, "packed": 1};
INSERT INTO derived (id) SELECT n + 200 FROM input('n UInt32') FORMAT TSV 6;
INSERT INTO derived (id) VALUES (5), (1000); -- error
INSERT INTO derived (id, twice) VALUES (5, 1); -- error
SELECT * FROM derived ORDER BY id FORMAT TSVWithNamesAndTypes; -- spread
SELECT id, twice, label, same, fixed FROM derived WHERE label LIKE '#2%' ORDER BY label;
SELECT same, id, same + 1 FROM derived ORDER BY same DESC LIMIT 3;
SELECT fixed, label, count() FROM derived GROUP BY ALL ORDER BY ALL LIMIT 3;
SELECT count() FROM derived AS a JOIN derived AS b ON a.label = b.label WHERE b.twice > 10;
SELECT * FROM derived ORDER BY id LIMIT 1 SETTINGS asterisk_include_alias_columns = 1, asterisk_include_materialized_columns = 1;
SELECT count() FROM derived WHERE size > 100 SETTINGS force_data_skipping_indices = 'by_size';
SELECT raw FROM derived; -- error
DESCRIBE derived;
SHOW COLUMNS FROM derived;
SHOW INDEXES FROM derived;

CREATE TABLE projected (id UInt32, site UInt8, n UInt32, PROJECTION by_site (SELECT site, sum(n), count() GROUP BY site), PROJECTION by_n (SELECT * ORDER BY n))
    ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id SETTINGS index_granularity = 32/*<*/, buckets = 3/*>*/;
INSERT INTO projected SELECT number, number % 7, cityHash64(number) % 1000 FROM numbers(3000);
SELECT site, sum(n), count() FROM projected GROUP BY site ORDER BY site; -- spread
SELECT site, sum(n) FROM projected GROUP BY site ORDER BY site SETTINGS force_optimize_projection_name = 'by_site';
SELECT id FROM projected WHERE n = 17 ORDER BY id; -- spread

CREATE TABLE documents (id UInt32, doc JSON(user.id UInt32), anything Dynamic, either Variant(String, UInt64)) ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id /*<*/SETTINGS buckets = 3/*>*/;
INSERT INTO documents FORMAT JSONEachRow
{"id": 1, "doc": {"user": {"id": 7, "name": "Ada"}, "items": [{"sku": "a"}, {"sku": "b"}]}, "anything": 1, "either": "x"}
{"id": 2, "doc": {"user": {"id": 8}, "score": 1.5}, "anything": "two", "either": 2}
{"id": 3, "doc": {"score": "high", "deep": {"er": {"est": [1, 2]}}}, "anything": [3], "either": null}
{"id": 4, "doc": {}};
SELECT * FROM documents ORDER BY id FORMAT JSONEachRow; -- spread
SELECT doc.user.id, doc.user.name, doc.score.:Float64, doc.^deep, doc.items[].sku FROM documents ORDER BY id; -- spread
SELECT sum(doc.user.id) FROM documents; -- spread
SELECT distinctJSONPaths(doc) FROM documents; -- spread
SELECT dynamicType(anything), anything.Int64, variantType(either), either.String FROM documents ORDER BY id; -- spread

-- In a wide part, a column of empty arrays has files of no bytes.
CREATE TABLE wide (id UInt32, none Array(String), nested Array(Array(Nullable(UInt8))), m Map(String, UInt32), pair Tuple(a UInt8, b String),
    n Nested(x UInt8, y String), sparse UInt32, word LowCardinality(Nullable(String)), text String, INDEX words text TYPE tokenbf_v1(256, 2, 0))
    ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id SETTINGS min_bytes_for_wide_part = 0/*<*/, buckets = 3/*>*/;
INSERT INTO wide SELECT number, [], [[], [NULL]], if(number % 2, map(), map('k', number)), (number, ''), [], [], number = 50, NULL, concat('w', number, ' x') FROM numbers(99);
SELECT * FROM wide ORDER BY id; -- spread
SELECT sum(none.size0), sum(m['k']), max(m.keys), sum(pair.a), countIf(word IS NULL), sum(sparse), max(n.x) FROM wide; -- spread
SELECT id FROM wide WHERE hasToken(text, 'w42'); -- spread

CREATE TABLE searched (id UInt32, text String, INDEX words text TYPE text(tokenizer = splitByNonAlpha)) ENGINE = MergeTree PARTITION BY id % 3 ORDER BY id /*<*/SETTINGS buckets = 3/*>*/;
INSERT INTO searched SELECT number, concat('w', number % 10, ' and w', number % 7) FROM numbers(99);
SELECT sum(id) FROM searched WHERE hasAllTokens(text, ['w1', 'w2']); -- spread

CREATE TABLE scalars (a Int256, b Decimal(60, 10), c Date32, d DateTime64(9, 'Asia/Tokyo'), e FixedString(3), f Bool, g IPv4, h Point, i Enum16('x''y' = -5, '\\' = 300), j BFloat16, k String)
    ENGINE = MergeTree ORDER BY tuple();
INSERT INTO scalars VALUES (-1, 0.0000000001, '1901-01-01', '2024-02-29 23:59:59.999999999', 'a', true, '127.0.0.1', (1, 2), 'x''y', 1.5, '\0\xFF);\n');
SELECT * FROM scalars FORMAT TSVWithNamesAndTypes;
SELECT * FROM scalars FORMAT RowBinaryWithNamesAndTypes;
DESCRIBE TABLE scalars FORMAT JSONEachRow;
