// What a page shows while it waits, when there is nothing, and when something fails.
import { Failure } from './api.js';
import { button, fill, h } from './dom.js';

/** @typedef {import('./dom.js').Child} Child */

const accessDenied = 497;

/** @param {unknown} error */
const isDenial = (error) => error instanceof Failure && error.code === accessDenied;

/** @param {Child[]} advice */
export const empty = (...advice) => h('p', { class: 'empty' }, ...advice);

/** @param {string} text */
export const waiting = (text) => h('p', { class: 'waiting', role: 'status' }, text);

/** @param {Child[]} content */
export const success = (...content) => h('div', { class: 'success', role: 'status' }, ...content);

/** @param {unknown} error @param {Child} [remedy] */
export function failed(error, remedy) {
  return h('div', { class: 'failure', role: 'alert' },
    h('pre', {}, error instanceof Error ? error.message : String(error)),
    isDenial(error) && h('p', {}, 'Ask an administrator for the grant, or log in as another user.'),
    remedy);
}

/**
 * Shows what load returns, and with a period keeps it fresh while the tab is visible. After a failure the last data stays.
 * @template T
 * @param {AbortSignal} signal @param {() => Promise<T>} load @param {(data: T) => Child} draw @param {number} [periodMillis]
 */
export function live(signal, load, draw, periodMillis) {
  const problem = h('div');
  const content = h('div', {}, waiting('Loading…'));
  let shown = '';
  let timer = 0;
  let latest = 0;

  async function refresh() {
    clearTimeout(timer);
    const turn = ++latest;
    if (signal.aborted) return;
    try {
      const data = await load();
      if (turn !== latest) return;
      fill(problem);
      const json = JSON.stringify(data);
      if (json !== shown) redraw(draw(data));
      shown = json;
    } catch (error) {
      if (turn !== latest || signal.aborted) return;
      if (!shown) fill(content);
      fill(problem, failed(error, button('Try again', refresh, 'small')));
      if (isDenial(error)) return;
    }
    if (periodMillis) timer = setTimeout(tick, periodMillis);
  }

  /** @param {Child} drawn */
  function redraw(drawn) {
    if (drawn === content.firstChild) return;
    const scrolled = [...content.querySelectorAll('.scroll')].map((box) => [box.scrollLeft, box.scrollTop]);
    fill(content, drawn);
    content.querySelectorAll('.scroll').forEach((box, i) => scrolled[i] && box.scrollTo(scrolled[i][0], scrolled[i][1]));
  }

  function tick() {
    if (document.hidden && !signal.aborted) timer = setTimeout(tick, 500);
    else refresh();
  }

  refresh();
  return { element: h('div', {}, problem, content), refresh };
}

/** Shows in outlet how some work goes, and then what it returns. @param {HTMLElement} outlet @param {string} label @param {() => Promise<Child | void>} work */
export async function attempt(outlet, label, work) {
  fill(outlet, waiting(label));
  try {
    fill(outlet, (await work()) ?? null);
  } catch (error) {
    fill(outlet, failed(error));
  }
}

/** A form that runs once at a time, and shows the outcome below itself. @param {string} label @param {Child} fields @param {() => Promise<Child | void>} submit */
export function form(label, fields, submit) {
  const go = h('button', { class: 'primary' }, label);
  const outlet = h('div');
  const element = h('form', {}, h('div', { class: 'fields' }, fields, go));
  element.addEventListener('submit', async (event) => {
    event.preventDefault();
    go.disabled = true;
    await attempt(outlet, 'Working…', submit);
    go.disabled = false;
  });
  return h('div', {}, element, outlet);
}
