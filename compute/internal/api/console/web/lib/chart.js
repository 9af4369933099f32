// Line and bar charts, drawn at the width that they are given.
import { fill, h, svg } from './dom.js';
import { compact } from './format.js';

/**
 * @typedef {object} Chart
 * @property {'line' | 'bar'} kind
 * @property {string[]} labels Each point's name.
 * @property {number[]} [positions] Where the points of a line lie, ascending; evenly spaced otherwise.
 * @property {(position: number) => string} [tick] Names a position.
 * @property {{name: string, values: number[]}[]} series NaN is a gap.
 * @property {(value: number) => string} [format]
 * @property {number} height
 */

const margin = { left: 48, right: 12, top: 8, bottom: 22 };
const characterWidth = 6.5;

/** Returns round values that span 0 and all of these. @param {number[]} values */
function scale(values) {
  const finite = values.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), 0);
  const high = finite.reduce((a, b) => Math.max(a, b), 0) || (low ? 0 : 1);
  const rough = (high - low) / 4;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 2.5, 5].find((n) => n * unit >= rough) ?? 10);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

/** @param {Chart} spec */
export function chart(spec) {
  const plot = h('div', { class: 'plot' });
  const legend = h('figcaption');
  plot.style.height = `${spec.height}px`;

  /** @param {number} [at] */
  const describe = (at) => fill(legend,
    spec.series.map((s, i) => h('span', { class: `key series${i}` }, s.name, at !== undefined && h('b', {}, (spec.format ?? compact)(s.values[at])))),
    at !== undefined && h('span', { class: 'hint' }, spec.labels[at]));
  const rest = () => describe(spec.kind === 'line' ? spec.labels.length - 1 : undefined);
  rest();
  plot.addEventListener('pointerleave', rest);
  const observer = new ResizeObserver(() => (plot.isConnected ? fill(plot, draw(spec, plot.clientWidth, describe)) : observer.disconnect()));
  observer.observe(plot);
  return h('figure', { class: 'chart' }, plot, legend);
}

/** @param {Chart} spec @param {number} width @param {(point: number) => void} hover */
function draw(spec, width, hover) {
  const { labels, series, height } = spec;
  const inner = Math.max(1, width - margin.left - margin.right);
  const levels = scale(series.flatMap((s) => s.values));
  const [low, high] = [levels[0], levels[levels.length - 1]];
  /** @param {number} value */
  const y = (value) => margin.top + (height - margin.top - margin.bottom) * (high - value) / (high - low);
  const positions = spec.kind === 'line' ? spec.positions : undefined;
  const span = positions ? positions[positions.length - 1] - positions[0] : 0;
  const slot = inner / labels.length;
  const xs = labels.map((_, i) => margin.left + (positions && span ? inner * (positions[i] - positions[0]) / span : slot * (i + 0.5)));

  const cursor = svg('line', { class: 'cursor', y1: margin.top, y2: height - margin.bottom });
  const picture = svg('svg', { width, height, role: 'img', 'aria-label': `Chart of ${series.map((s) => s.name).join(', ')}` },
    levels.flatMap((level) => [
      svg('line', { class: 'rule', x1: margin.left, x2: width - margin.right, y1: y(level), y2: y(level) }),
      svg('text', { x: margin.left - 6, y: y(level) + 4, 'text-anchor': 'end' }, (spec.format ?? compact)(level)),
    ]),
    axis(labels.map((label, i) => (positions && spec.tick ? spec.tick(positions[i]) : label)), xs, width, height - 6),
    series.map((s, i) => svg('path', {
      class: `${spec.kind} series${i}`,
      d: spec.kind === 'line' ? linePath(xs, s.values.map(y)) : barPath(xs, s.values.map(y), y(0), Math.min(slot * 0.8 / series.length, 64), i - series.length / 2),
    })),
    cursor);
  picture.addEventListener('pointermove', (event) => {
    const x = event.clientX - picture.getBoundingClientRect().left;
    const nearest = xs.reduce((best, at, i) => (Math.abs(at - x) < Math.abs(xs[best] - x) ? i : best), 0);
    for (const end of ['x1', 'x2']) cursor.setAttribute(end, String(xs[nearest]));
    hover(nearest);
  });
  return picture;
}

/** Names as many points as fit. @param {string[]} names @param {number[]} xs @param {number} width @param {number} y */
function axis(names, xs, width, y) {
  const room = Math.max(10, Math.floor(width / names.length / characterWidth) - 3);
  let free = 0;
  return names.flatMap((name, i) => {
    const text = name.length > room && !/^[\d :.-]{1,19}$/.test(name) ? `${name.slice(0, room - 1)}…` : name;
    const half = text.length * characterWidth / 2;
    const x = Math.min(Math.max(xs[i], half), width - half);
    if (x - half < free || i > 0 && name === names[i - 1]) return [];
    free = x + half + (names.length > 24 ? 32 : 8);
    return [svg('text', { x, y, 'text-anchor': 'middle' }, text)];
  });
}

/** A point between two gaps is a dot. @param {number[]} xs @param {number[]} ys */
const linePath = (xs, ys) => ys.map((y, i) => (!Number.isFinite(y) ? '' : Number.isFinite(ys[i - 1]) ? `L${xs[i]} ${y}` : `M${xs[i] - 1} ${y}h2`)).join('');

/** @param {number[]} xs @param {number[]} ys @param {number} base @param {number} width @param {number} place Of the bar in its group, from the middle. */
const barPath = (xs, ys, base, width, place) => ys.map((y, i) => (Number.isFinite(y) ? `M${xs[i] + place * width} ${base}V${y}h${width}V${base}z` : '')).join('');
