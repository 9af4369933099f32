// Edits the columns of a pipeline.
import { button, fill, h, input, select } from '../lib/dom.js';
import { grid } from '../lib/grid.js';

/** @typedef {{name: string, field: string, read: string, stored: string, expression: string}} Column field is its name in the messages. */
/** @typedef {{format: string, delimiter: string, dateOrder: string, decimal: string, columns: Column[], time: string, dimensions: string[], measures: string[]}} Draft */
/** @typedef {{column: Column, role: string, rank: number}} Entry rank orders the dimensions, of which the first leads the sorting key. */

/** @param {Draft} inferred @param {() => void} changed */
export function columnEditor(inferred, changed) {
  /** @type {Entry[]} */
  let entries = inferred.columns.map((column) => {
    const rank = inferred.dimensions.indexOf(column.name);
    const role = column.name === inferred.time ? 'time' : rank >= 0 ? 'dimension' : inferred.measures.includes(column.name) ? 'measure' : '';
    return { column: { ...column }, role, rank: rank < 0 ? inferred.dimensions.length : rank };
  });
  const list = h('div', { class: 'columns' });

  /** @param {Entry[]} next */
  function replace(next) {
    entries = next;
    draw();
    changed();
  }

  /** @param {string} title @param {keyof Column} key @param {string} placeholder @returns {import('../lib/grid.js').GridColumn<Entry>} */
  const text = (title, key, placeholder) => [title, ({ column }) => {
    const box = input({ value: column[key], placeholder, 'aria-label': `${title} of ${column.name || 'the new column'}` });
    box.dataset.key = key;
    box.addEventListener('input', () => {
      const copied = column.read && column.stored && !column.expression;
      column[key] = box.value;
      if (copied && (key === 'read' || key === 'stored')) follow(column, key === 'read' ? 'stored' : 'read', box);
      changed();
    });
    return box;
  }];

  /**
   * A column that is copied has one type, so an edit of either box shows in the other. Emptying one gives the other its inferred type back.
   * @param {Column} column @param {'read' | 'stored'} key @param {HTMLInputElement} edited
   */
  function follow(column, key, edited) {
    const original = inferred.columns.find((c) => c.field && c.field === column.field);
    const fillsGaps = original?.name === inferred.time && original.read !== original.stored;
    const plain = edited.value.replace(/^Nullable\((.*)\)$/, '$1');
    if (!edited.value) column[key] = original?.[key] ?? column[key];
    else if (fillsGaps) column[key] = key === 'read' ? `Nullable(${plain})` : plain;
    else column[key] = edited.value;
    const other = edited.closest('tr')?.querySelector(`[data-key=${key}]`);
    if (other instanceof HTMLInputElement) other.value = column[key];
  }

  /** @param {Entry} entry */
  function roleChoice(entry) {
    const choice = select([['', '–'], 'time', 'dimension', 'measure'], entry.role, `Role of ${entry.column.name || 'the new column'}`);
    choice.addEventListener('change', () => {
      entry.role = choice.value;
      const rival = entries.find((other) => other !== entry && other.role === 'time' && entry.role === 'time');
      if (rival) replace(entries.map((other) => (other === rival ? { ...other, role: '' } : other)));
      else changed();
    });
    return choice;
  }

  /** A CSV message is read by position, so its fields can only be left unstored. @param {Entry} entry */
  const remove = (entry) => replace(entries.flatMap((other) => (other !== entry ? [other]
    : inferred.format === 'CSV' && entry.column.read ? [{ ...entry, role: '', column: { ...entry.column, stored: '', expression: '' } }] : [])));

  const draw = () => fill(list, grid(entries, [
    ['Field', ({ column }) => column.field], text('Name', 'name', ''),
    text('Type in the message', 'read', 'Not in it'), text('Stored type', 'stored', 'Not stored'), text('Expression', 'expression', 'Copied as it is'),
    ['Role', roleChoice], ['', (entry) => button('Remove', () => remove(entry), 'small')],
  ]));
  draw();
  const add = () => replace([...entries, { column: { name: '', field: '', read: '', stored: 'String', expression: '' }, role: '', rank: entries.length }]);
  /** @param {string} role */
  const named = (role) => entries.filter((entry) => entry.role === role).sort((a, b) => a.rank - b.rank).map((entry) => entry.column.name);
  return {
    element: h('div', {}, list, h('div', { class: 'tools' }, button('Add a column', add, 'small'),
      h('span', { class: 'hint' }, 'A renamed column still reads its field. The table is sorted by a dimension and then the time.'))),
    /** @returns {Draft} */
    draft: () => ({ ...inferred, columns: entries.map((entry) => entry.column), time: named('time')[0] ?? '', dimensions: named('dimension'), measures: named('measure') }),
  };
}
