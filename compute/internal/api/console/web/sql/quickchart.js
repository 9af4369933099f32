// A chart of a result: one column across, and numbers up.
import { chart } from '../lib/chart.js';
import { field, fill, h, select } from '../lib/dom.js';
import { empty } from '../lib/states.js';

/** @typedef {import('../lib/sql.js').Column} Column */

const maxSeries = 6;
const maxBars = 200;

/** @param {Column} column */
const baseType = (column) => column.type.replace(/^(LowCardinality\(|Nullable\(|SimpleAggregateFunction\(\w+, )+/, '');

/** @param {Column} column */
export const isNumeric = (column) => /^(U?Int\d|B?Float|Decimal)/.test(baseType(column));

/** @param {Column} column */
const isTime = (column) => baseType(column).startsWith('Date');

/** @param {Column} column @param {string} value */
const position = (column, value) => (isTime(column) ? Date.parse(value.length > 10 ? `${value.replace(' ', 'T').replace(/Z$/, '')}Z` : value) : Number(value));

/** @param {import('../lib/sql.js').Result} result */
export function quickChart({ columns, rows }) {
  if (!columns.some(isNumeric)) return empty('A chart needs a column of numbers. Add one, such as count().');
  /** @type {[string, string][]} */
  const choices = columns.map((column, i) => [String(i), column.name]);
  const first = columns.length > 1 ? Math.max(0, columns.findIndex((column) => !isNumeric(column))) : -1;
  const across = select([['-1', 'Row number'], ...choices], String(first));
  const up = select([['all', 'All numbers'], ...choices.filter((_, i) => isNumeric(columns[i]))]);
  const kind = select([['bar', 'Bars'], ['line', 'Lines']], first < 0 || isTime(columns[first]) || isNumeric(columns[first]) ? 'line' : 'bar');
  const outlet = h('div');

  function draw() {
    const x = Number(across.value);
    const line = kind.value === 'line';
    const continuous = line && x >= 0 && (isTime(columns[x]) || isNumeric(columns[x]));
    /** @param {string[]} row */
    const at = (row) => position(columns[x], row[x]);
    const shown = continuous ? rows.filter((row) => Number.isFinite(at(row))).sort((a, b) => at(a) - at(b)) : rows.slice(0, line ? undefined : maxBars);
    const series = columns
      .flatMap((column, i) => ((up.value === 'all' ? isNumeric(column) && i !== x : up.value === String(i)) ? [{ name: column.name, values: shown.map((row) => Number(row[i])) }] : []));
    if (!series.length || !shown.length) return fill(outlet, empty('That leaves nothing to draw. Choose another column to go across.'));
    fill(outlet,
      chart({
        kind: line ? 'line' : 'bar', series: series.slice(0, maxSeries), height: 300,
        labels: shown.map((row, i) => row[x] ?? String(i + 1)), positions: continuous ? shown.map(at) : undefined,
      }),
      shown.length < rows.length && h('p', { class: 'hint' }, `The chart has ${shown.length} of the rows.`),
      series.length > maxSeries && h('p', { class: 'hint' }, `The chart has the first ${maxSeries} columns of numbers.`));
  }
  const controls = h('div', { class: 'fields' }, field('Across', across), field('Up', up), field('As', kind));
  controls.addEventListener('change', draw);
  draw();
  return [controls, outlet];
}
