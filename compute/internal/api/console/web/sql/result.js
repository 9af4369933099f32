import { button, fill, h } from '../lib/dom.js';
import { bytes, plural, seconds } from '../lib/format.js';
import { grid } from '../lib/grid.js';
import { NULL } from '../lib/sql.js';
import { empty, success } from '../lib/states.js';
import { isNumeric, quickChart } from './quickchart.js';

const maxCell = 2000;
const maxText = 1 << 20;
let charting = false;

/** @param {import('../lib/sql.js').Result} result @param {number} elapsed */
export function resultView(result, elapsed) {
  const { columns, rows, text, summary } = result;
  const cut = result.cut || text.length > maxText;
  const facts = [
    columns.length && plural(rows.length, 'row'), seconds(elapsed),
    summary.readRows && `read ${plural(summary.readRows, 'row')}, ${bytes(summary.readBytes)}`,
    summary.writtenRows && `wrote ${plural(summary.writtenRows, 'row')}`,
  ].filter(Boolean).join(' · ');
  const warning = cut && h('p', { class: 'notice' }, 'This is only the start of the result. Narrow the query, or get all of it with ', h('code', {}, 'tidehouse sql'), '.');
  if (text) return [h('p', { class: 'hint' }, facts), warning, h('pre', { class: 'code' }, text.slice(0, maxText))];
  if (!columns.length) return success(`Done · ${facts}`);
  if (!rows.length) return [h('p', { class: 'hint' }, facts), table(result), empty('The query returned no rows.')];

  const content = h('div');
  const tabs = [button('Table', () => show(false), 'small'), button('Chart', () => show(true), 'small')];
  /** @param {boolean} asChart */
  function show(asChart) {
    charting = asChart;
    tabs.forEach((tab, i) => { tab.ariaPressed = String(i === Number(asChart)); });
    fill(content, asChart ? quickChart(result) : table(result));
  }
  show(charting && rows.length > 1 && columns.some(isNumeric));
  return [h('div', { class: 'heading' }, h('div', { class: 'tools' }, tabs), h('span', { class: 'hint' }, facts)), warning, content];
}

/** @param {import('../lib/sql.js').Result} result */
function table({ columns, rows }) {
  return h('div', { class: 'result' }, grid(rows, columns.map((column, i) => [
    [column.name, h('small', {}, column.type)],
    (row) => (row[i] === NULL ? h('i', { class: 'hint' }, 'NULL') : row[i].length > maxCell ? `${row[i].slice(0, maxCell)}…` : row[i]),
    isNumeric(column) ? 'number' : 'value',
  ])));
}
