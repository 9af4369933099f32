// The cluster's work over time, from system.node_history.
import { chart } from '../lib/chart.js';
import { h, section, select } from '../lib/dom.js';
import { dateTime, percent } from '../lib/format.js';
import { query } from '../lib/sql.js';
import { empty, live } from '../lib/states.js';

/** What each rate sums. */
const rates = {
  selects: 'selects', inserts: 'inserts', failed: 'failed_selects + failed_inserts + failed_other_statements',
  rows: 'inserted_rows', messages: 'kafka_messages', reads: 's3_reads', writes: 's3_writes + s3_deletes', errors: 's3_errors',
};

/** @type {[title: string, series: Record<string, string>, format?: (value: number) => string][]} */
const charts = [
  ['Statements a second', { selects: 'selects', inserts: 'inserts', failed: 'failed' }],
  ['Ingest a second', { rows: 'inserted rows', messages: 'Kafka messages' }],
  ['Cache hit rate', { columns: 'column data', indexes: 'indexes' }, percent],
  ['S3 requests a second', { reads: 'reads', writes: 'writes', errors: 'errors' }],
];

/** Nodes sample at different moments, so each one's rate is found first. @param {number} window In seconds. */
function historyQuery(window) {
  const step = Math.max(10, window / 60);
  return `SELECT moment, ${Object.keys(rates).map((name) => `sum(rate_${name}) AS ${name}`).join(', ')},
      sum(hit) / sum(hit + miss) AS columns, sum(index_hit) / sum(index_hit + index_miss) AS indexes
    FROM (SELECT intDiv(toUInt32(event_time), ${step}) * ${step} AS moment,
        ${Object.entries(rates).map(([name, sum]) => `sum(${sum}) / greatest(sum(seconds), 10) AS rate_${name}`).join(', ')},
        sum(cache_hit_bytes) AS hit, sum(cache_miss_bytes) AS miss, sum(index_hits) AS index_hit, sum(index_misses) AS index_miss
      FROM system.node_history WHERE event_time > now() - ${window} AND moment + ${step} <= toUInt32(now()) GROUP BY moment, node)
    GROUP BY moment ORDER BY moment`;
}

/** @param {AbortSignal} signal */
export function trends(signal) {
  const window = select([['600', 'Last 10 minutes'], ['3600', 'Last hour'], ['21600', 'Last 6 hours']], '600', 'Period');
  const view = live(signal, () => query(historyQuery(Number(window.value)), signal), (rows) => {
    if (!rows.length) return empty('There are no figures for this period yet. Nodes add some every 10 seconds.');
    const positions = rows.map((row) => Number(row.moment) * 1000);
    const labels = positions.map((at) => `${dateTime(at).slice(11)} UTC`);
    /** @param {number} at */
    const tick = (at) => dateTime(at).slice(11, 16);
    return h('div', { class: 'trends' }, charts.map(([title, names, format]) => {
      const series = Object.entries(names).map(([column, name]) => ({ name, values: rows.map((row) => Number(row[column])) }));
      return h('div', {}, h('h3', {}, title), chart({ kind: 'line', positions, labels, tick, series, format, height: 130 }));
    }));
  }, 10000);
  window.addEventListener('change', view.refresh);
  return section('Activity', view.element, window);
}
