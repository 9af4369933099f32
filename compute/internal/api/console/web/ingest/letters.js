// The messages that did not fit their table.
import { confirmed } from '../lib/confirm.js';
import { button, h, heading } from '../lib/dom.js';
import { plural } from '../lib/format.js';
import { grid } from '../lib/grid.js';
import { command, query } from '../lib/sql.js';
import { name, quote } from '../lib/sqltext.js';
import { attempt, empty, live, success } from '../lib/states.js';

/** @typedef {import('../lib/sql.js').Row} Row */

const shown = 10;

/** @param {AbortSignal} signal */
export function deadLetters(signal) {
  const outlet = h('div');
  /** @param {string} sql @param {string} news */
  const run = (sql, news) => attempt(outlet, 'Working…', async () => { await command(sql); await view.refresh(); return success(news); });

  /** @param {Row} t */
  const replay = (t) => run(`SYSTEM REPLAY DEAD LETTERS ${name(t.database, t.table)}`, 'Replayed. Letters that still do not fit have stayed.');

  /** @param {Row} t */
  async function discard(t) {
    const sql = `DELETE FROM system.dead_letter_queue WHERE database = ${quote(t.database)} AND table = ${quote(t.table)}`;
    if (await confirmed(`Discard the dead letters of ${t.table}?`, 'They can no longer be replayed.', 'Discard', sql)) run(sql, 'Discarded.');
  }

  async function load() {
    const [tables, letters] = await Promise.all([
      query('SELECT database, table, count() AS total FROM system.dead_letter_queue GROUP BY ALL ORDER BY ALL', signal),
      query(`SELECT database, table, event_time, kafka_partition, kafka_offset, left(raw_message, 500) AS message, left(error, 300) AS problem
        FROM system.dead_letter_queue ORDER BY event_time DESC, kafka_partition, kafka_offset DESC LIMIT ${shown} BY database, table`, signal),
    ]);
    return { tables, letters };
  }
  const view = live(signal, load, ({ tables, letters }) => (!tables.length ? empty('None. Messages that do not fit their columns are kept here.') : tables.flatMap((t) => [
    heading('h3', `${t.database}.${t.table}: ${plural(t.total, 'letter')}${Number(t.total) > shown ? `, the latest ${shown} shown` : ''}`,
      button('Replay', () => replay(t), 'small'), button('Discard', () => discard(t), 'small')),
    grid(letters.filter((l) => l.database === t.database && l.table === t.table), [
      ['Message', (l) => [h('code', {}, l.message), h('p', { class: 'error' }, l.problem)], 'text'],
      ['Partition', (l) => l.kafka_partition, 'number'], ['Offset', (l) => l.kafka_offset, 'number'], ['Time', (l) => l.event_time],
    ]),
  ])), 5000);
  return [view.element, outlet];
}
