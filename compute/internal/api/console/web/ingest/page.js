// The pipelines that exist.
import { confirmed } from '../lib/confirm.js';
import { badge, button, h, heading, link, section } from '../lib/dom.js';
import { count, plural } from '../lib/format.js';
import { grid } from '../lib/grid.js';
import { command, NULL, query } from '../lib/sql.js';
import { name } from '../lib/sqltext.js';
import { attempt, empty, live } from '../lib/states.js';
import { deadLetters } from './letters.js';

/** @typedef {import('../lib/sql.js').Row} Row */

/** @type {Record<string, 'good' | 'bad' | 'busy'>} */
const tones = { consuming: 'good', failing: 'bad', paused: 'bad', starting: 'busy' };

/** @type {Record<string, string>} */
const advice = {
  stopped: 'Nothing is read until you start it. It then goes on where it stopped.',
  starting: 'It is connecting to the brokers.',
  no_views: 'It reads nothing until a materialized view selects from it.',
};

/** @param {AbortSignal} signal */
export function ingestPage(signal) {
  const outlet = h('div');
  /** @param {Row} table @param {'STOP' | 'START'} verb */
  async function control(table, verb) {
    const sql = `SYSTEM ${verb} CONSUME ${name(table.database, table.table)}`;
    if (verb === 'STOP' && !await confirmed(`Stop ${table.table}?`, 'Messages wait in Kafka, for as long as their topic keeps them.', 'Stop', sql)) return;
    attempt(outlet, 'Working…', async () => { await command(sql); await pipelines.refresh(); });
  }
  const pipelines = live(signal, () => query('SELECT * FROM system.kafka_tables ORDER BY database, table, topic, partition', signal), (rows) => {
    if (!rows.length) return h('section', {}, empty('No topic is being ingested. ', link('Choose one', 'topic'), ', or drop a file anywhere on this page.'));
    /** @param {Row} row */
    const key = (row) => name(row.database, row.table);
    return [...new Set(rows.map(key))].map((table) => pipeline(rows.filter((row) => key(row) === table), control));
  }, 2000);
  return h('div', {},
    heading('h1', 'Ingest', link('Load a file', 'upload', undefined, 'button'), link('Ingest a topic', 'topic', undefined, 'button primary')),
    outlet, pipelines.element, section('Errors', errors(signal)), section('Dead letters', deadLetters(signal)));
}

/** @param {Row[]} partitions @param {(table: Row, verb: 'STOP' | 'START') => void} control */
function pipeline(partitions, control) {
  const [first] = partitions;
  const { state } = partitions.find((p) => p.error) ?? first;
  const lag = partitions.reduce((sum, p) => sum + (Number(p.lag) || 0), 0);
  const unknown = partitions.filter((p) => p.lag === NULL).length;
  const behind = unknown === partitions.length ? 'Lag unknown' : `${unknown ? 'At least ' : ''}${plural(lag, 'message')} behind`;
  const listed = partitions.some((p) => p.topic || p.error) && grid(partitions, [
    ['Topic', (p) => p.topic], ['Partition', (p) => count(p.partition), 'number'], ['Lag', (p) => count(p.lag), 'number'],
    ['Next offset', (p) => count(p.next_offset), 'number'], ['Node', (p) => p.node], ['Error', (p) => p.error !== '' && h('p', { class: 'error' }, p.error), 'text'],
  ]);
  return section(`${first.database}.${first.table}`, [advice[state] ? empty(advice[state]) : false, listed],
    badge(state.replace('_', ' '), tones[state] ?? 'plain'), state !== 'no_views' && h('span', { class: 'hint' }, behind),
    link('Lineage', 'table', { database: first.database, name: first.table }, 'button small'),
    state === 'stopped' ? button('Start', () => control(first, 'START'), 'small') : button('Stop', () => control(first, 'STOP'), 'small'));
}

/** @param {AbortSignal} signal */
function errors(signal) {
  const sql = `SELECT database, table, exception, count() AS times, max(event_time) AS latest FROM system.kafka_log
    WHERE event_type = 'EXCEPTION' GROUP BY ALL ORDER BY latest DESC LIMIT 20`;
  return live(signal, () => query(sql, signal), (rows) => (!rows.length ? empty('No consumer has reported an error.') : grid(rows, [
    ['Error', (r) => h('p', { class: 'error' }, r.exception), 'text'], ['Table', (r) => `${r.database}.${r.table}`], ['Times', (r) => count(r.times), 'number'], ['Latest', (r) => r.latest],
  ])), 10000).element;
}
