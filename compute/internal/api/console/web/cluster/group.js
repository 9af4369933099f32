// One compute group, with the means to resize it.
import { bridge } from '../lib/api.js';
import { confirmed } from '../lib/confirm.js';
import { badge, fill, h, input, section, select } from '../lib/dom.js';
import { plural } from '../lib/format.js';
import { attempt } from '../lib/states.js';
import { bucketPicture } from './buckets.js';

/** @param {string} name */
export function groupView(name) {
  /** @type {import('./page.js').Group} */
  let group;
  let mayResize = false;
  let staying = 0;
  let offered = '';
  let mapChoice = select([]);
  const outlet = h('div');
  const about = h('span', { class: 'tools' });
  const picture = bucketPicture(drain);
  const size = input({ type: 'number', min: name === 'default' ? 1 : 0, max: 1024, required: true, 'aria-label': 'Nodes' });
  const scaler = h('form', { class: 'tools' }, size, h('span', { class: 'hint' }, 'nodes'), h('button', { class: 'primary' }, 'Scale'));
  const refused = h('span', { class: 'hint' }, 'Scaling takes the grant SYSTEM, and a user who may write.');

  scaler.addEventListener('submit', async (event) => {
    event.preventDefault();
    const nodes = size.valueAsNumber;
    const fewer = `${plural(staying - nodes, 'node')} will hand over and stop. No data is lost, but their caches are.`;
    if (nodes < staying && !await confirmed(`Scale ${name} in to ${plural(nodes, 'node')}?`, fewer, 'Scale in')) return;
    attempt(outlet, `Scaling to ${plural(nodes, 'node')}…`, async () => { await bridge('scale', { group: name, nodes }); });
  });

  /** @param {string} node */
  async function drain(node) {
    if (!await confirmed(`Drain ${node}?`, 'It hands its buckets to the other nodes, finishes its statements and stops.', 'Drain')) return;
    attempt(outlet, `Draining ${node}…`, async () => { await bridge('drain', { node }); });
  }

  const draw = () => picture.update(group.nodes, group.maps.find((map) => String(map.length) === mapChoice.value) ?? [], mayResize);

  /** Tables with the same number of buckets share a map. */
  function offerMaps() {
    const counts = group.maps.map((map) => String(map.length));
    if (offered === `${counts} ${group.readOnly}`) return;
    offered = `${counts} ${group.readOnly}`;
    mapChoice = select(counts.map((n) => [n, `Tables of ${plural(n, 'bucket')}`]), mapChoice.value || '32', 'Bucket map');
    mapChoice.addEventListener('change', draw);
    fill(about, group.readOnly && badge('read-only', 'plain'), counts.length > 1 && mapChoice);
  }

  return {
    element: section(name === 'default' ? 'Nodes and buckets' : `Group ${name}`, [picture.element, outlet], about, scaler, refused),
    /** @param {import('./page.js').Group} latest @param {boolean} allowed */
    update(latest, allowed) {
      [group, mayResize] = [latest, allowed];
      const now = group.nodes.filter((node) => node.state !== 'draining').length;
      if (now !== staying && document.activeElement !== size) size.value = String(now);
      staying = now;
      scaler.hidden = !allowed;
      refused.hidden = allowed;
      offerMaps();
      draw();
    },
  };
}
