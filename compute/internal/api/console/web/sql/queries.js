// Running, slow and failed statements on all nodes.
import { confirmed } from '../lib/confirm.js';
import { badge, button, h, section, select } from '../lib/dom.js';
import { bytes, count, seconds } from '../lib/format.js';
import { grid } from '../lib/grid.js';
import { command, ownPrefix, query } from '../lib/sql.js';
import { quote } from '../lib/sqltext.js';
import { attempt, empty, live } from '../lib/states.js';
import { editorLink } from './draft.js';

/** @typedef {import('../lib/sql.js').Row} Row */

const others = `NOT startsWith(query_id, ${quote(ownPrefix)})`;

/** @type {Record<string, {label: string, choice: string, none: string}>} */
const lists = {
  slow: { label: 'Slow', choice: 'is_slow ORDER BY query_duration_ms DESC', none: 'No statement has been slow. Choose Latest to see the others.' },
  failed: { label: 'Failed', choice: 'exception_code != 0 ORDER BY event_time_microseconds DESC', none: 'No statement has failed.' },
  latest: { label: 'Latest', choice: '1 ORDER BY event_time_microseconds DESC', none: 'No statement has ended yet. Run one on the SQL page.' },
};

/** @param {Row} row */
const statement = (row) => editorLink(row.query, row.query, 'statement');

/** @param {AbortSignal} signal */
export function queriesPage(signal) {
  return h('div', {}, running(signal), ended(signal));
}

/** @param {AbortSignal} signal */
function running(signal) {
  const outlet = h('div');
  /** @param {Row} row */
  async function kill(row) {
    if (!await confirmed(`Kill this statement of ${row.user}?`, 'Unless it finishes first, its client gets an error.', 'Kill', row.query)) return;
    attempt(outlet, 'Killing…', async () => {
      const { rows } = await command(`KILL QUERY WHERE query_id = ${quote(row.query_id)} SYNC`);
      await view.refresh();
      return !rows.length && empty('It had already ended.');
    });
  }
  const sql = `SELECT query_id, query, user, node, elapsed, read_rows, memory_usage FROM system.processes WHERE ${others} ORDER BY elapsed DESC LIMIT 200`;
  const view = live(signal, () => query(sql, signal), (rows) => (!rows.length ? empty('Nothing is running. Statements appear here as they start.') : grid(rows, [
    ['Statement', statement, 'text'], ['User', (r) => r.user], ['Node', (r) => r.node], ['Time', (r) => seconds(r.elapsed), 'number'],
    ['Rows read', (r) => count(r.read_rows), 'number'], ['Memory', (r) => bytes(r.memory_usage), 'number'], ['', (r) => button('Kill', () => kill(r), 'small')],
  ])), 2000);
  return section('Running', [view.element, outlet]);
}

/** @param {AbortSignal} signal */
function ended(signal) {
  const list = select(Object.entries(lists).map(([key, { label }]) => [key, label]), 'slow', 'Which statements');
  async function load() {
    const { choice, none } = lists[list.value];
    const rows = await query(`SELECT event_time, query, user, query_duration_ms, read_rows, memory_usage, nodes, is_full_scan, exception
      FROM system.query_log WHERE type != 'QueryStart' AND ${others} AND ${choice} LIMIT 50`, signal);
    return { rows, none };
  }
  const view = live(signal, load, ({ rows, none }) => (!rows.length ? empty(none) : grid(rows, [
    ['Statement', (r) => [statement(r), r.exception && h('p', { class: 'error' }, r.exception)], 'text'],
    ['Time', (r) => seconds(Number(r.query_duration_ms) / 1000), 'number'],
    ['Rows read', (r) => [r.is_full_scan === '1' && badge('full scan', 'busy'), ' ', count(r.read_rows)], 'number'],
    ['Memory', (r) => bytes(r.memory_usage), 'number'], ['Nodes', (r) => r.nodes, 'number'], ['User', (r) => r.user], ['Ended', (r) => r.event_time],
  ])), 10000);
  list.addEventListener('change', view.refresh);
  return section('Ended', view.element, list);
}
