import { button, fill, h, input, link, section } from '../lib/dom.js';
import { query } from '../lib/sql.js';
import { name, quote } from '../lib/sqltext.js';
import { empty, live } from '../lib/states.js';

/** @typedef {(text: string) => void} Insert */

const maxShown = 300;

/** Lists the tables, and the columns of those that are opened. @param {AbortSignal} signal @param {Insert} insert */
export function schemaBrowser(signal, insert) {
  const filter = input({ type: 'search', placeholder: 'Filter tables', 'aria-label': 'Filter tables' });
  const tree = h('div', { class: 'tree' });
  /** @type {import('../lib/sql.js').Row[]} */
  let tables = [];

  function draw() {
    const found = tables.filter((t) => `${t.database}.${t.name}`.toLowerCase().includes(filter.value.toLowerCase()));
    const shown = found.slice(0, maxShown);
    fill(tree,
      filter.value ? !found.length && empty('No table matches.') : tables.every((t) => t.database === 'system') && empty('No tables yet. ', link('Ingest some data', 'ingest'), '.'),
      [...new Set(shown.map((t) => t.database))].map((database) => h('details', { open: database !== 'system' || filter.value !== '' },
        h('summary', {}, database), shown.filter((t) => t.database === database).map((t) => branch(signal, database, t.name, insert)))),
      found.length > maxShown && empty('Filter to see the other tables.'));
    return tree;
  }
  filter.addEventListener('input', draw);
  const sql = "SELECT database, name FROM system.tables WHERE lower(database) NOT IN ('information_schema', '') ORDER BY database = 'system', database, name";
  const view = live(signal, () => query(sql, signal), (rows) => { tables = rows; return draw(); });
  return { element: section('Schema', [filter, view.element]), refresh: view.refresh };
}

/** @param {AbortSignal} signal @param {string} database @param {string} table @param {Insert} insert */
function branch(signal, database, table, insert) {
  const columns = h('div');
  const element = h('details', {}, h('summary', {}, button(table, () => insert(name(database, table)), 'name')), columns);
  const sql = `SELECT name, type FROM system.columns WHERE database = ${quote(database)} AND table = ${quote(table)} ORDER BY position`;
  element.addEventListener('toggle', () => fill(columns, element.open && live(signal, () => query(sql, signal), (rows) => rows.map((column) =>
    h('div', { class: 'column' }, button(column.name, () => insert(name(column.name)), 'name'), h('small', { title: column.type }, column.type)))).element));
  return element;
}
