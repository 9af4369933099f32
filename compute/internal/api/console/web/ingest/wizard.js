// From brokers to a running pipeline, each step appearing below the last.
import { bridge } from '../lib/api.js';
import { address, button, field, fill, h, heading, input, section, select } from '../lib/dom.js';
import { attempt, empty, failed, form } from '../lib/states.js';
import { columnEditor } from './columns.js';

/** @typedef {{brokers: string[], protocol: string, mechanism?: string, user?: string, password?: string, ca?: string}} Kafka */
/** @typedef {{script: string, notes: string[], messages: string[], draft: import('./columns.js').Draft}} Plan */

const typingMillis = 250;

/** @param {AbortSignal} signal */
export function wizardPage(signal) {
  const rest = h('div');
  const brokers = input({ required: true, placeholder: 'host:9092, host:9092', size: 32, value: sessionStorage.getItem('brokers') ?? '' });
  const protocol = select(['plaintext', 'ssl', 'sasl_plaintext', 'sasl_ssl']);
  const mechanism = select(['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512']);
  const [user, password] = [input(), input({ type: 'password', autocomplete: 'new-password' })];
  const ca = h('textarea', { rows: 1, placeholder: 'The system’s, if empty' });
  const login = [field('Mechanism', mechanism), field('User', user), field('Password', password)];
  const trust = field('CA certificate (PEM)', ca);
  function adapt() {
    for (const part of login) part.hidden = !protocol.value.startsWith('sasl');
    trust.hidden = !protocol.value.endsWith('ssl');
  }
  protocol.addEventListener('change', adapt);
  adapt();

  const connect = form('List topics', [field('Brokers', brokers), field('Protocol', protocol), ...login, trust], async () => {
    fill(rest);
    sessionStorage.setItem('brokers', brokers.value);
    const kafka = {
      brokers: brokers.value.split(/[\s,]+/).filter(Boolean), protocol: protocol.value, ca: trust.hidden ? '' : ca.value,
      ...(login[0].hidden ? {} : { mechanism: mechanism.value, user: user.value, password: password.value }),
    };
    const topics = await bridge('topics', { kafka }, signal);
    if (!topics.length) return empty('These brokers have no topics that this login may see. Produce some messages, then list again.');
    fill(rest, topicStep(signal, kafka, topics));
  });
  const hint = h('p', { class: 'hint' }, 'Give the addresses at which the nodes reach Kafka. To try it out, ', h('code', {}, 'tidehouse up --kafka 127.0.0.1:9092'), ' runs a broker.');
  return h('div', {}, heading('h1', 'Ingest a topic'), section('1. Brokers', [hint, connect]), rest);
}

/** @param {AbortSignal} signal @param {Kafka} kafka @param {string[]} topics */
function topicStep(signal, kafka, topics) {
  const rest = h('div');
  const topic = select(topics);
  const [database, table, group] = [input({ value: 'default', required: true }), input({ placeholder: 'As the topic' }), input({ placeholder: 'Named after the table' })];
  const dateOrder = select([['', 'As the sample shows'], ['dmy', 'Day first'], ['mdy', 'Month first'], ['ymd', 'Year first']]);
  const decimal = select([['', 'As the sample shows'], ['point', 'Point'], ['comma', 'Comma']]);
  const target = () => ({
    kafka, topic: topic.value, database: database.value, table: table.value, group: group.value, dateOrder: dateOrder.value, decimal: decimal.value,
  });
  const fields = [
    field('Topic', topic), field('Database', database), field('Table', table), field('Consumer group', group),
    field('Date order', dateOrder), field('Decimal mark', decimal),
  ];
  const sample = form('Sample', fields, async () => {
    fill(rest);
    /** @type {Plan} */
    const plan = await bridge('sample', target(), signal);
    fill(rest, designSteps(signal, plan, target, element));
    return [h('pre', { class: 'code messages', 'aria-label': 'Sample messages' }, plan.messages.join('\n')), plan.notes.map((note) => h('p', { class: 'hint' }, note))].flat();
  });
  topic.addEventListener('change', () => { dateOrder.value = decimal.value = ''; });
  for (const choice of [topic, dateOrder, decimal]) choice.addEventListener('change', () => choice.form?.requestSubmit());
  const element = section('2. Topic', sample);
  return [element, rest];
}

/** @param {AbortSignal} signal @param {Plan} plan @param {() => object} target @param {HTMLElement} targetFields */
function designSteps(signal, plan, target, targetFields) {
  const [review, outlet] = [h('div'), h('div')];
  const rollup = select([['0', 'None'], ['10', '10 seconds'], ['60', '1 minute'], ['300', '5 minutes'], ['3600', '1 hour'], ['86400', '1 day']]);
  /** What the SQL on show was made from. Nothing else is created. @type {object | undefined} */
  let reviewed;
  let timer = 0;
  let latest = 0;
  const create = button('Create', async () => {
    create.disabled = true;
    await attempt(outlet, 'Creating…', async () => { await bridge('pipeline', reviewed); location.hash = address('ingest'); });
    create.disabled = !reviewed;
  }, 'primary');

  function changed() {
    const turn = ++latest;
    reviewed = undefined;
    fill(outlet);
    create.disabled = true;
    clearTimeout(timer);
    timer = setTimeout(async () => {
      if (!review.isConnected) return;
      const request = structuredClone({ ...target(), rollupSeconds: Number(rollup.value), draft: editor.draft() });
      try {
        /** @type {Plan} */
        const revised = await bridge('script', request, signal);
        if (turn !== latest) return;
        fill(review, h('pre', { class: 'code whole' }, revised.script), revised.notes.map((note) => h('p', { class: 'hint' }, note)));
        reviewed = request;
        create.disabled = false;
      } catch (error) {
        if (turn === latest) fill(review, failed(error, h('p', {}, 'Change the columns above.')));
      }
    }, typingMillis);
  }
  const editor = columnEditor(plan.draft, changed);
  rollup.addEventListener('change', changed);
  targetFields.addEventListener('input', changed, { signal });
  changed();
  return [
    section('3. Columns and rollup', [editor.element, h('div', { class: 'fields' }, field('Rollup period', rollup),
      h('p', { class: 'hint' }, 'A rollup keeps the count, and each measure’s sum, average, minimum and maximum, for each period and dimension.'))]),
    section('4. Review', [review, h('div', { class: 'tools' }, create), outlet]),
  ];
}
