-- Statements over the tables of speedup_clicks.go. Answers are compared byte for byte, so each must have only one.
-- A statement that writes has two more, which are not measured: NAME/before prepares it, and NAME/check gives its answer.

-- The kinds of work

-- name: kind_final
SELECT plan, count(), sum(balance), max(updated) FROM accounts FINAL WHERE active GROUP BY plan ORDER BY plan;

-- name: kind_filtered_scan
SELECT country, count(), sum(amount), avg(duration_ms)
FROM events WHERE url LIKE '%/shoes/%' AND action != 'view'
GROUP BY country ORDER BY country;

-- name: kind_exact_distinct
SELECT action, count(DISTINCT user_id) AS users, count(DISTINCT session_id) AS sessions FROM events GROUP BY action ORDER BY action;

-- name: kind_join
SELECT u.segment, toYear(u.signup) AS cohort, count(), sum(e.amount)
FROM events AS e JOIN users AS u ON e.user_id = u.user_id
GROUP BY u.segment, cohort ORDER BY u.segment, cohort;

-- name: kind_top_keys
SELECT user_id, count() AS visits, sum(amount) AS spent FROM events GROUP BY user_id ORDER BY spent DESC, user_id LIMIT 10;

-- name: kind_funnel
SELECT level, count()
FROM (
    SELECT user_id, windowFunnel(30 * 86400)(time, action = 'view', action = 'cart', action = 'purchase') AS level
    FROM events GROUP BY user_id)
GROUP BY level ORDER BY level;

-- name: kind_bucket_key
SELECT user_id, argMax(balance, updated) AS latest FROM accounts GROUP BY user_id ORDER BY latest DESC, user_id LIMIT 10;

-- name: kind_window
SELECT visit, count(), sum(gap)
FROM (
    SELECT row_number() OVER history AS visit, time - lagInFrame(time, 1, time) OVER history AS gap
    FROM events WINDOW history AS (PARTITION BY user_id ORDER BY time))
GROUP BY visit ORDER BY visit;

-- name: kind_anti_join
SELECT u.segment, count() FROM users AS u LEFT ANTI JOIN events AS e ON e.user_id = u.user_id GROUP BY u.segment ORDER BY u.segment;

-- name: kind_insert_select/before
CREATE OR REPLACE TABLE page_views (day Date, page String, user_id UInt64, seconds UInt32) ENGINE = MergeTree ORDER BY (day, page);

-- name: kind_insert_select
INSERT INTO page_views SELECT toDate(time), path(url), user_id, intDiv(duration_ms, 1000) FROM events WHERE action = 'view';

-- name: kind_insert_select/check
SELECT count(), sum(cityHash64(day, page, user_id, seconds)) FROM page_views;

-- name: kind_mutation/before
CREATE OR REPLACE TABLE corrected CLONE AS events;

-- name: kind_mutation
ALTER TABLE corrected UPDATE amount = amount * 2 WHERE country = 'JP' SETTINGS mutations_sync = 2;

-- name: kind_mutation/check
SELECT count(), sum(cityHash64(time, amount)) FROM corrected;

-- One value of actor_id has most of the rows.

-- name: hot_group_by
SELECT actor_id, count() AS visits, sum(amount) AS spent FROM events GROUP BY actor_id ORDER BY spent DESC, actor_id LIMIT 10;

-- name: hot_join
SELECT u.segment, count(), sum(e.amount) FROM events AS e JOIN users AS u ON e.actor_id = u.user_id GROUP BY u.segment ORDER BY u.segment;

-- name: hot_window
SELECT count(), max(visit), sum(gap)
FROM (
    SELECT row_number() OVER history AS visit, time - lagInFrame(time, 1, time) OVER history AS gap
    FROM events WINDOW history AS (PARTITION BY actor_id ORDER BY time));

-- Each needs more memory than a small node gives a query.

-- name: memory_group_by
SELECT user_id, toDate(time) AS day, count() AS visits, sum(amount) AS spent
FROM events GROUP BY user_id, day ORDER BY spent DESC, user_id, day LIMIT 10;

-- name: memory_join
SELECT e.action, previous.action, count(), sum(e.amount - previous.amount)
FROM events AS e JOIN events AS previous ON e.previous_id = previous.event_id
GROUP BY e.action, previous.action ORDER BY e.action, previous.action;
