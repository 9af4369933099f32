// Runs statements over the public HTTP interface. It changes no setting, so that read-only users can too.
import { Failure, send } from './api.js';

/** @typedef {{name: string, type: string}} Column */
/** @typedef {{readRows: number, readBytes: number, writtenRows: number}} Summary */
/** @typedef {{columns: Column[], rows: string[][], text: string, cut: boolean, summary: Summary}} Result text is in a format of the statement's choice. */
/** @typedef {Record<string, string>} Row */

// Values come as strings, since JavaScript's numbers would round the large ones.
const format = 'JSONCompactStringsEachRowWithNamesAndTypes';
export const NULL = 'ᴺᵁᴸᴸ';
/** It begins the ids of the queries that pages make for themselves. */
export const ownPrefix = 'console-page-';
const maxRows = 10000;
const maxCharacters = 16 << 20;
/** The header of a longer result may have left before its query had read everything. */
const bufferedCharacters = 1 << 18;

/** A result that ended early, for a reason that only the query log knows. */
export class BrokenResult extends Failure {}

/** @param {string} prefix */
export const newID = (prefix) => prefix + [...crypto.getRandomValues(new Uint32Array(3))].map((n) => n.toString(36)).join('');

/** @param {string} sql @param {Record<string, string>} params @param {AbortSignal} [signal] @returns {Promise<Result>} */
export async function execute(sql, params, signal) {
  const response = await send(`../?${new URLSearchParams({ default_format: format, ...params })}`, { method: 'POST', body: sql, signal });
  const counts = JSON.parse(response.headers.get('X-ClickHouse-Summary') ?? '{}');
  const { text, cut } = await readStart(response, signal);
  const total = text.length < bufferedCharacters ? counts : {};
  const summary = { readRows: Number(total.read_rows ?? 0), readBytes: Number(total.read_bytes ?? 0), writtenRows: Number(total.written_rows ?? 0) };
  if (response.headers.get('X-ClickHouse-Format') !== format) return { columns: [], rows: [], text, cut, summary };
  /** @type {string[][]} */
  const [names = [], types = [], ...rows] = text.split('\n').slice(0, -1).filter(Boolean).map((line) => JSON.parse(line));
  const columns = names.map((name, i) => ({ name, type: types[i] }));
  return { columns, rows: rows.slice(0, maxRows), text: '', cut: cut || rows.length > maxRows, summary };
}

/** Reads as much of a result as a page can hold. @param {Response} response @param {AbortSignal} [signal] */
async function readStart(response, signal) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  const mark = `\r\n__exception__\r\n${response.headers.get('X-ClickHouse-Exception-Tag')}\r\n`;
  let text = '';
  let cut = false;
  let broken = false;
  try {
    for (let lines = 0; reader && !cut;) {
      const { value, done } = await reader.read();
      if (done) break;
      text += value;
      lines += value.split('\n').length - 1;
      cut = lines > maxRows + 2 || text.length > maxCharacters;
    }
    await reader?.cancel();
  } catch {
    signal?.throwIfAborted();
    broken = true;
  }
  const [, exception] = text.split(mark);
  if (exception) throw new Failure(exception.replace(/\n\d+ \S*\r\n__exception__\r\n$/, ''));
  if (broken) throw new BrokenResult('The result broke off and is incomplete. Run the statement again.');
  return { text, cut };
}

/** Runs a query for a page itself. @param {string} sql @param {AbortSignal} [signal] @returns {Promise<Row[]>} */
export async function query(sql, signal) {
  const { columns, rows } = await execute(sql, { query_id: newID(ownPrefix) }, signal);
  return rows.map((row) => Object.fromEntries(columns.map((column, i) => [column.name, row[i]])));
}

/** Runs a statement that the user asked for. Leaving the page does not cancel it. @param {string} sql */
export const command = (sql) => execute(sql, {});
