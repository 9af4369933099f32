// A table's past, and the way back to it.
import { confirmed } from '../lib/confirm.js';
import { button, field, h, input, link } from '../lib/dom.js';
import { dateTime, plural } from '../lib/format.js';
import { grid } from '../lib/grid.js';
import { command, query } from '../lib/sql.js';
import { name, quote } from '../lib/sqltext.js';
import { attempt, empty, form, live, success } from '../lib/states.js';
import { editorLink } from '../sql/draft.js';

/** @typedef {import('./detail.js').Table} Table */

/** Snapshots, and the moments just before the statements that may have changed the table. @param {Table} table */
function momentsQuery(table) {
  const word = `(^|\\W)${table.name.replace(/[\\.+*?()|[\]{}^$]/g, '\\$&')}(\\W|$)`;
  return `SELECT * FROM (
      SELECT toDateTime64(create_time, 6, 'UTC') AS at, name AS moment, 'Snapshot' AS relation, name AS event FROM system.snapshots
      UNION ALL
      SELECT toDateTime64(query_start_time_microseconds, 6, 'UTC') AS at, toString(toDateTime64(at, 3, 'UTC') - INTERVAL 1 MILLISECOND), 'Before', leftUTF8(query, 300)
      FROM system.query_log WHERE type = 'QueryFinish' AND query_kind IN ('Insert', 'Alter', 'Delete', 'Update', 'Truncate', 'Optimize', 'Exchange', 'Replace')
        AND match(leftUTF8(query, 300), ${quote(word)})
    ) ORDER BY at DESC LIMIT 50`;
}

/** @param {AbortSignal} signal @param {Table} table @param {(news: HTMLElement) => void} restored */
export function history(signal, table, restored) {
  const moment = input({ required: true, placeholder: '2026-01-31 12:00:00', size: 26 });
  const looker = form('Look', field('Time (UTC), version or snapshot', moment), () => look(table, moment.value.trim(), restored));
  /** @param {string} value */
  function choose(value) {
    moment.value = value;
    moment.form?.requestSubmit();
  }
  const moments = live(signal, () => query(momentsQuery(table), signal), (rows) => (!rows.length
    ? empty('There is no snapshot, and the query log has no change of this table. Any time within the retention still works below.')
    : grid(rows, [
      ['Moment', (r) => [`${r.relation} `, h('code', {}, r.event)], 'text'],
      ['Time (UTC)', (r) => r.at.slice(0, 19)], ['', (r) => button('Choose', () => choose(r.moment), 'small')],
    ])));
  return [moments.element, looker];
}

/** @param {Table} table @param {string} moment @param {(news: HTMLElement) => void} restored */
async function look(table, moment, restored) {
  const own = name(table.database, table.name);
  const asOf = `SETTINGS as_of = ${quote(moment)}`;
  const [{ total }] = await query(`SELECT count() AS total FROM ${own} ${asOf}`);
  const outlet = h('div');

  /** @param {string} suffix */
  function spare(suffix) {
    const other = { database: table.database, name: `${table.name}_${suffix}_${dateTime(Date.now()).replace(/\D/g, '')}` };
    const quoted = name(other.database, other.name);
    return { quoted, link: link(other.name, 'table', other), clone: `CREATE TABLE ${quoted} CLONE AS ${own} ${asOf}` };
  }

  function copy() {
    const other = spare('restored');
    return attempt(outlet, 'Copying…', async () => { await command(other.clone); return success('The copy is ', other.link, '.'); });
  }

  async function restore() {
    const other = spare('replaced');
    const exchange = `EXCHANGE TABLES ${own} AND ${other.quoted}`;
    const consequence = 'Readers will see the rows and columns of that moment. The table as it is now is kept under another name.';
    if (!await confirmed(`Restore ${table.name} to ${moment}?`, consequence, 'Restore', `${other.clone};\n${exchange}`)) return;
    await attempt(outlet, 'Restoring…', async () => {
      await command(other.clone);
      await command(exchange).catch((error) => {
        throw new Error(`${error.message}\nThe copy ${other.quoted} was made. Compare the two tables, then exchange them or drop it.`);
      });
      restored(success(`Restored to ${moment}. What it replaced is in `, other.link, '.'));
    });
  }

  return [
    h('p', {}, `As of ${moment} the table had ${plural(total, 'row')}.`),
    h('div', { class: 'tools' }, editorLink('See the rows', `SELECT * FROM ${own} LIMIT 100 ${asOf}`, 'button'), button('Restore as a copy', copy), button('Restore in place', restore)),
    outlet,
  ];
}
