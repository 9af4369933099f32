import { loggedIn } from './api.js';
import { button, h } from './dom.js';

/**
 * Asks before something that is hard to undo. Enter and Escape both decline.
 * @param {string} question @param {string} consequence @param {string} verb @param {string} [sql] @returns {Promise<boolean>}
 */
export function confirmed(question, consequence, verb, sql) {
  const decline = button('Cancel', () => dialog.close());
  decline.autofocus = true;
  /** @type {HTMLDialogElement} */
  const dialog = h('dialog', { 'aria-label': question },
    h('h2', {}, question), h('p', {}, consequence), sql && h('pre', { class: 'code' }, sql),
    h('div', { class: 'tools' }, decline, button(verb, () => dialog.close('yes'), 'danger')));
  document.body.append(dialog);
  dialog.showModal();
  const decide = () => dialog.close();
  addEventListener('hashchange', decide);
  loggedIn.addEventListener('abort', decide);
  return new Promise((resolve) => dialog.addEventListener('close', () => {
    removeEventListener('hashchange', decide);
    loggedIn.removeEventListener('abort', decide);
    dialog.remove();
    resolve(dialog.returnValue === 'yes');
  }));
}
