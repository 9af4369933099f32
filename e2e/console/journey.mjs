// From an empty cluster of two nodes on. Each step builds on those before it.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { answer, box, broker, cluster, context, eventually, follow, open, page, press, region, runInEditor, see, shoot, sql, step } from './browser.mjs';
import './functions.mjs';

const markup = '<img src=x onerror=alert(1)>';
const endless = 'SELECT sum(sleepEachRow(0.01)) FROM numbers(100000) SETTINGS max_block_size = 10';
const endlessRunning = () => sql("SELECT count() FROM system.processes WHERE query LIKE 'SELECT sum(sleep%'");
const bucketCounts = () => page.locator('.node').evaluateAll((nodes) => nodes.map((node) => node.querySelectorAll('.bucket').length).sort().join());

step('an empty cluster says what to do', async () => {
  await page.goto(`${cluster}/console`);
  await see('2 of 2');
  await eventually(bucketCounts, '16,16');
  await shoot('empty-cluster');
  for (const [tab, advice] of [['SQL', 'No tables yet'], ['Queries', 'Nothing is running'], ['Tables', 'There are no tables'], ['Ingest', 'No topic is being ingested']]) {
    await open(tab);
    await see(advice);
    await shoot(`empty-${tab.toLowerCase()}`);
  }
});

step('a topic is sampled, edited and ingested', async () => {
  await follow('Ingest a topic');
  await box('Brokers').fill(broker);
  await press('List topics');
  await press('Sample');
  await see('"page": "/docs"');
  assert.equal(await box('Stored type of page').inputValue(), 'LowCardinality(String)');
  await box('Stored type of ms').fill('UInt32');
  await box('Stored type of agent').fill('');
  await press('Add a column');
  await see('a column has no name');
  await box('Name of the new column').fill('slow');
  await box('Stored type of the new column').fill('Bool');
  await box('Expression of the new column').fill('ms > no_such_column');
  await box('Rollup period').selectOption('5 minutes');
  await see('INTERVAL 5 MINUTE', region('4. Review'));
  await press('Create');
  await see('Nothing was left behind');
  assert.equal(await sql('SHOW TABLES'), '');
  await box('Expression of the new column').fill('ms > 500');
  await see('ms > 500 AS `slow`');
  await shoot('topic');
  await press('Create');
  await see('consuming', region('default.visits_queue'));
  await eventually(() => sql('SELECT count(), countIf(slow != (ms > 500)) FROM visits'), '600\t0');
  assert.equal(await sql("SELECT groupArray(name) FROM system.columns WHERE table = 'visits'"), "['at','page','ms','slow']");
  await see('0 messages behind');
  await see('2 letters');
  await see(markup, region('Dead letters'));
  await shoot('ingest');
});

step('a pipeline stops and starts, and its letters are replayed and discarded', async () => {
  const state = () => sql('SELECT DISTINCT state FROM system.kafka_tables');
  await press('Stop');
  await answer('Stop');
  await eventually(state, 'stopped');
  await press('Start');
  await eventually(state, 'consuming');
  await press('Replay');
  await see('Replayed.');
  await press('Discard');
  await answer('Discard');
  await see('None. Messages');
  assert.equal(await sql('SELECT count() FROM system.dead_letter_queue'), '0');
});

step('a query gives a table and a chart', async () => {
  await open('SQL');
  await page.getByRole('textbox', { name: 'SQL' }).fill('SELECT page, count() AS visits FROM ');
  await press('visits', region('Schema'));
  await page.keyboard.type(' GROUP BY page ORDER BY visits DESC');
  await page.keyboard.press('Control+Enter');
  await see('3 rows');
  assert.deepEqual(await region('Result').locator('td').allTextContents(), ['/', '300', '/docs', '200', '/pricing', '100']);
  await region('Schema').locator('details details summary').first().press('Enter');
  await see('UInt32', region('Schema'));
  await shoot('sql');
  await press('Chart');
  const bars = [...(await page.locator('path.bar').getAttribute('d')).matchAll(/ ([\d.]+)V([\d.]+)h/g)].map(([, base, top]) => base - top);
  assert.deepEqual(bars.map((height) => Math.round(300 * height / bars[0])), [300, 200, 100]);
  await shoot('sql-bars');
  await runInEditor('SELECT at, avg(ms), max(ms) FROM visits GROUP BY at');
  await eventually(() => page.locator('path.line').count(), 2);
  await shoot('sql-lines');
  await press('Table');
});

step('results are exact, and stay text', async () => {
  await runInEditor(`SET max_threads = 7; -- it's a script\nSELECT '${markup};' AS "${markup}", 18446744073709551615, NULL, getSetting('max_threads');`);
  await see('1 row');
  assert.deepEqual(await region('Result').locator('td').allTextContents(), [`${markup};`, '18446744073709551615', 'NULL', '7']);
  await runInEditor(`SELECT throwIf(1, '${markup}')`);
  await see(markup, page.getByRole('alert'));
  await shoot('sql-failed');
  await runInEditor("SELECT randomPrintableASCII(1000), throwIf(number = 5000, 'late failure') FROM numbers(6000) SETTINGS max_block_size = 100");
  await see('late failure', page.getByRole('alert'));
  await runInEditor('SELECT 1 AS a FORMAT CSVWithNames');
  await see('"a"', region('Result'));
  await runInEditor('SELECT number FROM system.numbers');
  await see('only the start of the result');
  await eventually(() => sql("SELECT count() FROM system.processes WHERE query LIKE 'SELECT number%'"), '0');
});

step('a statement shows progress, and is cancelled or killed', async () => {
  await runInEditor(endless);
  await see(/Running for .* read [1-9]/);
  await shoot('sql-running');
  await press('Cancel');
  await see('Cancelled.');
  await eventually(endlessRunning, '0');
  await press('Run');
  await open('Queries');
  await see('sleepEachRow', region('Running'));
  await see('sleepEachRow', region('Ended'));
  await shoot('queries');
  await press('Kill');
  await answer('Kill');
  await eventually(endlessRunning, '0');
});

step('a dropped file is loaded', async () => {
  const dataTransfer = await page.evaluateHandle(() => {
    const transfer = new DataTransfer();
    transfer.items.add(new File(['day;amount\n03/04/2026;1,5\n05/04/2026;2,25\n'], 'sales.csv'));
    return transfer;
  });
  await page.dispatchEvent('main', 'drop', { dataTransfer });
  await press('Load');
  await see(/sales\.csv.*--date-order/, page.getByRole('alert'));
  await box('--date-order').selectOption('dmy');
  await press('Load');
  await see('Loaded 2 rows');
  assert.equal(await sql('SELECT min(day), sum(amount) FROM sales'), '2026-04-03\t3.75');
  await shoot('upload');
});

step('a table of any name is emptied, restored, dropped and brought back', async () => {
  const name = `${markup}'\`&`;
  const table = `"${name}"`;
  const rows = () => sql(`SELECT count() FROM ${table}`);
  await sql(`CREATE TABLE ${table} ENGINE = MergeTree PARTITION BY page ORDER BY at AS SELECT * FROM visits`);
  await sql("CREATE VIEW busy AS SELECT page, count() AS n FROM visits JOIN sales ON toDate(at) = day GROUP BY page");
  await open('SQL');
  await runInEditor(`/* first */ truncate table ${table}`);
  await answer('Cancel');
  assert.equal(await rows(), '600');
  await press('Run');
  await shoot('confirm');
  await answer('Run it');
  await eventually(rows, '0');
  await open('Tables');
  await shoot('tables');
  await follow(`default.${name}`);
  await press('Choose', region('History').getByRole('row').filter({ hasText: 'truncate' }));
  await see('had 600 rows');
  await shoot('history');
  await press('Restore in place');
  await answer('Restore');
  await see('Restored to');
  assert.equal(await rows(), '600');
  await see('/pricing', region('Partitions'));
  await press('Drop');
  await answer('Drop');
  await box('Table').fill(name);
  await press('Undrop');
  await see('is back');
  assert.equal(await rows(), '600');
});

step('lineage leads from the topic to the view', async () => {
  await follow('Lineage');
  await eventually(() => page.locator('.edge').count(), 5);
  const lefts = await page.locator('.vertex').evaluateAll((all) => Object.fromEntries(all.map((v) => [v.firstChild.textContent, v.getBBox().x])));
  const path = ['visits', 'default.visits_queue', 'default.visits_view', 'default.visits', 'default.busy'].map((name) => lefts[name]);
  assert(path.every((x, i) => i === 0 || x > path[i - 1]), JSON.stringify(lefts));
  await shoot('lineage');
  await follow('default.visits');
  await see('Uncompressed');
  await shoot('table');
});

step('a table that a pipeline feeds is restored to a snapshot', async () => {
  await sql('CREATE SNAPSHOT whole');
  await sql("DELETE FROM visits WHERE page = '/'");
  await page.reload();
  await press('Choose', region('History').getByRole('row').filter({ hasText: 'Snapshot whole' }));
  await press('Restore as a copy');
  await see('The copy is');
  assert.equal(await sql("SELECT total_rows FROM system.tables WHERE name LIKE 'visits_restored_%'"), '600');
  await press('Restore in place');
  await answer('Restore');
  await see('Restored to whole');
  assert.equal(await sql('SELECT count() FROM visits'), '600');
  assert.equal(await sql("SELECT target FROM system.lineage WHERE source = 'visits_view'"), 'visits');
});

step('buckets move as the cluster scales out and drains', async () => {
  await open('Cluster');
  await eventually(() => page.locator('.trends svg').count(), 4);
  await shoot('cluster');
  await page.getByRole('spinbutton').fill('3');
  await press('Scale');
  await eventually(bucketCounts, '10,11,11');
  assert(await page.locator('.node').last().evaluate((node) => node.getAnimations({ subtree: true }).length >= 10));
  await see('3 of 3');
  assert.equal(await sql('SELECT count() FROM system.clusters'), '3');
  await shoot('cluster-scaled');
  await press('Drain node-1');
  await answer('Drain');
  await eventually(bucketCounts, '16,16');
  await eventually(() => page.getByRole('status').count(), 0);
  assert.equal(await region('Nodes and buckets').getByRole('alert').count(), 0);
  assert.equal(await sql('SELECT count() FROM visits'), '600');
});

step('fifty nodes fit, and a lost cluster is reported', async () => {
  const node = (i) => ({ id: i === 48 ? 'computed-default-7d9c6b5f4-x2k9q' : `node-${i + 1}`, state: { 7: 'draining', 20: 'benched', 49: 'joining' }[i] ?? 'ready', load: { running: i % 4, queued: Number(i === 3) } });
  const nodes = Array.from({ length: 50 }, (_, i) => node(i));
  const owners = nodes.filter((n) => n.state === 'ready' || n.state === 'draining');
  const maps = [32, 256].map((length) => Array.from({ length }, (_, bucket) => owners[bucket % owners.length].id));
  await page.route('**/api/cluster', (route) => route.fulfill({ json: { version: 1234567, mayResize: true, groups: [{ name: 'default', nodes, maps }] } }));
  await page.reload();
  await see('47 of 50');
  await shoot('cluster-50');
  await box('Bucket map').selectOption('256');
  await eventually(() => page.locator('.bucket').count(), 256);
  await shoot('cluster-50-fine');
  await page.route('**/api/cluster', (route) => route.abort());
  await see('The cluster did not answer');
  await page.unrouteAll();
  await see('2 of 2');
  assert.equal(await page.getByRole('alert').count(), 0);
});

step('another site can neither send, read nor frame', async () => {
  const site = createServer((_, response) => response.setHeader('Content-Type', 'text/html').end(`<iframe src="${cluster}/console/"></iframe>`)).listen(0, '127.0.0.1').unref();
  await once(site, 'listening');
  const other = await context.newPage();
  const statuses = [];
  await other.goto(`http://127.0.0.1:${site.address().port}`);
  assert.equal(await other.frames()[1].getByText('Tidehouse').count(), 0);
  other.on('response', (response) => statuses.push(response.status()));
  const read = await other.evaluate(async (at) => {
    await fetch(at, { method: 'POST', mode: 'no-cors', body: 'DROP TABLE sales' }).catch(() => {});
    await fetch(`${at}/console/api/scale`, { method: 'POST', mode: 'no-cors', body: '{"nodes": 1}' }).catch(() => {});
    return fetch(`${at}/?query=SELECT+1`).then((response) => response.text(), () => 'refused');
  }, cluster);
  await other.close();
  assert.equal(read, 'refused');
  assert.equal(statuses[0], 403);
  assert.equal(await sql('SELECT (SELECT count() FROM sales), count() FROM system.clusters'), '2\t2');
});

step('a user has only its grants', async () => {
  await sql("CREATE USER reader IDENTIFIED BY 'pässword' SETTINGS readonly = 1");
  await sql('GRANT SELECT ON default.visits TO reader');
  await press('Log out');
  await box('User').fill('reader');
  await box('Password').fill('wrong');
  await press('Log in');
  await see('The user or the password is wrong');
  await shoot('login');
  await box('Password').fill('pässword');
  await press('Log in');
  await see('Scaling takes the grant SYSTEM');
  await see('Ask an administrator', region('Activity'));
  await shoot('cluster-reader');
  await open('Tables');
  await see('default.visits');
  assert.equal(await page.locator('tbody tr').count(), 1);
  await follow('default.visits');
  await see('Uncompressed');
  await shoot('table-reader');
  assert.equal(await page.getByRole('alert').count(), 0);
  await open('SQL');
  await page.getByRole('textbox', { name: 'SQL' }).fill('SELECT mine');
  await page.goBack();
  await follow('Query');
  await page.getByRole('textbox', { name: 'SQL' }).waitFor();
  assert.match(await page.getByRole('textbox', { name: 'SQL' }).inputValue(), /^SELECT \* FROM/);
  await press('Run');
  await see('100 rows');
  await sql('DROP USER reader');
  await open('Cluster');
  await see('Use a SQL user');
});
