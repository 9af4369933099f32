import { bridge } from '../lib/api.js';
import { badge, figures, fill, h, section } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { query } from '../lib/sql.js';
import { empty, live } from '../lib/states.js';
import { groupView } from './group.js';
import { trends } from './trends.js';

/** @typedef {{id: string, state: string, load?: {running: number, queued: number}}} ClusterNode */
/** @typedef {{name: string, readOnly: boolean, nodes: ClusterNode[], maps: string[][]}} Group maps has each bucket's owner. */
/** @typedef {{version: number, mayResize: boolean, groups: Group[]}} Cluster */

/** After this long without an answer, the picture is no longer taken for live. */
const patienceMillis = 20000;

/** @param {AbortSignal} signal */
export function clusterPage(signal) {
  const findings = doctor(signal);
  return h('div', {}, nodes(signal, findings.refresh), trends(signal), section('Doctor', findings.element));
}

/** The groups' views last, so that buckets can be seen to move. @param {AbortSignal} signal @param {() => void} resized */
function nodes(signal, resized) {
  /** @type {Map<string, ReturnType<typeof groupView>>} */
  const views = new Map();
  const totals = h('div');
  const groups = h('div');
  const element = h('div', {}, totals, groups);
  let wasReady = 0;
  return live(signal, () => bridge('cluster', undefined, AbortSignal.timeout(patienceMillis)), (/** @type {Cluster} */ cluster) => {
    const all = cluster.groups.flatMap((group) => group.nodes);
    const ready = all.filter((node) => node.state === 'ready').length;
    if (wasReady && ready !== wasReady) resized();
    wasReady = ready;
    /** @param {'running' | 'queued'} kind */
    const load = (kind) => count(all.reduce((sum, node) => sum + (node.load?.[kind] ?? NaN), 0));
    fill(totals, figures([
      ['Nodes ready', `${ready} of ${all.length}`],
      ['Statements running', load('running')], ['Statements queued', load('queued')], ['Catalog version', count(cluster.version)],
    ]));
    const shown = cluster.groups.map((group) => {
      const view = views.get(group.name) ?? groupView(group.name);
      views.set(group.name, view);
      view.update(group, cluster.mayResize);
      return view.element;
    });
    if (shown.length !== groups.children.length || shown.some((view, i) => view !== groups.children[i])) fill(groups, shown);
    return element;
  }, 500).element;
}

/** @param {AbortSignal} signal */
function doctor(signal) {
  return live(signal, () => query('SELECT severity, problem, advice FROM system.doctor', signal), (findings) => [
    !findings.some((f) => f.severity === 'warning') && empty('Nothing needs attention, judging by the last 15 minutes.'),
    h('ul', { class: 'findings' }, findings.map((f) =>
      h('li', {}, badge(f.severity, f.severity === 'warning' ? 'bad' : 'plain'), h('div', {}, h('p', {}, f.problem), h('p', { class: 'hint' }, f.advice))))),
  ], 30000);
}
