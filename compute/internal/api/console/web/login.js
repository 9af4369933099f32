import { logIn } from './lib/api.js';
import { field, h, input } from './lib/dom.js';
import { form } from './lib/states.js';

export function loginPage() {
  const user = input({ value: 'default', autocomplete: 'username', required: true });
  const password = input({ type: 'password', autocomplete: 'current-password', autofocus: true });
  return h('section', { class: 'login' },
    h('h1', {}, 'Log in'),
    h('p', { class: 'hint' }, 'Use a SQL user. The password of default is the cluster’s TIDEHOUSE_PASSWORD.'),
    form('Log in', [field('User', user), field('Password', password)], () => logIn(user.value, password.value)));
}
