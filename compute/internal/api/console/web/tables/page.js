import { field, h, heading, input, link, section } from '../lib/dom.js';
import { bytes, count } from '../lib/format.js';
import { grid } from '../lib/grid.js';
import { command, query } from '../lib/sql.js';
import { name } from '../lib/sqltext.js';
import { empty, form, live, success } from '../lib/states.js';

/** @param {AbortSignal} signal */
export function tablesPage(signal) {
  const sql = `SELECT database, name, engine, total_rows, total_bytes, parts FROM system.tables
    WHERE lower(database) NOT IN ('system', 'information_schema', '') ORDER BY database, name`;
  const list = live(signal, () => query(sql, signal), (rows) => (!rows.length
    ? empty('There are no tables that you may see. ', link('Ingest a topic or a file', 'ingest'), ', or ', link('create one in SQL', 'sql'), '.')
    : grid(rows, [
      ['Table', (t) => link(`${t.database}.${t.name}`, 'table', { database: t.database, name: t.name }), 'text'], ['Rows', (t) => count(t.total_rows), 'number'],
      ['Size', (t) => bytes(t.total_bytes), 'number'], ['Parts', (t) => count(t.parts), 'number'], ['Engine', (t) => t.engine],
    ])));
  const database = input({ value: 'default', required: true });
  const table = input({ required: true });
  const undrop = form('Undrop', [field('Database', database), field('Table', table)], async () => {
    await command(`UNDROP TABLE ${name(database.value, table.value)}`);
    await list.refresh();
    return success(`${table.value} is back.`);
  });
  return h('div', {},
    heading('h1', 'Tables', link('Lineage', 'lineage', undefined, 'button')),
    h('section', {}, list.element),
    section('Bring back a dropped table', [h('p', { class: 'hint' }, 'This works for as long as the cluster’s retention.'), undrop]));
}
