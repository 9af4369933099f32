// Loads a file, as `tidehouse load` does.
import { Failure, authorization, loggedIn, refusal } from '../lib/api.js';
import { address, button, field, fill, h, heading, input, link, select } from '../lib/dom.js';
import { bytes } from '../lib/format.js';
import { name } from '../lib/sqltext.js';
import { form, success } from '../lib/states.js';
import { editorLink } from '../sql/draft.js';

const maxBytes = 1 << 30;

/** The loader's errors name these flags. Each has its choices, or an example. @type {Record<string, string[] | string>} */
const flags = {
  format: ['csv', 'tsv', 'json'], 'date-order': ['dmy', 'mdy', 'ymd'], decimal: ['point', 'comma'], delimiter: 'tab', encoding: 'windows-1251',
  header: '1', skip: '0', footer: '0', timezone: 'Europe/Berlin', null: 'NA', unit: 'kg', 'serial-dates': 'none',
};

/** @type {FileList | undefined} */
let dropped;
/** Takes what was dropped, while the page is open. @type {(() => void) | undefined} */
let take;

/** A file that is dropped on any page opens this one. Nothing is loaded before the user says so. */
export function acceptDrops() {
  /** @param {DragEvent} event */
  function track(event) {
    if (!event.dataTransfer?.types.includes('Files')) return;
    event.preventDefault();
    document.body.classList.toggle('dropping', event.type === 'dragover');
    if (event.type !== 'drop') return;
    dropped = event.dataTransfer.files;
    if (take) take();
    else location.hash = address('upload');
  }
  for (const type of /** @type {const} */ (['dragover', 'dragleave', 'drop'])) addEventListener(type, track);
}

/** @param {AbortSignal} signal */
export function uploadPage(signal) {
  const picker = input({ type: 'file', required: true });
  const [database, table] = [input({ value: 'default', required: true }), input({ required: true })];
  const options = Object.entries(flags).map(([flag, kind]) => ({ flag, control: Array.isArray(kind) ? select([['', 'Detect'], ...kind]) : input({ placeholder: `such as ${kind}` }) }));
  const summary = h('summary');
  const more = h('details', {}, summary, h('div', { class: 'fields' }, options.map((o) => field(`--${o.flag}`, o.control))));
  const transfer = h('div');
  const given = () => options.filter((o) => o.control.value);
  function summarize() {
    fill(summary, 'Options, for what the file leaves open', given().map((o) => h('code', {}, ` --${o.flag} ${o.control.value}`)));
  }
  more.addEventListener('input', summarize);

  /** The file that the options are for, if one has been chosen. @type {File | undefined} */
  let chosen;
  function choose() {
    if (chosen) for (const { control } of options) control.value = '';
    chosen = picker.files?.[0];
    if (chosen) table.value = chosen.name.replace(/\..*/, '').replace(/[^\p{L}\p{N}]+/gu, '_');
    summarize();
  }
  picker.addEventListener('change', choose);
  take = () => {
    if (dropped) picker.files = dropped;
    dropped = undefined;
    choose();
  };
  take();
  signal.addEventListener('abort', () => { take = undefined; });

  const loader = form('Load', [field('File', picker), field('Database', database), field('Table', table)], async () => {
    const [file, ...others] = picker.files ?? [];
    if (others.length) throw new Failure('Choose one file. To load several at once, use `tidehouse load`.');
    if (file.size > maxBytes) throw new Failure(`The console takes files of up to ${bytes(maxBytes)}. Load this one with \`tidehouse load\`.`);
    const target = { database: database.value, name: table.value };
    const params = new URLSearchParams({ database: target.database, table: target.name, file: file.name });
    for (const { flag, control } of given()) params.set(flag, control.value);
    const { report, notes } = await send(file, params, transfer).catch((error) => {
      more.open ||= / --[a-z]/.test(error.message);
      throw error;
    });
    if (picker.files?.[0] === file) { // To be loaded again, it must be chosen again.
      picker.value = '';
      choose();
    }
    return success(h('pre', {}, notes + report), h('div', { class: 'tools' },
      editorLink('Query it', `SELECT * FROM ${name(target.database, target.name)} LIMIT 100`, 'button'), link('See the table', 'table', target, 'button')));
  });
  const hint = 'Choose a file, or drop one anywhere: CSV, TSV, JSON or Parquet, compressed or not, up to 1 GiB. A new table is created, and an existing one is added to. All rows are loaded or none.';
  return h('div', {}, heading('h1', 'Load a file'), h('section', {}, h('p', { class: 'hint' }, hint), loader, transfer, more));
}

/**
 * Unlike fetch, XMLHttpRequest tells how far an upload is. Leaving the page does not end it.
 * @param {File} file @param {URLSearchParams} params @param {HTMLElement} outlet @returns {Promise<{report: string, notes: string}>}
 */
function send(file, params, outlet) {
  const login = authorization();
  const request = new XMLHttpRequest();
  const abort = () => request.abort();
  loggedIn.addEventListener('abort', abort);
  const bar = h('progress', { 'aria-label': 'Upload' });
  fill(outlet, bar, button('Cancel', abort, 'small'));
  request.upload.addEventListener('progress', (event) => { if (event.total) bar.value = event.loaded / event.total; });
  request.upload.addEventListener('load', () => bar.removeAttribute('value'));
  request.open('POST', `api/load?${params}`);
  request.setRequestHeader('Authorization', login);
  request.send(file);
  return new Promise((resolve, reject) => request.addEventListener('loadend', () => {
    fill(outlet);
    loggedIn.removeEventListener('abort', abort);
    if (request.status === 200) resolve(JSON.parse(request.responseText));
    else if (request.status) reject(refusal(request.responseText, request.getResponseHeader('X-ClickHouse-Exception-Code')));
    else reject(new Failure('The load broke off. Either all rows were loaded or none: look at the table before you repeat it.'));
  }));
}
