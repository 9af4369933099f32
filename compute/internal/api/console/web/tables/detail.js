// One table.
import { confirmed } from '../lib/confirm.js';
import { address, button, figures, h, heading, link, section } from '../lib/dom.js';
import { bytes, count } from '../lib/format.js';
import { grid } from '../lib/grid.js';
import { NULL, command, query } from '../lib/sql.js';
import { name, quote } from '../lib/sqltext.js';
import { attempt, empty, live } from '../lib/states.js';
import { editorLink } from '../sql/draft.js';
import { history } from './history.js';
import { lineage } from './lineage.js';

/** @typedef {{database: string, name: string}} Table */

const maxParts = 200;

/** @param {AbortSignal} signal @param {URLSearchParams} params */
export function tablePage(signal, params) {
  const table = { database: params.get('database') ?? '', name: params.get('name') ?? '' };
  const sql = `SELECT engine, has_own_data, total_rows, total_bytes, parts, buckets, ifNull(formatQueryOrNull(create_table_query), '') AS definition
    FROM system.tables WHERE database = ${quote(table.database)} AND name = ${quote(table.name)}`;
  const outlet = h('div');
  const view = live(signal, () => query(sql, signal), ([t]) => {
    const title = `${table.database}.${table.name}`;
    if (!t) return [heading('h1', title), empty('There is no such table, or you have no grant on it. ', link('See the tables', 'tables'), '.')];
    const stored = t.has_own_data === '1' && t.parts !== NULL;
    return [
      heading('h1', title,
        t.engine !== 'Kafka' && editorLink('Query', `SELECT * FROM ${name(table.database, table.name)} LIMIT 100`, 'button'),
        button('Drop', () => drop(table, t.engine, stored, outlet))),
      outlet,
      stored && figures([['Rows', count(t.total_rows)], ['Size', bytes(t.total_bytes)], ['Parts', count(t.parts)], ['Buckets', count(t.buckets)]]),
      section('Lineage', lineage(signal, table)),
      ...(stored ? [section('Partitions', partitions(signal, table)), section('Parts', parts(signal, table)), section('History', history(signal, table, restored))] : []),
      section('Definition', h('pre', { class: 'code whole' }, t.definition)),
    ];
  });
  /** @param {import('../lib/dom.js').Child} news */
  function restored(news) {
    attempt(outlet, 'Loading…', async () => { await view.refresh(); scrollTo(0, 0); return news; });
  }
  return view.element;
}

/** @param {Table} table @param {string} engine @param {boolean} stored @param {HTMLElement} outlet */
async function drop(table, engine, stored, outlet) {
  const sql = `DROP ${engine === 'Dictionary' ? 'DICTIONARY' : 'TABLE'} ${name(table.database, table.name)}`;
  const consequence = `Whatever reads or feeds it stops working.${stored ? ' It can be brought back until the retention has passed.' : ''}`;
  if (!await confirmed(`Drop ${table.name}?`, consequence, 'Drop', sql)) return;
  attempt(outlet, 'Dropping…', async () => { await command(sql); location.hash = address('tables'); });
}

/** @param {Table} table */
const partsOf = (table) => `FROM system.parts WHERE active AND database = ${quote(table.database)} AND table = ${quote(table.name)}`;

const noRows = () => empty('The table is empty. ', link('Ingest some data', 'ingest'), '.');

/** @param {AbortSignal} signal @param {Table} table */
function partitions(signal, table) {
  const sql = `SELECT partition, count() AS parts, sum(rows) AS total, sum(bytes_on_disk) AS size, sum(data_uncompressed_bytes) AS raw,
    max(modification_time) AS written ${partsOf(table)} GROUP BY partition ORDER BY partition DESC`;
  return live(signal, () => query(sql, signal), (rows) => (!rows.length ? noRows() : grid(rows, [
    ['Partition', (p) => (p.partition === 'tuple()' ? 'all rows' : p.partition), 'value'], ['Rows', (p) => count(p.total), 'number'], ['Size', (p) => bytes(p.size), 'number'],
    ['Uncompressed', (p) => bytes(p.raw), 'number'], ['Parts', (p) => count(p.parts), 'number'], ['Last written', (p) => p.written],
  ]))).element;
}

/** @param {AbortSignal} signal @param {Table} table */
function parts(signal, table) {
  const sql = `SELECT name, bucket, node, rows, bytes_on_disk, level, modification_time ${partsOf(table)} ORDER BY modification_time DESC, name LIMIT ${maxParts}`;
  return live(signal, () => query(sql, signal), (rows) => (!rows.length ? noRows() : [
    grid(rows, [
      ['Part', (p) => p.name], ['Rows', (p) => count(p.rows), 'number'], ['Size', (p) => bytes(p.bytes_on_disk), 'number'], ['Level', (p) => p.level, 'number'],
      ['Bucket', (p) => p.bucket, 'number'], ['Node', (p) => p.node], ['Written', (p) => p.modification_time],
    ]),
    rows.length === maxParts && h('p', { class: 'hint' }, `These are the newest ${maxParts}. `, editorLink('Query them all', `SELECT * ${partsOf(table)}`), '.'),
  ])).element;
}
