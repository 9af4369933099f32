// Shows the page that the address names, to a user who has logged in.
import { clusterPage } from './cluster/page.js';
import { ingestPage } from './ingest/page.js';
import { acceptDrops, uploadPage } from './ingest/upload.js';
import { wizardPage } from './ingest/wizard.js';
import { logOut, loggedIn, userName } from './lib/api.js';
import { button, h, link } from './lib/dom.js';
import { ignoreRepeats } from './lib/repeats.js';
import { loginPage } from './login.js';
import { sqlPage } from './sql/page.js';
import { queriesPage } from './sql/queries.js';
import { tablePage } from './tables/detail.js';
import { lineagePage } from './tables/lineage.js';
import { tablesPage } from './tables/page.js';

/** @typedef {(signal: AbortSignal, params: URLSearchParams) => HTMLElement} Page The signal ends when the user leaves. */

/** @type {Map<string, [tab: string, page: Page]>} */
const routes = new Map([
  ['cluster', ['Cluster', clusterPage]],
  ['sql', ['SQL', sqlPage]],
  ['queries', ['Queries', queriesPage]],
  ['tables', ['Tables', tablesPage]],
  ['table', ['Tables', tablePage]],
  ['lineage', ['Tables', lineagePage]],
  ['ingest', ['Ingest', ingestPage]],
  ['topic', ['Ingest', wizardPage]],
  ['upload', ['Ingest', uploadPage]],
]);

const header = /** @type {HTMLElement} */ (document.querySelector('header'));
const main = /** @type {HTMLElement} */ (document.querySelector('main'));
const brand = h('span', { class: 'brand' }, h('img', { src: 'icon.svg', alt: '' }), 'Tidehouse');
let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  if (loggedIn.aborted) {
    document.title = 'Log in · Tidehouse';
    header.replaceChildren(brand);
    main.replaceChildren(loginPage());
    return;
  }
  const [name, query] = location.hash.slice(1).split('?');
  const [current, page] = routes.get(name) ?? ['Cluster', clusterPage];
  document.title = `${current} · Tidehouse`;
  const tabs = ['Cluster', 'SQL', 'Queries', 'Tables', 'Ingest'].map((tab) => {
    const a = link(tab, tab.toLowerCase());
    a.ariaCurrent = tab === current ? 'page' : null;
    return a;
  });
  const leave = button('Log out', logOut, 'small');
  header.replaceChildren(brand, h('nav', {}, tabs), h('span', { class: 'user' }, h('span', {}, userName), leave));
  main.replaceChildren(page(visit.signal, new URLSearchParams(query)));
  scrollTo(0, 0);
}

loggedIn.addEventListener('abort', show);
ignoreRepeats();
acceptDrops();
addEventListener('hashchange', show);
show();
