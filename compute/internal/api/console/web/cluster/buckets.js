// The picture of nodes and their buckets. A bucket that changes owner flies there, and stays marked for a while.
import { badge, button, fill, h } from '../lib/dom.js';
import { plural } from '../lib/format.js';

/** @typedef {import('./page.js').ClusterNode} ClusterNode */

const manyNodes = 12;
const manyBuckets = 128;
const calm = matchMedia('(prefers-reduced-motion: reduce)');

/** @param {(node: string) => void} drain */
export function bucketPicture(drain) {
  const element = h('div', { class: 'nodes' });
  /** @type {Map<string, ReturnType<typeof nodeCard>>} */
  let cards = new Map();
  /** @type {HTMLElement[]} */
  let chips = [];
  /** @type {string[]} */
  let placed = [];
  let layout = '';

  /** @param {ClusterNode[]} nodes @param {string[]} owners */
  function arrange(nodes, owners) {
    if (owners.length !== chips.length) {
      chips = owners.map((_, bucket) => h('span', { class: 'bucket', title: `Bucket ${bucket}` }, String(bucket)));
      placed = owners;
    }
    const before = chips.map((chip) => chip.isConnected && chip.getBoundingClientRect());
    const sorted = nodes.map((node) => node.id).sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
    cards = new Map(sorted.map((id) => [id, cards.get(id) ?? nodeCard(id, drain)]));
    for (const [id, card] of cards) fill(card.buckets, chips.filter((_, bucket) => owners[bucket] === id));
    element.classList.toggle('crowded', nodes.length > manyNodes);
    element.classList.toggle('fine', owners.length > manyBuckets);
    fill(element, [...cards.values()].map((card) => card.element));
    const after = chips.map((chip) => chip.getBoundingClientRect());
    chips.forEach((chip, bucket) => move(chip, before[bucket], after[bucket], placed[bucket] !== owners[bucket]));
    placed = owners;
  }

  return {
    element,
    /** @param {ClusterNode[]} nodes @param {string[]} owners @param {boolean} mayDrain */
    update(nodes, owners, mayDrain) {
      const next = JSON.stringify([nodes.map((node) => node.id), owners]);
      if (next !== layout) arrange(nodes, owners);
      layout = next;
      for (const node of nodes) cards.get(node.id)?.update(node, mayDrain && nodes.length > 1);
    },
  };
}

/** @param {HTMLElement} chip @param {DOMRect | false} from @param {DOMRect} to @param {boolean} handedOver */
function move(chip, from, to, handedOver) {
  if (from && !calm.matches && (from.x !== to.x || from.y !== to.y)) {
    chip.animate({ translate: [`${from.x - to.x}px ${from.y - to.y}px`, '0 0'] }, { duration: 900, easing: 'ease-in-out' });
  }
  if (handedOver) {
    const marked = { background: 'var(--moved)', color: '#000' };
    chip.animate([{ ...marked, offset: 0 }, { ...marked, offset: 0.8 }], 10000);
  }
}

/** @param {string} id @param {(node: string) => void} drain */
function nodeCard(id, drain) {
  const state = h('span');
  const facts = h('span', { class: 'facts hint' });
  const buckets = h('div', { class: 'buckets' });
  const drainer = button('Drain', () => drain(id), 'small');
  drainer.ariaLabel = `Drain ${id}`;
  const element = h('article', { class: 'node', 'aria-label': id }, h('div', {}, h('h3', {}, id), state), buckets, h('div', {}, facts, drainer));
  return {
    element,
    buckets,
    /** @param {ClusterNode} node @param {boolean} mayDrain */
    update(node, mayDrain) {
      element.dataset.state = node.state;
      fill(state, badge(node.state, node.state === 'ready' ? 'good' : node.state === 'benched' ? 'bad' : 'busy'));
      const { running = 0, queued = 0 } = node.load ?? {};
      fill(facts, [plural(buckets.children.length, 'bucket'), running && `${running} running`, queued && `${queued} queued`].filter(Boolean).map((fact) => h('span', {}, String(fact))));
      drainer.hidden = !mayDrain || node.state === 'draining';
    },
  };
}
