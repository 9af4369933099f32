// The pages' pure functions. They run in the browser, since Node takes a .js file for CommonJS.
import assert from 'node:assert/strict';
import { cluster, page, step } from './browser.mjs';

step('no two vertices or lanes of a graph share a place', async () => {
  await page.goto(`${cluster}/console/`);
  const taken = await page.evaluate(async (url) => {
    const { places, lanes } = (await import(url)).layout(['ab', 'bc', 'ac', 'cd', 'ad', 'xy', 'yx'].map((edge) => [...edge]));
    return [...places.values(), ...lanes.flat()].map((at) => `${at.column} ${at.row}`);
  }, `${cluster}/console/tables/layout.js`);
  assert.equal(taken.length, 9);
  assert.equal(new Set(taken).size, 9);
});
