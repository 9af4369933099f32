// Numbers and times for people. What is no number, such as NULL, is a dash.

/** @param {(n: number) => string} write @returns {(value: string | number) => string} */
const numeric = (write) => (value) => (Number.isFinite(Number(value)) ? write(Number(value)) : '–');

export const count = numeric((n) => n.toLocaleString('en'));

export const compact = numeric((n) => n.toLocaleString('en', { notation: 'compact', maximumSignificantDigits: 3 }));

export const percent = numeric((n) => `${Math.round(n * 100)}%`);

export const bytes = numeric((n) => {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${power ? (n / 1024 ** power).toFixed(1) : n} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}`;
});

export const seconds = numeric((n) => (n < 1 ? `${Math.round(n * 1000)} ms` : `${n.toFixed(1)} s`));

/** @param {string | number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${Number(n) === 1 ? '' : 's'}`;

/** Writes a time as SQL does, in UTC. @param {number} millis */
export const dateTime = (millis) => new Date(millis).toISOString().slice(0, 19).replace('T', ' ');
