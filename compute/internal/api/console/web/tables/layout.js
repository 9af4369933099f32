// Places the vertices of a directed graph in columns, so that edges run from left to right.

/** @typedef {[from: string, to: string]} Edge */
/** @typedef {{column: number, row: number}} Place */

/** Returns the vertices that edges lead to from start, in either direction. @param {Edge[]} edges @param {string} start */
export function connected(edges, start) {
  const found = new Set([start]);
  for (const vertex of found) {
    for (const [from, to] of edges) {
      if (from === vertex) found.add(to);
      if (to === vertex) found.add(from);
    }
  }
  return found;
}

/**
 * Each connected part gets rows of its own. An edge that closes a cycle runs backwards.
 * One that skips columns gets an empty place in each, as its lane, so that it passes behind no vertex.
 * @param {Edge[]} edges
 */
export function layout(edges) {
  /** @type {Map<string, Place>} */
  const places = new Map();
  /** @type {Place[][]} For each edge. */
  const lanes = edges.map(() => []);
  const entered = new Set();
  /** @type {number[]} The next free row of each column. */
  let free = [];
  let top = 0;

  /** @param {number} column @param {number} wanted @returns {Place} */
  function take(column, wanted) {
    const row = Math.max(free[column] ?? top, wanted);
    free[column] = row + 1;
    return { column, row };
  }

  /** @param {string} vertex @returns {Place | undefined} */
  function place(vertex) {
    if (entered.has(vertex)) return places.get(vertex);
    entered.add(vertex);
    const inputs = edges.flatMap(([from, to], i) => {
      const source = to === vertex && place(from);
      return source ? [{ source, lane: lanes[i] }] : [];
    });
    const column = Math.max(-1, ...inputs.map(({ source }) => source.column)) + 1;
    const rows = inputs.map(({ source, lane }) => {
      let last = source;
      while (last.column + 1 < column) lane.push(last = take(last.column + 1, last.row));
      return last.row;
    });
    return places.set(vertex, take(column, rows.length ? Math.min(...rows) : top)).get(vertex);
  }

  for (const [start] of edges) {
    if (places.has(start)) continue;
    connected(edges, start).forEach(place);
    top = Math.max(top, ...free);
    free = [];
  }
  return { places, lanes, rows: top };
}
