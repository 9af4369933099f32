-- Queries over the table of internal/clickhouse/sample. Answers are compared byte for byte, so each query must have only
-- one: no sums of floats, no sampled quantiles, and an ORDER BY that leaves no ties.

-- Page views and unique visitors

-- name: count_all
SELECT count() FROM events;

-- name: daily_views
SELECT event_date, count() AS views, uniq(visitor_id) AS visitors
FROM events WHERE event_type = 'page_view' AND NOT is_bot
GROUP BY event_date ORDER BY event_date;

-- name: exact_visitors
SELECT uniqExact(visitor_id), uniqExact(session_id), uniqExact(user_id) FROM events;

-- name: site_hourly
SELECT toStartOfHour(event_time) AS hour, countIf(event_type = 'page_view') AS views, uniqExact(visitor_id) AS visitors
FROM events WHERE site_id = 2 AND event_date BETWEEN '2026-01-26' AND '2026-02-01'
GROUP BY hour ORDER BY hour;

-- name: bounces_by_source
SELECT traffic_source, count() AS sessions, countIf(views = 1) AS bounces, intDiv(sum(seconds), sessions) AS mean_seconds
FROM (
    SELECT traffic_source, countIf(event_type = 'page_view') AS views, max(event_time) - min(event_time) AS seconds
    FROM events GROUP BY session_id, traffic_source
)
GROUP BY traffic_source ORDER BY traffic_source;

-- name: load_percentiles
SELECT country, device_type, quantilesExact(0.5, 0.95, 0.99)(load_ms) AS ms, countIf(http_status >= 500) AS failures
FROM events WHERE event_type = 'page_view'
GROUP BY country, device_type ORDER BY country, device_type;

-- Experiment metrics

-- name: experiment_conversion
SELECT experiment_id, variant, uniqExact(visitor_id) AS visitors,
    uniqExactIf(visitor_id, event_type = 'purchase') AS buyers, sum(revenue) AS sales
FROM events WHERE experiment_id != 0 AND NOT is_bot
GROUP BY experiment_id, variant ORDER BY experiment_id, variant;

-- name: experiment_variance
SELECT variant, count() AS visitors, sum(cents) AS total, sum(cents * cents) AS total_of_squares
FROM (
    SELECT variant, toInt64(sum(revenue) * 100) AS cents FROM events WHERE experiment_id = 1 GROUP BY visitor_id, variant
)
GROUP BY variant ORDER BY variant;

-- name: experiment_funnel
SELECT variant, steps, count() AS sessions
FROM (
    SELECT variant, windowFunnel(1800)(event_time, event_type = 'page_view', event_type = 'add_to_cart', event_type = 'purchase') AS steps
    FROM events WHERE experiment_id BETWEEN 1 AND 5 GROUP BY session_id, variant
)
GROUP BY variant, steps ORDER BY variant, steps;

-- Ad reporting

-- name: ad_campaigns
SELECT campaign_id, utm_campaign, countIf(event_type = 'ad_impression') AS impressions, countIf(event_type = 'ad_click') AS clicks,
    sum(cost) AS spend, sum(revenue) AS sales
FROM events WHERE campaign_id != 0
GROUP BY campaign_id, utm_campaign ORDER BY spend DESC, campaign_id LIMIT 50;

-- name: ad_advertiser_daily
SELECT event_date, utm_medium, sum(cost) AS spend, uniqExact(creative_id) AS creatives, uniq(visitor_id) AS reach
FROM events WHERE advertiser_id BETWEEN 1 AND 3
GROUP BY event_date, utm_medium ORDER BY event_date, utm_medium;

-- name: ad_attribution
SELECT country, count() AS purchases, sum(revenue) AS sales
FROM events
WHERE event_type = 'purchase' AND visitor_id IN (SELECT visitor_id FROM events WHERE event_type = 'ad_click')
GROUP BY country ORDER BY country;

-- Point lookups

-- The visitor of event 0, by the sorting key.
-- name: lookup_visitor
SELECT event_time, event_type, url, referrer
FROM events WHERE site_id = 392 AND event_date = '2026-02-10' AND visitor_id = 6840290899457280969
ORDER BY event_time, event_id;

-- One whole row, by a column that has no index.
-- name: lookup_event
SELECT * FROM events WHERE event_id = 12345;

-- Top N

-- name: top_pages
SELECT path, count() AS views FROM events WHERE event_type = 'page_view'
GROUP BY path ORDER BY views DESC, path LIMIT 20;

-- name: top_urls
SELECT url, count() AS hits FROM events GROUP BY url ORDER BY hits DESC, url LIMIT 20;

-- name: top_phrases
SELECT search_phrase, uniqExact(visitor_id) AS visitors FROM events WHERE search_phrase != ''
GROUP BY search_phrase ORDER BY visitors DESC, search_phrase LIMIT 20;

-- name: top_tags
SELECT tag, properties['plan'] AS plan, count() AS hits FROM events ARRAY JOIN tags AS tag WHERE user_id IS NOT NULL
GROUP BY tag, plan ORDER BY hits DESC, tag, plan LIMIT 20;

-- String search

-- name: search_substring
SELECT count(), uniqExact(site_id) FROM events WHERE url LIKE '%telescope%';

-- name: search_pattern
SELECT referrer_domain, count() AS hits, min(title) AS example
FROM events WHERE title ILIKE '%wireless%' AND match(referrer, '/r/[0-9]{4,}$')
GROUP BY referrer_domain ORDER BY referrer_domain;

-- ORDER BY with LIMIT

-- name: order_latest
SELECT * FROM events ORDER BY event_time DESC, event_id LIMIT 10;

-- name: order_slowest
SELECT event_id, url, browser, load_ms FROM events WHERE http_status = 200 ORDER BY load_ms DESC, event_id LIMIT 100;

-- name: order_by_key
SELECT site_id, event_date, visitor_id, event_time, path FROM events WHERE site_id >= 10
ORDER BY site_id, event_date, visitor_id, event_time, event_id LIMIT 100;
