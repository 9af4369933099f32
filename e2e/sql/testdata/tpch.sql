-- The 22 queries of TPC-H, with the specification's validation parameters. The data has its shape but is not its data:
-- values come from short lists, so that every query finds rows among 6,000 line items.
CREATE TABLE region (r_regionkey Int32, r_name String, r_comment String) ENGINE = MergeTree ORDER BY r_regionkey;
INSERT INTO region SELECT number, ['AFRICA', 'AMERICA', 'ASIA', 'EUROPE', 'MIDDLE EAST'][number + 1], 'a region' FROM numbers(5);

CREATE TABLE nation (n_nationkey Int32, n_name String, n_regionkey Int32, n_comment String)
ENGINE = MergeTree ORDER BY n_nationkey /*<*/SETTINGS buckets = 3, bucket_by = 'n_nationkey'/*>*/;
INSERT INTO nation SELECT number,
    ['KENYA', 'BRAZIL', 'INDIA', 'FRANCE', 'SAUDI ARABIA', 'MOROCCO', 'CANADA', 'JAPAN', 'GERMANY', 'EGYPT'][number + 1], number % 5, 'a nation'
FROM numbers(10);

CREATE TABLE supplier (s_suppkey Int32, s_name String, s_address String, s_nationkey Int32, s_phone String, s_acctbal Decimal(15, 2), s_comment String)
ENGINE = MergeTree ORDER BY s_suppkey /*<*/SETTINGS buckets = 3, bucket_by = 's_suppkey'/*>*/;
INSERT INTO supplier SELECT number, 'Supplier#' || leftPad(toString(number), 9, '0'), hex(cityHash64(number, 'address')), number % 10 AS nation,
    concat(10 + nation, '-555-', 1000 + number), toDecimal64(cityHash64(number, 'balance') % 1100000, 2) / 100 - 1000,
    if(number % 13 = 0, 'has Customer and other Complaints', 'prompt')
FROM numbers(1, 60);

CREATE TABLE part (p_partkey Int32, p_name String, p_mfgr String, p_brand String, p_type String, p_size Int32, p_container String,
    p_retailprice Decimal(15, 2), p_comment String) ENGINE = MergeTree ORDER BY p_partkey /*<*/SETTINGS buckets = 3, bucket_by = 'p_partkey'/*>*/;
INSERT INTO part WITH (choices, salt) -> choices[1 + cityHash64(number, salt) % length(choices)] AS draw
SELECT number, draw(['forest', 'almond', 'coral', 'navy'], 1) || ' ' || draw(['green', 'ivory', 'plum'], 2), 'Manufacturer#' || toString(1 + number % 5),
    draw(['Brand#12', 'Brand#23', 'Brand#34', 'Brand#45'], 3),
    draw(['ECONOMY', 'PROMO', 'MEDIUM'], 4) || draw([' ANODIZED', ' POLISHED'], 5) || draw([' STEEL', ' BRASS'], 6),
    draw([3, 5, 9, 14, 15, 23, 49], 7), draw(['SM CASE', 'MED BOX', 'LG PACK', 'WRAP JAR'], 8), 900 + number % 200, 'a part'
FROM numbers(1, 300);

CREATE TABLE partsupp (ps_partkey Int32, ps_suppkey Int32, ps_availqty Int32, ps_supplycost Decimal(15, 2), ps_comment String)
ENGINE = MergeTree ORDER BY (ps_partkey, ps_suppkey) /*<*/SETTINGS buckets = 3, bucket_by = 'ps_suppkey'/*>*/;
INSERT INTO partsupp SELECT 1 + intDiv(number, 4) AS part, 1 + (part + number % 4 * 13) % 60, 1 + cityHash64(number, 'quantity') % 60,
    toDecimal64(100 + cityHash64(number, 'cost') % 99900, 2) / 100, 'in stock'
FROM numbers(1200);

CREATE TABLE customer (c_custkey Int32, c_name String, c_address String, c_nationkey Int32, c_phone String, c_acctbal Decimal(15, 2),
    c_mktsegment String, c_comment String) ENGINE = MergeTree ORDER BY c_custkey /*<*/SETTINGS buckets = 3, bucket_by = 'c_custkey'/*>*/;
INSERT INTO customer SELECT number, 'Customer#' || leftPad(toString(number), 9, '0'), hex(cityHash64(number, 'home')), cityHash64(number, 'nation') % 10 AS nation,
    concat(10 + nation, '-555-', 2000 + number), toDecimal64(cityHash64(number, 'account') % 1100000, 2) / 100 - 1000,
    ['AUTOMOBILE', 'BUILDING', 'FURNITURE', 'MACHINERY', 'HOUSEHOLD'][1 + number % 5], 'a customer'
FROM numbers(1, 150);

-- A third of the customers have no orders.
CREATE TABLE orders (o_orderkey Int32, o_custkey Int32, o_orderstatus String, o_totalprice Decimal(15, 2), o_orderdate Date, o_orderpriority String,
    o_clerk String, o_shippriority Int32, o_comment String) ENGINE = MergeTree ORDER BY o_orderkey /*<*/SETTINGS buckets = 3, bucket_by = 'o_custkey'/*>*/;
INSERT INTO orders SELECT number, cityHash64(number, 'customer') % 50 * 3 + 1 + number % 2, if(day < '1995-06-17', 'F', 'O'),
    toDecimal64(cityHash64(number, 'price') % 50000000, 2) / 100, toDate('1992-01-01') + toInt32(cityHash64(number, 'day') % 2406) AS day,
    ['1-URGENT', '2-HIGH', '3-MEDIUM', '4-NOT SPECIFIED', '5-LOW'][1 + cityHash64(number, 'priority') % 5], 'Clerk#' || toString(number % 20), 0,
    if(number % 11 = 0, 'has special packing requests', 'as usual')
FROM numbers(1, 1500);

-- Every 97th order is a large one.
CREATE TABLE lineitem (l_orderkey Int32, l_partkey Int32, l_suppkey Int32, l_linenumber Int32, l_quantity Decimal(15, 2), l_extendedprice Decimal(15, 2),
    l_discount Decimal(15, 2), l_tax Decimal(15, 2), l_returnflag String, l_linestatus String, l_shipdate Date, l_commitdate Date, l_receiptdate Date,
    l_shipinstruct String, l_shipmode String, l_comment String)
ENGINE = MergeTree ORDER BY (l_orderkey, l_linenumber) /*<*/SETTINGS buckets = 6, bucket_by = 'l_partkey'/*>*/;
INSERT INTO lineitem WITH (n, salt) -> toInt32(cityHash64(o_orderkey, line, salt) % n) AS draw
SELECT o_orderkey, 1 + draw(300, 1) AS part, 1 + (part + draw(4, 2) * 13) % 60, line, if(o_orderkey % 97 = 0, 44 + draw(7, 3), 1 + draw(50, 3)) AS quantity,
    quantity * (900 + part % 200), toDecimal64(draw(11, 4), 2) / 100, toDecimal64(draw(9, 5), 2) / 100,
    if(received > '1995-06-17', 'N', ['R', 'A'][1 + draw(2, 6)]), if(shipped > '1995-06-17', 'O', 'F'),
    o_orderdate + 1 + draw(121, 7) AS shipped, o_orderdate + 30 + draw(61, 8), shipped + 1 + draw(30, 9) AS received,
    ['DELIVER IN PERSON', 'COLLECT COD'][1 + draw(2, 10)], ['AIR', 'MAIL', 'SHIP', 'RAIL'][1 + draw(4, 11)], 'an item'
FROM orders ARRAY JOIN range(1, if(o_orderkey % 97 = 0, 8, 2 + o_orderkey % 7)) AS line;

-- 1. Pricing summary report
SELECT l_returnflag, l_linestatus, sum(l_quantity) AS sum_qty, sum(l_extendedprice) AS sum_base_price,
    sum(l_extendedprice * (1 - l_discount)) AS sum_disc_price, sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS sum_charge,
    avg(l_quantity) AS avg_qty, avg(l_extendedprice) AS avg_price, avg(l_discount) AS avg_disc, count(*) AS count_order
FROM lineitem WHERE l_shipdate <= DATE '1998-12-01' - INTERVAL 90 DAY
GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus; -- spread

-- 2. Minimum cost supplier
SELECT s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment
FROM part, supplier, partsupp, nation, region
WHERE p_partkey = ps_partkey AND s_suppkey = ps_suppkey AND p_size = 15 AND p_type LIKE '%BRASS'
    AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND r_name = 'EUROPE'
    AND ps_supplycost = (
        SELECT min(ps_supplycost) FROM partsupp, supplier, nation, region
        WHERE p_partkey = ps_partkey AND s_suppkey = ps_suppkey AND s_nationkey = n_nationkey AND n_regionkey = r_regionkey AND r_name = 'EUROPE')
ORDER BY s_acctbal DESC, n_name, s_name, p_partkey LIMIT 100;

-- 3. Shipping priority
SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue, o_orderdate, o_shippriority
FROM customer, orders, lineitem
WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
GROUP BY l_orderkey, o_orderdate, o_shippriority ORDER BY revenue DESC, o_orderdate LIMIT 10; -- spread

-- 4. Order priority checking
SELECT o_orderpriority, count(*) AS order_count FROM orders
WHERE o_orderdate >= DATE '1993-07-01' AND o_orderdate < DATE '1993-07-01' + INTERVAL 3 MONTH
    AND EXISTS (SELECT * FROM lineitem WHERE l_orderkey = o_orderkey AND l_commitdate < l_receiptdate)
GROUP BY o_orderpriority ORDER BY o_orderpriority;

-- 5. Local supplier volume
SELECT n_name, sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM customer, orders, lineitem, supplier, nation, region
WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND l_suppkey = s_suppkey AND c_nationkey = s_nationkey AND s_nationkey = n_nationkey
    AND n_regionkey = r_regionkey AND r_name = 'ASIA' AND o_orderdate >= DATE '1994-01-01' AND o_orderdate < DATE '1994-01-01' + INTERVAL 1 YEAR
GROUP BY n_name ORDER BY revenue DESC; -- spread

-- 6. Forecasting revenue change
SELECT sum(l_extendedprice * l_discount) AS revenue FROM lineitem
WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1994-01-01' + INTERVAL 1 YEAR
    AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24; -- spread

-- 7. Volume shipping
SELECT supp_nation, cust_nation, l_year, sum(volume) AS revenue
FROM (
    SELECT n1.n_name AS supp_nation, n2.n_name AS cust_nation, extract(YEAR FROM l_shipdate) AS l_year, l_extendedprice * (1 - l_discount) AS volume
    FROM supplier, lineitem, orders, customer, nation n1, nation n2
    WHERE s_suppkey = l_suppkey AND o_orderkey = l_orderkey AND c_custkey = o_custkey AND s_nationkey = n1.n_nationkey AND c_nationkey = n2.n_nationkey
        AND ((n1.n_name = 'FRANCE' AND n2.n_name = 'GERMANY') OR (n1.n_name = 'GERMANY' AND n2.n_name = 'FRANCE'))
        AND l_shipdate BETWEEN DATE '1995-01-01' AND DATE '1996-12-31') AS shipping
GROUP BY supp_nation, cust_nation, l_year ORDER BY supp_nation, cust_nation, l_year; -- spread

-- 8. National market share
SELECT o_year, sum(CASE WHEN nation = 'BRAZIL' THEN volume ELSE 0 END) / sum(volume) AS mkt_share
FROM (
    SELECT extract(YEAR FROM o_orderdate) AS o_year, l_extendedprice * (1 - l_discount) AS volume, n2.n_name AS nation
    FROM part, supplier, lineitem, orders, customer, nation n1, nation n2, region
    WHERE p_partkey = l_partkey AND s_suppkey = l_suppkey AND l_orderkey = o_orderkey AND o_custkey = c_custkey AND c_nationkey = n1.n_nationkey
        AND n1.n_regionkey = r_regionkey AND r_name = 'AMERICA' AND s_nationkey = n2.n_nationkey
        AND o_orderdate BETWEEN DATE '1995-01-01' AND DATE '1996-12-31' AND p_type = 'ECONOMY ANODIZED STEEL') AS all_nations
GROUP BY o_year ORDER BY o_year; -- spread

-- 9. Product type profit measure
SELECT nation, o_year, sum(amount) AS sum_profit
FROM (
    SELECT n_name AS nation, extract(YEAR FROM o_orderdate) AS o_year, l_extendedprice * (1 - l_discount) - ps_supplycost * l_quantity AS amount
    FROM part, supplier, lineitem, partsupp, orders, nation
    WHERE s_suppkey = l_suppkey AND ps_suppkey = l_suppkey AND ps_partkey = l_partkey AND p_partkey = l_partkey AND o_orderkey = l_orderkey
        AND s_nationkey = n_nationkey AND p_name LIKE '%green%') AS profit
GROUP BY nation, o_year ORDER BY nation, o_year DESC; -- spread

-- 10. Returned item reporting
SELECT c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) AS revenue, c_acctbal, n_name, c_address, c_phone, c_comment
FROM customer, orders, lineitem, nation
WHERE c_custkey = o_custkey AND l_orderkey = o_orderkey AND o_orderdate >= DATE '1993-10-01' AND o_orderdate < DATE '1993-10-01' + INTERVAL 3 MONTH
    AND l_returnflag = 'R' AND c_nationkey = n_nationkey
GROUP BY c_custkey, c_name, c_acctbal, c_phone, n_name, c_address, c_comment ORDER BY revenue DESC LIMIT 20; -- spread

-- 11. Important stock identification, with a fraction to suit the scale
SELECT ps_partkey, sum(ps_supplycost * ps_availqty) AS value FROM partsupp, supplier, nation
WHERE ps_suppkey = s_suppkey AND s_nationkey = n_nationkey AND n_name = 'GERMANY'
GROUP BY ps_partkey
HAVING sum(ps_supplycost * ps_availqty) > (
    SELECT sum(ps_supplycost * ps_availqty) * 0.01 FROM partsupp, supplier, nation
    WHERE ps_suppkey = s_suppkey AND s_nationkey = n_nationkey AND n_name = 'GERMANY')
ORDER BY value DESC; -- spread

-- 12. Shipping modes and order priority
SELECT l_shipmode,
    sum(CASE WHEN o_orderpriority = '1-URGENT' OR o_orderpriority = '2-HIGH' THEN 1 ELSE 0 END) AS high_line_count,
    sum(CASE WHEN o_orderpriority <> '1-URGENT' AND o_orderpriority <> '2-HIGH' THEN 1 ELSE 0 END) AS low_line_count
FROM orders, lineitem
WHERE o_orderkey = l_orderkey AND l_shipmode IN ('MAIL', 'SHIP') AND l_commitdate < l_receiptdate AND l_shipdate < l_commitdate
    AND l_receiptdate >= DATE '1994-01-01' AND l_receiptdate < DATE '1994-01-01' + INTERVAL 1 YEAR
GROUP BY l_shipmode ORDER BY l_shipmode; -- spread

-- 13. Customer distribution
SELECT c_count, count(*) AS custdist
FROM (
    SELECT c_custkey, count(o_orderkey) AS c_count
    FROM customer LEFT OUTER JOIN orders ON c_custkey = o_custkey AND o_comment NOT LIKE '%special%requests%'
    GROUP BY c_custkey) AS c_orders
GROUP BY c_count ORDER BY custdist DESC, c_count DESC; -- spread join_use_nulls=1

-- 14. Promotion effect
SELECT 100.00 * sum(CASE WHEN p_type LIKE 'PROMO%' THEN l_extendedprice * (1 - l_discount) ELSE 0 END) / sum(l_extendedprice * (1 - l_discount)) AS promo_revenue
FROM lineitem, part
WHERE l_partkey = p_partkey AND l_shipdate >= DATE '1995-09-01' AND l_shipdate < DATE '1995-09-01' + INTERVAL 1 MONTH; -- spread

-- 15. Top supplier, in the variant with a common table expression
WITH revenue AS (
    SELECT l_suppkey AS supplier_no, sum(l_extendedprice * (1 - l_discount)) AS total_revenue FROM lineitem
    WHERE l_shipdate >= DATE '1996-01-01' AND l_shipdate < DATE '1996-01-01' + INTERVAL 3 MONTH GROUP BY l_suppkey)
SELECT s_suppkey, s_name, s_address, s_phone, total_revenue FROM supplier, revenue
WHERE s_suppkey = supplier_no AND total_revenue = (SELECT max(total_revenue) FROM revenue) ORDER BY s_suppkey; -- spread

-- 16. Parts/supplier relationship
SELECT p_brand, p_type, p_size, count(DISTINCT ps_suppkey) AS supplier_cnt FROM partsupp, part
WHERE p_partkey = ps_partkey AND p_brand <> 'Brand#45' AND p_type NOT LIKE 'MEDIUM POLISHED%' AND p_size IN (49, 14, 23, 45, 19, 3, 36, 9)
    AND ps_suppkey NOT IN (SELECT s_suppkey FROM supplier WHERE s_comment LIKE '%Customer%Complaints%')
GROUP BY p_brand, p_type, p_size ORDER BY supplier_cnt DESC, p_brand, p_type, p_size; -- spread

-- 17. Small-quantity-order revenue
SELECT sum(l_extendedprice) / 7.0 AS avg_yearly FROM lineitem, part
WHERE p_partkey = l_partkey AND p_brand = 'Brand#23' AND p_container = 'MED BOX'
    AND l_quantity < (SELECT 0.2 * avg(l_quantity) FROM lineitem WHERE l_partkey = p_partkey);

-- 18. Large volume customer
SELECT c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity) FROM customer, orders, lineitem
WHERE o_orderkey IN (SELECT l_orderkey FROM lineitem GROUP BY l_orderkey HAVING sum(l_quantity) > 300) AND c_custkey = o_custkey AND o_orderkey = l_orderkey
GROUP BY c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice ORDER BY o_totalprice DESC, o_orderdate LIMIT 100; -- spread

-- 19. Discounted revenue
SELECT sum(l_extendedprice * (1 - l_discount)) AS revenue FROM lineitem, part
WHERE (p_partkey = l_partkey AND p_brand = 'Brand#12' AND p_container IN ('SM CASE', 'SM BOX', 'SM PACK', 'SM PKG') AND l_quantity >= 1 AND l_quantity <= 1 + 10
        AND p_size BETWEEN 1 AND 5 AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON')
    OR (p_partkey = l_partkey AND p_brand = 'Brand#23' AND p_container IN ('MED BAG', 'MED BOX', 'MED PKG', 'MED PACK') AND l_quantity >= 10 AND l_quantity <= 10 + 10
        AND p_size BETWEEN 1 AND 10 AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON')
    OR (p_partkey = l_partkey AND p_brand = 'Brand#34' AND p_container IN ('LG CASE', 'LG BOX', 'LG PACK', 'LG PKG') AND l_quantity >= 20 AND l_quantity <= 20 + 10
        AND p_size BETWEEN 1 AND 15 AND l_shipmode IN ('AIR', 'AIR REG') AND l_shipinstruct = 'DELIVER IN PERSON'); -- spread

-- 20. Potential part promotion
SELECT s_name, s_address FROM supplier, nation
WHERE s_suppkey IN (
        SELECT ps_suppkey FROM partsupp
        WHERE ps_partkey IN (SELECT p_partkey FROM part WHERE p_name LIKE 'forest%')
            AND ps_availqty > (
                SELECT 0.5 * sum(l_quantity) FROM lineitem
                WHERE l_partkey = ps_partkey AND l_suppkey = ps_suppkey AND l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1994-01-01' + INTERVAL 1 YEAR))
    AND s_nationkey = n_nationkey AND n_name = 'CANADA'
ORDER BY s_name;

-- 21. Suppliers who kept orders waiting
SELECT s_name, count(*) AS numwait FROM supplier, lineitem l1, orders, nation
WHERE s_suppkey = l1.l_suppkey AND o_orderkey = l1.l_orderkey AND o_orderstatus = 'F' AND l1.l_receiptdate > l1.l_commitdate
    AND EXISTS (SELECT * FROM lineitem l2 WHERE l2.l_orderkey = l1.l_orderkey AND l2.l_suppkey <> l1.l_suppkey)
    AND NOT EXISTS (SELECT * FROM lineitem l3 WHERE l3.l_orderkey = l1.l_orderkey AND l3.l_suppkey <> l1.l_suppkey AND l3.l_receiptdate > l3.l_commitdate)
    AND s_nationkey = n_nationkey AND n_name = 'SAUDI ARABIA'
GROUP BY s_name ORDER BY numwait DESC, s_name LIMIT 100;

-- 22. Global sales opportunity
SELECT cntrycode, count(*) AS numcust, sum(c_acctbal) AS totacctbal
FROM (
    SELECT substring(c_phone FROM 1 FOR 2) AS cntrycode, c_acctbal FROM customer
    WHERE substring(c_phone FROM 1 FOR 2) IN ('13', '31', '23', '29', '30', '18', '17')
        AND c_acctbal > (
            SELECT avg(c_acctbal) FROM customer WHERE c_acctbal > 0.00 AND substring(c_phone FROM 1 FOR 2) IN ('13', '31', '23', '29', '30', '18', '17'))
        AND NOT EXISTS (SELECT * FROM orders WHERE o_custkey = c_custkey)) AS custsale
GROUP BY cntrycode ORDER BY cntrycode;
