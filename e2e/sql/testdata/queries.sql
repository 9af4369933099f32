CREATE TABLE orders (id UInt64, customer UInt32, at DateTime, amount Decimal(12, 2), status LowCardinality(String), tags Array(String), coupon Nullable(UInt8))
    ENGINE = MergeTree PARTITION BY id % 6 ORDER BY (status, intHash32(customer), id) SAMPLE BY intHash32(customer) SETTINGS index_granularity = 64/*<*/, buckets = 6/*>*/;
INSERT INTO orders SELECT number, cityHash64(number) % 120, 1700000000 + number * 97, toDecimal64(number * 37 % 1000, 2) / 4, ['new', 'paid', 'sent'][cityHash64(number, 1) % 3 + 1],
    arrayMap(i -> concat('t', (number + i) % 7), range(number % 4)), if(number % 5 = 0, NULL, number % 9) FROM numbers(3000);
CREATE TABLE customers (customer UInt32, country String, since DateTime) ENGINE = MergeTree PARTITION BY customer % 6 ORDER BY customer /*<*/SETTINGS buckets = 6/*>*/;
INSERT INTO customers SELECT number + 30, ['de', 'fr', 'jp', 'us'][number % 4 + 1], 1700000000 + number * 2000 FROM numbers(120);

-- Scans and aggregates.
SELECT count() FROM orders; -- spread
SELECT * FROM orders; -- spread unordered
SELECT * FROM orders ORDER BY amount DESC, id LIMIT 7 OFFSET 3; -- spread
SELECT amount FROM orders ORDER BY amount LIMIT 2 WITH TIES; -- spread
SELECT status, id FROM orders ORDER BY status, id LIMIT 1, 2 BY status; -- spread
SELECT DISTINCT status, coupon FROM orders ORDER BY ALL; -- spread
SELECT DISTINCT ON (status) status, id FROM orders ORDER BY status, id; -- spread
SELECT status, sum(amount), avg(id), uniqExact(customer), uniq(customer), medianExact(amount), argMax(id, at), countIf(coupon IS NULL) FROM orders GROUP BY status ORDER BY status; -- spread
SELECT customer, count() AS n FROM orders GROUP BY customer HAVING n > 30 ORDER BY n DESC, customer; -- spread
SELECT id % 6 AS p, count() FROM orders GROUP BY p ORDER BY p; -- spread
SELECT status, count() FROM orders GROUP BY status WITH TOTALS ORDER BY status; -- spread
SELECT customer, count() AS n FROM orders GROUP BY customer WITH TOTALS HAVING n > 30 ORDER BY customer LIMIT 3; -- spread
SELECT status, coupon, count() FROM orders GROUP BY ROLLUP (status, coupon) ORDER BY ALL; -- spread
SELECT status, id % 2 AS odd, count() FROM orders GROUP BY CUBE (status, odd) ORDER BY ALL; -- spread
SELECT grouping(status), status, coupon, count() FROM orders GROUP BY GROUPING SETS ((status), (coupon), ()) ORDER BY ALL; -- spread
SELECT count(), sum(amount), min(status), groupArray(id) FROM orders WHERE id > 1e9; -- spread
SELECT status, count() FROM orders WHERE 0 GROUP BY status; -- spread empty
SELECT 1, 'x' FROM orders LIMIT 2; -- spread
SELECT 'all' AS k, count() FROM orders GROUP BY k; -- spread
SELECT id FROM orders WHERE id IN (2, 5, 9) ORDER BY id WITH FILL FROM 0 TO 12;
SELECT id, amount FROM orders WHERE id IN (2, 5, 9) ORDER BY id WITH FILL INTERPOLATE (amount);
SELECT id % 7 * 3 AS g, count() FROM orders GROUP BY g ORDER BY g WITH FILL;
SELECT windowFunnel(3600)(at, status = 'new', status = 'paid'), sumMap([coupon IS NULL], [id]), arraySort(groupUniqArrayArray(tags)) FROM orders; -- spread
SELECT count(), sum(id) FROM orders PREWHERE status = 'paid' WHERE amount > 100; -- spread
SELECT COLUMNS('^(id|customer)$') APPLY max, * EXCEPT (tags, status) APPLY min FROM orders FORMAT TSVWithNamesAndTypes; -- spread
FROM orders SELECT max(id); -- spread
SELECT extract(YEAR FROM at) AS y, trim(BOTH 'n' FROM status) AS s, substring(status FROM 2) AS r, count() FROM orders GROUP BY ALL ORDER BY ALL; -- spread
SELECT count() FROM orders WHERE at < now() AND coupon IS DISTINCT FROM 3; -- spread
SELECT status, max(id) FROM orders GROUP BY status ORDER BY status FORMAT TSV SETTINGS extremes = 1;
SELECT status, count() FROM orders GROUP BY status ORDER BY status LIMIT 1 FORMAT JSONCompact; -- spread output_format_write_statistics=0
SELECT count() FROM orders SAMPLE 0.25; -- spread
SELECT count(), sum(id) FROM orders SAMPLE 1/4 OFFSET 1/2; -- spread
SELECT count() FROM orders SAMPLE 600;
SELECT round(sum(_sample_factor)) FROM orders SAMPLE 0.5;

-- Functions of the order of blocks, or of the server.
SELECT max(r), uniqExact(r) FROM (SELECT rowNumberInAllBlocks() AS r FROM orders);
SELECT uniqExact(hostName(), getServerPort('tcp_port')) FROM orders;
SELECT uniqExact(now64(9)) FROM orders;
SELECT uniqExact(randConstant()) FROM orders;
SELECT uniqExact(r) FROM orders CROSS JOIN (SELECT rand64() AS r) AS x;
SELECT uniqExact(r) FROM (SELECT (SELECT rand64()) AS r FROM orders);
SELECT _table, count() FROM orders GROUP BY _table;

-- Joins.
SELECT country, count(), sum(amount) FROM orders JOIN customers USING customer GROUP BY country ORDER BY country; -- spread
SELECT country, count() FROM orders AS o LEFT JOIN customers AS c ON o.customer = c.customer GROUP BY country ORDER BY country; -- spread
SELECT country, count() FROM orders AS o LEFT JOIN customers AS c ON o.customer = c.customer GROUP BY country ORDER BY country SETTINGS join_use_nulls = 1; -- spread
SELECT country, count() FROM orders AS o GLOBAL INNER JOIN customers AS c ON o.customer = c.customer AND o.at > c.since GROUP BY ALL ORDER BY ALL; -- spread
SELECT count() FROM orders AS o JOIN customers AS c ON o.customer = c.customer OR o.id = c.customer; -- spread
SELECT count(), sum(o.id * c.customer) FROM orders AS o CROSS JOIN customers AS c; -- spread
SELECT count() FROM orders AS o, customers AS c WHERE o.customer = c.customer; -- spread
SELECT count(), sum(b.id) FROM orders AS a JOIN orders AS b ON a.id = b.id + 1 JOIN customers AS c ON c.customer = b.customer; -- spread
SELECT count(), sum(o.id) FROM customers AS c ASOF JOIN orders AS o ON c.customer = o.customer AND c.since >= o.at; -- spread
SELECT count(), sum(o.id) FROM customers AS c ASOF LEFT JOIN orders AS o ON c.customer = o.customer AND c.since < o.at; -- spread
SELECT count(), sum(amount) FROM numbers(200) AS n LEFT JOIN orders ON n.number = orders.customer; -- spread
SELECT count(), sum(n) FROM customers LEFT JOIN (SELECT customer, count() AS n FROM orders GROUP BY customer) AS x USING customer; -- spread
SELECT count(), countIf(id = 0) FROM orders RIGHT JOIN customers USING customer;
SELECT count(), countIf(country = '') FROM orders FULL OUTER JOIN customers USING customer;
SELECT count() FROM orders GLOBAL RIGHT JOIN customers USING customer;
SELECT count() FROM orders ANY INNER JOIN customers USING customer;
SELECT count() FROM orders INNER ANY JOIN customers USING customer;
SELECT count() FROM customers LEFT ANY JOIN orders USING customer;
SELECT count() FROM orders RIGHT ANY JOIN customers USING customer;
SELECT count() FROM orders LEFT SEMI JOIN customers USING customer;
SELECT count() FROM orders RIGHT SEMI JOIN customers USING customer;
SELECT count() FROM orders LEFT ANTI JOIN customers USING customer;
SELECT count() FROM orders RIGHT ANTI JOIN customers USING customer;
SELECT count() FROM orders NATURAL JOIN customers;
SELECT * FROM (SELECT id FROM orders ORDER BY id LIMIT 9) AS a PASTE JOIN (SELECT customer FROM customers ORDER BY customer LIMIT 9) AS b;
SELECT tag, count() FROM orders ARRAY JOIN tags AS tag GROUP BY tag ORDER BY tag; -- spread
SELECT tag, count() FROM orders LEFT ARRAY JOIN tags AS tag GROUP BY tag ORDER BY tag; -- spread
SELECT arrayJoin(tags) AS tag, count() FROM orders GROUP BY tag ORDER BY tag; -- spread

-- Subqueries.
SELECT count() FROM orders WHERE customer IN (SELECT customer FROM customers WHERE country = 'jp'); -- spread
SELECT count() FROM orders WHERE customer NOT IN (SELECT customer FROM customers); -- spread
SELECT count() FROM orders WHERE customer GLOBAL IN (SELECT customer FROM customers ORDER BY since DESC LIMIT 50); -- spread
SELECT count() FROM orders WHERE (customer, id) IN (SELECT customer, max(id) FROM orders GROUP BY customer); -- spread
SELECT countIf(customer IN (SELECT customer FROM customers)) FROM orders; -- spread
SELECT customer IN (SELECT customer FROM customers) AS known, count() FROM orders GROUP BY known ORDER BY known; -- spread
SELECT count() FROM orders PREWHERE customer IN (SELECT customer FROM customers WHERE customer IN (SELECT id FROM orders WHERE status = 'new')); -- spread
CREATE TABLE chosen (customer UInt32) ENGINE = MergeTree PARTITION BY customer ORDER BY customer /*<*/SETTINGS buckets = 3/*>*/;
INSERT INTO chosen VALUES (3), (40), (77);
SELECT count() FROM orders WHERE customer IN chosen; -- spread
SELECT count() FROM orders WHERE customer IN ($DB.chosen); -- spread
SELECT count() FROM orders WHERE in(customer, chosen);
SELECT count() FROM orders WHERE amount > (SELECT avg(amount) FROM orders); -- spread
SELECT count() FROM orders WHERE amount > ALL (SELECT customer FROM customers); -- spread
SELECT max(n) FROM (SELECT customer, count() AS n FROM orders GROUP BY customer); -- spread
SELECT sum(id) FROM (SELECT id FROM orders ORDER BY id DESC LIMIT 10) WHERE id % 2 = 0; -- spread
WITH big AS (SELECT * FROM orders WHERE amount > 200), 3 AS k SELECT count() * k FROM big JOIN big AS other USING customer; -- spread
WITH orders AS (SELECT 1 AS id) SELECT count() FROM orders;
WITH RECURSIVE up AS (SELECT toUInt64(1) AS n UNION ALL SELECT id * 2 FROM up JOIN orders ON id = n) SELECT max(n) FROM up;
SELECT count() FROM customers AS c WHERE EXISTS (SELECT 1 FROM orders AS o WHERE o.customer = c.customer AND amount > 240);
SELECT customer, (SELECT max(id) FROM orders AS o WHERE o.customer = c.customer) FROM customers AS c ORDER BY customer LIMIT 5;
SELECT count() FROM orders UNION ALL SELECT count() FROM customers; -- spread unordered
SELECT customer FROM orders UNION DISTINCT SELECT customer FROM customers; -- spread unordered
SELECT customer FROM customers INTERSECT DISTINCT SELECT customer FROM orders; -- spread unordered
SELECT customer FROM customers EXCEPT SELECT customer FROM orders; -- spread unordered
SELECT count() FROM view(SELECT * FROM orders WHERE coupon = 1); -- spread

-- Windows.
SELECT id, row_number() OVER w, sum(amount) OVER w, lagInFrame(id) OVER w FROM orders WINDOW w AS (PARTITION BY customer ORDER BY id) ORDER BY id DESC LIMIT 40;
SELECT id, count() OVER () FROM orders ORDER BY id LIMIT 2;
SELECT status, id FROM orders QUALIFY rank() OVER (PARTITION BY status ORDER BY id DESC) <= 2 ORDER BY ALL;
SELECT status, sum(sum(amount)) OVER (ORDER BY status) FROM orders GROUP BY status ORDER BY status;

-- Settings under which several nodes would answer wrongly, wherever they stand.
SELECT status, count() FROM orders GROUP BY status ORDER BY status SETTINGS distributed_group_by_no_merge = 1; -- or-refused
SELECT status, count() FROM orders GROUP BY status ORDER BY status; -- or-refused distributed_group_by_no_merge=2
SELECT count() FROM (SELECT status FROM orders GROUP BY status SETTINGS distributed_group_by_no_merge = 1); -- or-refused
SELECT count() FROM (SELECT status FROM orders GROUP BY status SETTINGS `distributed_group_by_no_merge` = 1); -- or-refused
SELECT count() FROM orders FORMAT TSV SETTINGS max_threads = 1, distributed_group_by_no_merge = 1; -- or-refused
SELECT count() FROM orders JOIN customers USING customer SETTINGS distributed_product_mode = 'local'; -- or-refused
SELECT * FROM (SELECT count() FROM orders WHERE id IN (SELECT customer + 1 FROM customers) SETTINGS distributed_product_mode = 'local'); -- or-refused
SELECT count() FROM orders JOIN customers USING customer SETTINGS join_default_strictness = 'ANY'; -- or-refused
WITH x AS (SELECT count() AS n FROM orders JOIN customers USING customer SETTINGS join_default_strictness = 'ANY') SELECT n FROM x; -- or-refused
SELECT count() FROM orders JOIN customers USING customer; -- or-refused join_default_strictness=ANY
SELECT count() FROM orders SETTINGS skip_unavailable_shards = 1; -- or-refused
SELECT (SELECT count() FROM orders SETTINGS skip_unavailable_shards = 1); -- or-refused
SELECT id FROM orders ORDER BY id SETTINGS limit = 3, offset = 2; -- or-refused
SELECT count() FROM orders SETTINGS additional_table_filters = {'orders': 'id < 10'};
SELECT id FROM orders ORDER BY id SETTINGS additional_result_filter = 'id < 3'; -- or-refused
SELECT count() FROM orders JOIN customers USING customer SETTINGS enable_analyzer = 0; -- or-refused
SELECT sum(amount) FROM orders SETTINGS max_rows_to_read = 2000; -- error
SELECT toString(max(at)), toHour(min(at)) FROM orders SETTINGS session_timezone = 'Asia/Tokyo'; -- spread
SELECT count() FROM chosen SETTINGS use_query_cache = 1; -- or-refused

-- INSERT SELECT reads as a query does.
CREATE TABLE totals (status String, n UInt64) ENGINE = MergeTree ORDER BY status;
INSERT INTO totals SELECT status, count() FROM orders GROUP BY status;
INSERT INTO totals SELECT status, count() FROM orders GROUP BY status SETTINGS distributed_group_by_no_merge = 1;
INSERT INTO totals SELECT country, count() FROM orders RIGHT JOIN customers USING customer GROUP BY country;
INSERT INTO totals SELECT status, n + 1 FROM totals;
INSERT INTO totals WITH 5 AS five SELECT 'with', five;
INSERT INTO totals VALUES ('scalar', (SELECT count() FROM orders));
INSERT INTO totals SELECT * FROM totals WHERE 0;
SELECT * FROM totals ORDER BY ALL;
