// One tab of headless Chromium on the console, and what the tests do with it again and again.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join } from 'node:path';
import { after, test } from 'node:test';
import { setTimeout } from 'node:timers/promises';

const { chromium } = createRequire(import.meta.url)('playwright-core'); // Unlike import, it honours NODE_PATH.

export const { CLUSTER: cluster, BROKER: broker, SCREENSHOTS: folder } = process.env;
const patience = Number(process.env.PATIENCE_MILLIS ?? 45000);
const sizes = { narrow: { width: 390, height: 800 }, wide: { width: 1280, height: 800 } };

const executablePath = ['chromium', 'chromium-browser', 'google-chrome']
  .flatMap((name) => process.env.PATH.split(delimiter).map((dir) => join(dir, name))).find(existsSync);
assert(executablePath, 'there is no chromium on PATH');
const browser = await chromium.launch({ executablePath, args: ['--no-proxy-server'] });
after(() => browser.close());

export const context = await browser.newContext({ viewport: sizes.wide });
context.setDefaultTimeout(patience);
export const page = await context.newPage();

const complaints = [];
page.on('pageerror', (error) => complaints.push(error.stack));
page.on('console', (message) => /Content Security|Trusted|attribute/.test(message.text()) && complaints.push(message.text()));
page.on('request', (request) => request.url().startsWith(`${cluster}/`) || complaints.push(`a request for ${request.url()}`));

/** A test that also fails on a script's error, a breach of the policy, or markup that came from data. */
export function step(name, run) {
  test(name, async () => {
    try {
      await run();
      assert.deepEqual(complaints.splice(0), []);
      assert.equal(await page.locator('main img').count(), 0);
    } catch (error) {
      await page.screenshot({ path: join(folder, `failed-${name.replace(/\W+/g, '-')}.png`), fullPage: true });
      throw error;
    }
  });
}

/** Runs a statement past the browser. */
export async function sql(statement) {
  const response = await fetch(cluster, { method: 'POST', body: statement });
  const text = (await response.text()).trim();
  assert(response.ok, text);
  return text;
}

export async function eventually(read, want) {
  for (const end = Date.now() + patience; Date.now() < end && await read() !== want;) await setTimeout(100);
  assert.equal(await read(), want);
}

export const region = (name) => page.getByRole('region', { name, exact: true });
export const press = (name, within = page) => within.getByRole('button', { name, exact: true }).click();
export const follow = (name, within = page) => within.getByRole('link', { name, exact: true }).first().click();
export const see = (text, within = page) => within.getByText(text).first().waitFor();
export const box = (name) => page.getByLabel(name, { exact: true });
export const answer = (name) => press(name, page.getByRole('dialog'));
export const open = (tab) => follow(tab, page.getByRole('navigation'));

export async function runInEditor(statement) {
  await page.getByRole('textbox', { name: 'SQL' }).fill(statement);
  await press('Run');
}

/** Takes both screenshots once the page has loaded, and checks that it needs no scrolling sideways. */
export async function shoot(name) {
  await eventually(() => page.getByText('Loading…').count(), 0);
  for (const [size, viewport] of Object.entries(sizes)) {
    await page.setViewportSize(viewport);
    await page.screenshot({ path: join(folder, `${name}-${size}.png`), fullPage: true });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), viewport.width, `the width of ${name}`);
  }
}
