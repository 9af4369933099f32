// The editor.
import { button, fill, h } from '../lib/dom.js';
import { empty } from '../lib/states.js';
import { keep, restore } from './draft.js';
import { runner } from './runner.js';
import { schemaBrowser } from './schema.js';

// It outlives the page, so that a statement goes on while the user looks at another.
/** @type {ReturnType<typeof runner> | undefined} */
let kept;

/** @param {AbortSignal} signal */
export function sqlPage(signal) {
  const editor = h('textarea', { class: 'editor', 'aria-label': 'SQL', spellcheck: 'false', autocapitalize: 'off', placeholder: 'SELECT …' });
  const earlier = restore(editor);
  editor.addEventListener('input', () => keep(editor.value));
  if (!kept) {
    kept = runner();
    fill(kept.output, empty('Write a statement and press Run. Click a name in the schema to insert it.'));
  }
  const statements = kept;
  const schema = schemaBrowser(signal, (text) => {
    editor.setRangeText(text, editor.selectionStart, editor.selectionEnd, 'end');
    editor.focus();
    keep(editor.value);
  });

  async function run() {
    const { value, selectionStart: from, selectionEnd: to } = editor;
    const script = await statements.run(from < to ? value.slice(from, to) : value, signal);
    if (script.some((statement) => !statement.reads)) schema.refresh();
  }

  editor.addEventListener('keydown', (event) => {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      run();
    }
  });
  queueMicrotask(() => { // Once it is on the page.
    editor.focus({ preventScroll: true });
    editor.scrollTop = editor.scrollHeight;
  });
  const tools = h('div', { class: 'tools' },
    button('Run', run, 'primary'), statements.cancel, earlier,
    h('span', { class: 'hint' }, 'Ctrl+Enter runs the selection, or else everything.'));
  return h('div', { class: 'workbench' }, h('div', {}, h('section', {}, editor, tools), h('section', { 'aria-label': 'Result' }, statements.output)), schema.element);
}
