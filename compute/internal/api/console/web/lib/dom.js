// Builds elements. A string always becomes text, never markup.
import { oneAtATime } from './repeats.js';

/** @typedef {Node | string | null | undefined | false} Part */
/** @typedef {Part | Part[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child !== null && child !== undefined && child !== false));
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : String(value));
  }
  fill(element, ...children);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {Child[]} children */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/** @template {keyof SVGElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** If act returns a promise, clicks do nothing meanwhile. @param {string} label @param {() => unknown} act @param {string} [kind] */
export function button(label, act, kind) {
  const element = h('button', { type: 'button', class: kind }, label);
  element.addEventListener('click', oneAtATime(act));
  return element;
}

/** @param {string} page @param {Record<string, string>} [params] */
export const address = (page, params) => `#${page}${params ? `?${new URLSearchParams(params)}` : ''}`;

/** @param {string} label @param {string} page @param {Record<string, string>} [params] @param {string} [kind] */
export const link = (label, page, params, kind) => h('a', { href: address(page, params), class: kind }, label);

/** @param {Attributes} [attributes] */
export const input = (attributes) => h('input', { spellcheck: 'false', autocapitalize: 'off', autocomplete: 'off', ...attributes });

/** @param {(string | [value: string, label: string])[]} choices @param {string} [chosen] @param {string} [name] */
export function select(choices, chosen, name) {
  return h('select', { 'aria-label': name }, choices.map((choice) => {
    const [value, label] = typeof choice === 'string' ? [choice, choice] : choice;
    return h('option', { value, selected: value === chosen }, label);
  }));
}

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
  control.ariaLabel = label; // Otherwise a list's name would include its choices.
  return h('label', { class: 'field' }, h('span', {}, label), control);
}

/** @param {'h1' | 'h2' | 'h3'} level @param {string} title @param {Child[]} tools */
export const heading = (level, title, ...tools) => h('div', { class: 'heading' }, h(level, {}, title), h('div', { class: 'tools' }, ...tools));

/** @param {string} title @param {Child} content @param {Child[]} tools */
export const section = (title, content, ...tools) => h('section', { 'aria-label': title }, heading('h2', title, ...tools), content);

/** @param {string} text @param {'good' | 'busy' | 'bad' | 'plain'} tone */
export const badge = (text, tone) => h('span', { class: `badge ${tone}` }, text);

/** @param {[label: string, value: string][]} list */
export const figures = (list) => h('dl', { class: 'figures' }, list.map(([label, value]) => h('div', {}, h('dt', {}, label), h('dd', {}, value))));
