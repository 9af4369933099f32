-- Merging engines, joins and mutations, with several statements on a line.
CREATE TABLE prices (item UInt8, price UInt32, seen UInt32) ENGINE = ReplacingMergeTree(seen) ORDER BY item;
CREATE TABLE sales (item UInt8, amount UInt32) ENGINE = MergeTree ORDER BY tuple();
INSERT INTO prices VALUES (1, 10, 2), (2, 20, 1), (3, 30, 1); INSERT INTO prices VALUES (1, 11, 1), (2, 21, 2);
INSERT INTO sales VALUES (1, 5), (2, 7); INSERT INTO sales VALUES (2, 1), (4, 9);
SELECT item, price FROM prices FINAL ORDER BY price DESC;
SELECT item, sum(amount * price) FROM sales JOIN prices FINAL USING item GROUP BY item;
SELECT item, amount, price FROM sales FULL JOIN prices FINAL USING item ORDER BY item;
ALTER TABLE sales UPDATE amount = amount * 2 WHERE item = 2 SETTINGS mutations_sync = 2;
ALTER TABLE sales ADD COLUMN note String DEFAULT toString(amount);
ALTER TABLE sales ADD COLUMN note String; -- { serverError DUPLICATE_COLUMN }
DELETE FROM sales WHERE item = 4;
SELECT * FROM sales;
