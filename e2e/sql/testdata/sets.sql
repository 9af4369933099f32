-- A set must reach every scan that its filter is pushed into.
CREATE TABLE a (id UInt32, k UInt8) ENGINE = MergeTree ORDER BY id /*<*/SETTINGS buckets = 6, bucket_by = 'id'/*>*/;
CREATE TABLE b (id UInt32, k UInt8) ENGINE = MergeTree ORDER BY id /*<*/SETTINGS buckets = 6, bucket_by = 'id'/*>*/;
INSERT INTO a SELECT number, number % 12 FROM numbers(100);
INSERT INTO b SELECT number, number % 7 FROM numbers(60);
SELECT count() FROM (SELECT k FROM a UNION ALL SELECT k FROM b) WHERE k GLOBAL IN (SELECT number FROM numbers(5));
SELECT count() FROM (SELECT k FROM a UNION ALL SELECT k FROM b) WHERE globalIn(k, (SELECT k FROM b WHERE k < 5));
SELECT count() FROM (SELECT k FROM a) AS l JOIN b ON l.k = b.k WHERE l.k GLOBAL IN (SELECT k FROM b WHERE k < 5);
SELECT count() FROM a JOIN (SELECT id FROM (SELECT * FROM a UNION ALL SELECT * FROM b) WHERE k IN (SELECT k FROM b WHERE k < 5)) AS r USING id;
SELECT count() FROM (SELECT k FROM a UNION ALL SELECT k FROM b) WHERE k IN (SELECT k FROM b WHERE k < 5); -- spread
SELECT count() FROM (SELECT k FROM a) WHERE k GLOBAL IN (SELECT k FROM b WHERE k < 5); -- spread
