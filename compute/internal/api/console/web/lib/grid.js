import { button, h } from './dom.js';
import { count } from './format.js';

/**
 * A column's title, what it shows of a row, and its cells' class: number, value (data, with its line ends) or text (which wraps).
 * @template R
 * @typedef {[title: import('./dom.js').Child, cell: (row: R) => import('./dom.js').Child, kind?: string]} GridColumn
 */

const page = 200;

/** A table that draws its rows a page at a time. @template R @param {R[]} rows @param {GridColumn<R>[]} columns */
export function grid(rows, columns) {
  const body = h('tbody');
  const more = button('', extend, 'small');
  function extend() {
    body.append(...rows.slice(body.rows.length, body.rows.length + page).map((row) =>
      h('tr', {}, columns.map(([title, cell, kind]) => h('td', { class: kind, 'data-title': typeof title === 'string' && title }, cell(row))))));
    more.textContent = `Show more of the other ${count(rows.length - body.rows.length)}`;
    more.hidden = body.rows.length === rows.length;
  }
  extend();
  const titles = columns.map(([title, , kind]) => h('th', { class: kind === 'number' && kind }, title));
  return h('div', { class: 'scroll', tabindex: 0 }, h('table', {}, h('thead', {}, h('tr', {}, titles)), body), more);
}
