// Sends requests as the user. The login lasts as long as the tab, and is no cookie: a browser never adds it by itself.
//
// A loaded page has one login. Once that has ended the page sends nothing more, and logging in loads it anew. So no work
// that one user has begun can go on as another.

const authenticationFailed = 516;
const login = new AbortController();
if (sessionStorage.getItem('loggedOut')) login.abort();

/** It ends when the user logs out, or the login is refused. A cluster without a password asks for none at first. */
export const loggedIn = login.signal;
export const userName = sessionStorage.getItem('user') ?? 'default';
const credentials = sessionStorage.getItem('login') ?? btoa('default:');

/** A request's failure. code is ClickHouse's, or 0. */
export class Failure extends Error {
  /** @param {string} message @param {number} [code] */
  constructor(message, code = 0) {
    super(message);
    this.code = code;
  }
}

const unreachable = 'The cluster did not answer. Check that it is running, with `tidehouse status`.';

/** @param {string} user @param {string} password */
export async function logIn(user, password) {
  const offered = btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)));
  await exchange('../', { method: 'POST', body: 'SELECT 1', headers: { Authorization: `Basic ${offered}` } }).catch((error) => {
    throw error.code === authenticationFailed ? new Failure('The user or the password is wrong.') : error;
  });
  if (user !== userName) sessionStorage.clear();
  sessionStorage.removeItem('loggedOut');
  sessionStorage.setItem('user', user);
  sessionStorage.setItem('login', offered);
  location.reload();
}

/** It also breaks off the requests under way. */
export function logOut() {
  sessionStorage.clear();
  sessionStorage.setItem('loggedOut', 'yes');
  login.abort();
}

/** Returns the header that every request needs, or throws if the login has ended. */
export function authorization() {
  loggedIn.throwIfAborted();
  return `Basic ${credentials}`;
}

/** @param {string} text @param {string | null} code */
export function refusal(text, code) {
  if (Number(code) === authenticationFailed) login.abort();
  return new Failure(text.trim() || unreachable, Number(code));
}

/** @param {string} url @param {RequestInit} init */
async function exchange(url, init) {
  const response = await fetch(url, { ...init, cache: 'no-store' }).catch((error) => {
    throw error.name === 'AbortError' ? error : new Failure(unreachable);
  });
  const code = response.headers.get('X-ClickHouse-Exception-Code');
  if (!response.ok || code) throw refusal(await response.text(), code);
  return response;
}

/** @param {string} url @param {RequestInit} init */
export async function send(url, init) {
  const signal = init.signal ? AbortSignal.any([init.signal, loggedIn]) : loggedIn;
  return exchange(url, { ...init, signal, headers: { Authorization: authorization() } });
}

/**
 * Calls the bridge: with a request by POST, and otherwise by GET.
 * @param {string} name @param {object} [request] @param {AbortSignal} [signal] @returns {Promise<any>}
 */
export async function bridge(name, request, signal) {
  return (await send(`api/${name}`, { method: request ? 'POST' : 'GET', body: JSON.stringify(request), signal })).json();
}
