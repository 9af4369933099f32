// The editor's text, which lasts as long as the tab.
import { button, link } from '../lib/dom.js';

const maxEarlier = 50;
let offered = '';

/** @param {string} text */
export function keep(text) {
  try {
    sessionStorage.setItem('sql', text);
  } catch {
    sessionStorage.removeItem('sql'); // It is too long to keep.
  }
}

/** The texts that opened statements have replaced, the latest last. @returns {string[]} */
const earlier = () => JSON.parse(sessionStorage.getItem('earlierSQL') ?? '[]');

/** @param {string[]} texts */
function keepEarlier(texts) {
  try {
    sessionStorage.setItem('earlierSQL', JSON.stringify(texts.filter((text) => text.trim()).slice(-maxEarlier)));
  } catch {
    if (texts.length) keepEarlier(texts.slice(1)); // Together they are too long to keep.
  }
}

/**
 * Fills the editor, and returns a button that goes through its earlier texts. An offered statement stands there alone, so that
 * Run cannot repeat what was written before it.
 * @param {HTMLTextAreaElement} editor
 */
export function restore(editor) {
  editor.value = sessionStorage.getItem('sql') ?? '';
  if (offered) {
    const replaced = editor.value;
    keep(editor.value = offered);
    keepEarlier([...earlier().filter((text) => text !== replaced), replaced].filter((text) => text !== offered));
    offered = '';
  }
  const back = button('Earlier text', () => {
    const texts = [editor.value, ...earlier()];
    keep(editor.value = texts.pop() ?? '');
    keepEarlier(texts);
    back.hidden = !earlier().length;
  });
  back.hidden = !earlier().length;
  return back;
}

/** Opens a statement in the editor. It is not in the address, or any site could put one there. @param {string} label @param {string} sql @param {string} [kind] */
export function editorLink(label, sql, kind) {
  const element = link(label, 'sql', undefined, kind);
  element.addEventListener('click', () => { offered = sql; });
  return element;
}
