// system.lineage as a graph.
import { address, h, heading, link, svg } from '../lib/dom.js';
import { query } from '../lib/sql.js';
import { empty, live } from '../lib/states.js';
import { connected, layout } from './layout.js';

/** @typedef {import('./detail.js').Table} Table */
/** @typedef {{x: number, y: number}} Point */

const box = { width: 184, height: 46, across: 232, down: 62, characters: 22 };

/** @param {AbortSignal} signal */
export function lineagePage(signal) {
  return h('div', {}, heading('h1', 'Lineage', link('Tables', 'tables', undefined, 'button')), h('section', {}, lineage(signal)));
}

/** Draws everything, or what is connected to one table. @param {AbortSignal} signal @param {Table} [focus] */
export function lineage(signal, focus) {
  return live(signal, () => query('SELECT * FROM system.lineage', signal), (rows) => {
    /** @type {Map<string, Table & {kind: string}>} */
    const vertices = new Map();
    /** @param {string} kind @param {string} database @param {string} name */
    function vertex(kind, database, name) {
      const key = JSON.stringify([database, name, database ? '' : kind]);
      vertices.set(key, { kind, database, name });
      return key;
    }
    const own = focus && vertex('', focus.database, focus.name);
    let edges = rows.map((r) => ({
      ends: /** @type {[string, string]} */ ([vertex(r.source_kind, r.source_database, r.source), vertex(r.target_kind, r.target_database, r.target)]),
      relation: r.relation,
    }));
    if (own) {
      const near = connected(edges.map((edge) => edge.ends), own);
      edges = edges.filter((edge) => near.has(edge.ends[0]));
    }
    if (!edges.length) return empty(`No view, pipeline or publication connects ${focus ? 'this table to anything' : 'any tables'}. `, link('Ingest a topic', 'topic'), ' to make some.');

    const { places, lanes, rows: depth } = layout(edges.map((edge) => edge.ends));
    const width = Math.max(...[...places.values()].map((at) => at.column)) * box.across + box.width + 4;
    const picture = svg('svg', { class: 'lineage', width, height: (depth - 1) * box.down + box.height + 4 },
      edges.map(({ ends: [from, to], relation }, i) => arrow([places.get(from), ...lanes[i], places.get(to)].flatMap((at) => (at ? corner(at) : [])), relation)),
      [...vertices].map(([key, v]) => { const at = places.get(key); return at && card(v, corner(at), key === own); }));
    return [h('div', { class: 'scroll graph', tabindex: 0 }, picture), h('p', { class: 'hint' }, 'A solid arrow carries new rows as they come. A dashed one is read on use.')];
  }).element;
}

/** @param {import('./layout.js').Place} at */
const corner = (at) => ({ x: 2 + at.column * box.across, y: 2 + at.row * box.down });

/** @param {Point[]} stops The corners of its two ends, and of the places between them. @param {string} relation */
function arrow(stops, relation) {
  const [first, last] = [stops[0], stops[stops.length - 1]];
  const forward = first.x < last.x;
  const [out, into, down, head] = forward ? [box.width, 0, box.height / 2, -8] : [0, box.width, box.height * 0.8, 8];
  const curves = stops.slice(1).map((to, i) => {
    const from = stops[i];
    const middle = (from.x + out + to.x + into) / 2;
    return `H${from.x + out}C${middle} ${from.y + down} ${middle} ${to.y + down} ${to.x + into + head} ${to.y + down}`;
  });
  return svg('g', { class: relation === 'feeds' ? 'edge' : 'edge read' },
    svg('path', { d: `M${first.x + out} ${first.y + down}${curves.join('')}` }),
    svg('path', { class: 'head', d: `M${last.x + into} ${last.y + down}l${head} -4v8z` }));
}

/** @param {Table & {kind: string}} vertex @param {Point} at @param {boolean} focused */
function card({ kind, database, name }, at, focused) {
  /** @param {string} text @param {number} most */
  const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
  const words = kind.replaceAll('_', ' ');
  return svg(database ? 'a' : 'g', { href: database ? address('table', { database, name }) : undefined, class: focused ? 'vertex focus' : 'vertex' },
    svg('title', {}, database ? `${database}.${name}` : name),
    svg('rect', { ...at, width: box.width, height: box.height, rx: database ? 6 : 20 }),
    svg('text', { x: at.x + 14, y: at.y + 20 }, clip(name, box.characters)),
    svg('text', { x: at.x + 14, y: at.y + 36, class: 'kind' }, clip(database ? `${words} · ${database}` : words, box.characters + 6)));
}
