// Runs the editor's statements. Progress and cancelling go through system.processes, so they work from any node.
import { Failure, send } from '../lib/api.js';
import { confirmed } from '../lib/confirm.js';
import { button, fill, h } from '../lib/dom.js';
import { bytes, plural, seconds } from '../lib/format.js';
import { BrokenResult, execute, newID, query } from '../lib/sql.js';
import { quote } from '../lib/sqltext.js';
import { empty, failed, waiting } from '../lib/states.js';
import { resultView } from './result.js';

/** @typedef {{sql: string, vertical: boolean, reads: boolean, destroys: boolean, atomic: boolean}} Statement As the node describes it. */

const progressMillis = 700;
const killMillis = 300;
const queryWasCancelled = 394;

export function runner() {
  // The session keeps USE, SET, temporary tables and transactions.
  const session = { session_id: newID('console-'), session_timeout: '3600' };
  const output = h('div');
  const cancel = button('Cancel', () => { stop(); });
  cancel.disabled = true;
  let busy = false;
  /** @type {{id: string, reads: boolean, request: AbortController, cancelled: boolean} | undefined} */
  let running;

  /** A write keeps its connection, since only its own answer tells what it has done. It may not have reached its node at the first try. */
  async function stop() {
    const target = running;
    if (!target) return;
    target.cancelled = cancel.disabled = true;
    output.append(waiting('Cancelling…'));
    while (!target.request.signal.aborted) {
      await kill(target.id);
      if (target.reads) target.request.abort();
      await new Promise((resolve) => { setTimeout(resolve, killMillis); });
    }
  }

  /** Reports whether the script may go on. @param {Statement} statement @param {number} index @param {number} total */
  async function runOne(statement, index, total) {
    const current = { id: newID('console-'), reads: statement.reads, request: new AbortController(), cancelled: false };
    const place = total > 1 ? `Statement ${index + 1} of ${total}. ` : '';
    const others = `${index > 0 ? ' Those before it have run.' : ''}${index + 1 < total ? ' Those after it have not run.' : ''}`;
    const started = performance.now();
    const elapsed = () => (performance.now() - started) / 1000;
    running = current;
    cancel.disabled = false;
    fill(output, progress(current.id, place, elapsed, current.request.signal));
    try {
      const params = { ...session, query_id: current.id, ...(statement.vertical && { default_format: 'Vertical' }) };
      const result = await execute(statement.sql, params, current.request.signal);
      const late = current.cancelled && h('p', { class: 'notice' }, `${place}It had already finished.${others}`);
      fill(output, late, resultView(result, elapsed()));
      if (result.cut) await kill(current.id);
      return !current.cancelled;
    } catch (error) {
      if (current.cancelled && (statement.reads || (error instanceof Failure && error.code === queryWasCancelled))) {
        fill(output, empty(`${place}Cancelled.${aftermath(statement)}${others}`));
      } else {
        const cause = error instanceof BrokenResult ? await loggedError(current.id) ?? error : error;
        const unknown = !statement.reads && error instanceof Failure && !error.code;
        const advice = unknown && h('p', {}, 'The statement may have taken effect, or may yet. Check before you repeat it.');
        fill(output, place && h('p', {}, place + others), failed(cause, advice));
      }
      return false;
    } finally {
      current.request.abort();
      running = undefined;
      cancel.disabled = true;
    }
  }

  /** Returns a script's statements, or none if the user declines or has left the page. @param {string} text @param {AbortSignal} page */
  async function approved(text, page) {
    /** @type {Statement[]} */
    const script = await (await send('api/split', { method: 'POST', body: text })).json();
    const risky = script.filter((statement) => statement.destroys).map((statement) => statement.sql).join(';\n');
    if (!risky) return script;
    return !page.aborted && await confirmed('Run this?', 'It removes or overwrites something.', 'Run it', risky) ? script : [];
  }

  return {
    output,
    cancel,
    /**
     * Runs a script up to the first statement that fails, and shows the outcome of the last. It does nothing while another runs.
     * @param {string} text @param {AbortSignal} page @returns {Promise<Statement[]>}
     */
    async run(text, page) {
      if (busy) return [];
      busy = true;
      try {
        const script = await approved(text, page);
        for (const [i, statement] of script.entries()) {
          if (!await runOne(statement, i, script.length)) break;
        }
        return script;
      } catch (error) {
        fill(output, failed(error));
        return [];
      } finally {
        busy = false;
      }
    },
  };
}

/** What a statement has left behind, once it has answered that it was cancelled. @param {Statement} statement */
function aftermath({ reads, atomic }) {
  if (reads) return '';
  return atomic ? ' It changed nothing.' : ' What it had done until then stays, so check before you repeat it.';
}

/** If this fails, closing its connection still ends a read. @param {string} id */
const kill = (id) => query(`KILL QUERY WHERE query_id = ${quote(id)} SYNC`, AbortSignal.timeout(5000)).catch(() => {});

/** @param {string} id */
async function loggedError(id) {
  const rows = await query(`SELECT exception FROM system.query_log WHERE query_id = ${quote(id)} AND exception != ''`).catch(() => []);
  return rows[0]?.exception;
}

/** @param {string} id @param {string} place @param {() => number} elapsed @param {AbortSignal} signal */
function progress(id, place, elapsed, signal) {
  const bar = h('progress', { 'aria-label': 'Progress' });
  const text = h('p', { class: 'hint' }, `${place}Running…`);
  async function poll() {
    if (signal.aborted) return;
    const [p] = await query(`SELECT read_rows, read_bytes, total_rows_approx, node FROM system.processes WHERE query_id = ${quote(id)}`).catch(() => []);
    text.textContent = `${place}Running for ${seconds(elapsed())}${p ? ` on ${p.node} · read ${plural(p.read_rows, 'row')}, ${bytes(p.read_bytes)}` : ''}`;
    if (Number(p?.total_rows_approx)) bar.value = Number(p.read_rows) / Number(p.total_rows_approx);
    setTimeout(poll, progressMillis);
  }
  setTimeout(poll, progressMillis);
  return h('div', { role: 'status' }, bar, text);
}
