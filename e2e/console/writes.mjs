// The console writes only what the user asks for, once, and as that user. Each step stands alone.
import assert from 'node:assert/strict';
import { answer, box, cluster, eventually, follow, open, page, press, region, runInEditor, see, sql, step } from './browser.mjs';

const editor = () => page.getByRole('textbox', { name: 'SQL' });
const control = (name) => page.getByRole('button', { name, exact: true });
const rows = () => sql('SELECT count() FROM t');
const choose = (name, text) => box('File').setInputFiles({ name, mimeType: 'text/csv', buffer: Buffer.from(text) });
const statementOf = (request) => (request.url().includes('/console/api/') ? '' : request.postData() ?? '');
const isInsert = (request) => statementOf(request).startsWith('INSERT');

let sent = [];
page.on('request', (request) => sent.push(request));

/** Gives t that many rows, and opens a page in a tab that remembers nothing. */
async function start(address, count = 0) {
  await sql(`CREATE OR REPLACE TABLE t ENGINE = MergeTree PARTITION BY n ORDER BY n AS SELECT number AS n FROM numbers(${count})`);
  await page.unrouteAll({ behavior: 'ignoreErrors' });
  await page.goto(`${cluster}/console/icon.svg`);
  await page.evaluate(() => sessionStorage.clear());
  await page.goto(`${cluster}/console/#${address}`);
  sent = [];
}

/** Holds the first request that matches, before it leaves or, with answered, once the cluster has answered it. */
async function hold(matches, answered) {
  let [arrive, release, taken] = [];
  const arrived = new Promise((resolve) => { arrive = resolve; });
  const released = new Promise((resolve) => { release = resolve; });
  await page.route('**', async (route) => {
    if (taken || !matches(route.request())) return route.continue();
    taken = true;
    const response = answered && await route.fetch();
    arrive();
    await released;
    return (answered ? route.fulfill({ response }) : route.continue()).catch(() => {});
  });
  return { arrived, release };
}

/** Waits for a query to run, which no earlier press of Run can then outlast. */
async function settle() {
  await runInEditor("SELECT 'sett' || 'led'");
  await see('settled', region('Result'));
}

step('Cancel ends a DELETE', async () => {
  await start('sql', 40);
  await runInEditor('DELETE FROM t WHERE sleepEachRow(2) = n * 0');
  await answer('Run it');
  const mutations = () => sql("SELECT groupArray(state) FROM system.mutations WHERE table = 't'");
  await eventually(async () => await mutations() !== '[]', true);
  await press('Cancel');
  await see('Cancelled.');
  assert.match(await mutations(), /killed/i);
  await see('It changed nothing.');
  assert.equal(await rows(), '40');
});

step('Cancel reaches a statement that arrives after it', async () => {
  await start('sql');
  const insert = await hold(isInsert);
  await runInEditor('INSERT INTO t SELECT sleepEachRow(0.1) FROM numbers(10000) SETTINGS max_block_size = 1');
  await insert.arrived;
  await Promise.all([page.waitForResponse((response) => response.request().postData()?.startsWith('KILL')), press('Cancel')]);
  insert.release();
  await see('Cancelled. It changed nothing.');
  assert.equal(await sql("SELECT count() FROM system.processes WHERE query LIKE 'INSERT%'"), '0');
});

step('a late Cancel says so, and still stops the script', async () => {
  await start('sql');
  const insert = await hold(isInsert, true);
  await runInEditor('INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)');
  await insert.arrived;
  await Promise.all([page.waitForResponse((response) => response.request().postData()?.startsWith('KILL')), press('Cancel')]);
  insert.release();
  await see('It had already finished. Those after it have not run.');
  assert.equal(await rows(), '1');
});

step('a double click, or a held key, writes once', async () => {
  /** The second click comes when the first one's work is done. */
  async function doubleClick(name, done) {
    await press(name);
    await see(done);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
  }
  await start('upload');
  await choose('t.csv', 'n\n1\n');
  await doubleClick('Load', 'Loaded 1 row');
  await press('Load');
  await open('SQL');
  assert.equal(sent.filter((request) => request.url().includes('api/load')).length, 1);
  await editor().fill('INSERT INTO t VALUES (2)');
  await doubleClick('Run', 'Done');
  await editor().fill('INSERT INTO t VALUES (3)');
  await page.keyboard.down('Control');
  await page.keyboard.down('Enter');
  await eventually(rows, '3');
  await see('Done');
  await page.keyboard.down('Enter');
  await page.keyboard.up('Enter');
  await page.keyboard.up('Control');
  await settle();
  assert.equal(await sql('SELECT arraySort(groupArray(n)) FROM t'), '[1,2,3]');
});

step('a button does nothing while its work goes on', async () => {
  await start('table?database=default&name=t', 1);
  await sql('CREATE SNAPSHOT once');
  await box('Time (UTC), version or snapshot').fill('once');
  await press('Look');
  await control('Restore as a copy').evaluate((button) => { button.click(); button.click(); });
  await page.getByText(/The copy is|already exists/).waitFor();
  assert.equal(sent.filter((request) => request.postData()?.includes('CLONE AS')).length, 1);
});

step("a file's options end with it", async () => {
  await start('upload');
  const toggle = () => page.getByText('Options, for what').click();
  await choose('t.csv', 'n\n1\n2\n');
  await toggle();
  await box('--skip').fill('1');
  await toggle();
  await press('Load');
  await see('Loaded 1 row');
  await choose('t.csv', 'n\n3\n4\n');
  await press('Load');
  await see('Loaded 2 rows');
  await choose('t.csv', 'n\n5\n');
  await toggle();
  await box('--footer').fill('1');
  await see('--footer 1', page.locator('summary'));
  await choose('t.2.csv', 'n\n6\n');
  assert.equal(await box('--footer').inputValue(), '');
});

step('an opened query runs alone, and the earlier text can be had back', async () => {
  await start('sql');
  await runInEditor('INSERT INTO t VALUES (1)');
  await see('Done');
  await open('Tables');
  await follow('default.t');
  await follow('Query');
  await editor().click();
  await press('Run');
  await region('Result').locator('td').first().waitFor();
  assert.equal(await rows(), '1');
  await press('Earlier text');
  assert.equal(await editor().inputValue(), 'INSERT INTO t VALUES (1)');
});

step('comments hide what the engine takes them to hide', async () => {
  await start('sql', 1);
  await runInEditor("SELECT 1; // was; INSERT INTO t VALUES (1);\n/* /* a */ ; INSERT INTO t VALUES (2); */ SELECT 'the ' || 'end'");
  await page.getByText(/the end|Code: /).waitFor();
  assert.equal(await rows(), '1');
  for (const comment of ['// empty it\n', '/* /* a */ b */', '#! a\n']) {
    await runInEditor(`${comment}TRUNCATE TABLE t`);
    await answer('Cancel');
  }
  assert.equal(await rows(), '1');
});

step('a script ends with its login', async () => {
  await start('sql');
  await sql("CREATE USER writer IDENTIFIED BY 'secret'");
  await sql('GRANT INSERT ON default.t TO writer');
  async function logIn(user, password) {
    await box('User').fill(user);
    await box('Password').fill(password);
    await press('Log in');
    await editor().waitFor();
  }
  await press('Log out');
  await logIn('writer', 'secret');
  const first = await hold(isInsert, true);
  await runInEditor('INSERT INTO t VALUES (1); CREATE TABLE forbidden (n UInt8) ENGINE = MergeTree ORDER BY n');
  await first.arrived;
  await press('Log out');
  sent = [];
  first.release();
  await box('User').waitFor();
  await logIn('default', '');
  await settle();
  assert.deepEqual(sent.map(statementOf).filter((text) => text.includes('forbidden')), []);
  await press('Log out');
  await page.reload();
  await box('User').waitFor();
});
