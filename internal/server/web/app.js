// A page is made from its route. Its load fetches, and returns a function that takes the
// answers in, which is not called if a later load has begun. Its view describes it.
import {hasToken, setToken, shareToken} from './api.js';
import {h, render} from './dom.js';
import {jobsPage} from './jobs.js';
import {empty, field, problemNotice, submitted} from './parts.js';
import {runPage} from './run.js';
import {runsPage} from './runs.js';
import {workersPage} from './workers.js';

const main = document.getElementById('page');
let page, loaded, problem, timer, turn = 0;

function draw() {
  const link = document.getElementById('link');
  const lost = problem && problem.status !== 401 && problem.status !== 404;
  link.className = `link ${lost ? 'is-failed' : 'is-completed'}`;
  render(link, lost ? 'Reconnecting' : loaded && !problem && 'Live');
  if (problem?.status === 401) return render(main, signIn());
  if (problem?.status === 404) return render(main, h('.panel', {}, empty('Not found', `${problem.message}. `, h('a', {href: '#/'}, 'See all runs'))));
  document.title = loaded ? `${page.title()} · Windrow` : 'Windrow';
  render(main, problemNotice(loaded ? 'This page is out of date' : 'This page cannot be shown', problem),
    loaded && h('.stack', {key: page.key}, page.view()));
}

// refresh loads and draws the page, and does so again after a pause that grows if the server is slow.
async function refresh() {
  clearTimeout(timer);
  const mine = ++turn, began = performance.now();
  const {apply, failure} = await page.load().then(apply => ({apply}), failure => ({failure}));
  if (mine !== turn) return; // overtaken
  apply?.();
  loaded ||= !failure;
  problem = failure;
  draw();
  if (problem?.status !== 401 && !document.hidden) timer = setTimeout(refresh, Math.max(page.pause(), 5 * (performance.now() - began) * !problem));
}

function signIn() {
  const enter = submitted(form => {
    setToken(form.get('token').trim().replace(/.*#token=/, ''));
    refresh();
  });
  return h('form.panel.sign-in', {key: 'sign-in', onsubmit: enter},
    h('h1', {}, 'Enter the token'),
    h('p.dim', {}, 'Open the link that ', h('code', {}, 'serve'), ' printed, or enter its ', h('code', {}, 'WINDROW_TOKEN'), '. It is kept until you close the tab.'),
    field('Token', h('input', {name: 'token', type: 'password', required: true, autofocus: true, autocomplete: 'off'})),
    hasToken() && h('p.refused', {role: 'alert'}, 'That token is not this server’s. A generated one changes with each start.'),
    h('button.primary', {}, 'Continue'));
}

function route() {
  if (location.hash.startsWith('#token=')) {
    setToken(location.hash.slice('#token='.length));
    history.replaceState(null, '', '#/');
  }
  const [path, query] = location.hash.slice(1).split('?');
  const [, section, id] = path.split('/');
  const make = section === 'runs' && /^\d+$/.test(id) ? runPage : section === 'jobs' ? jobsPage : section === 'workers' ? workersPage : runsPage;
  const key = make === runsPage ? 'runs' : path;
  if (page && page.key !== key) {
    main.focus({preventScroll: true});
    scrollTo(0, 0);
  }
  page = {key, ...make({id, query: new URLSearchParams(query), draw, refresh})};
  loaded = false;
  const current = make === runPage ? 'runs' : key.replace('/', '');
  for (const link of document.querySelectorAll('nav a')) link.ariaCurrent = link.dataset.page === current ? 'page' : null;
  refresh();
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  render(document.getElementById('theme'), `Theme: ${theme}`);
}

document.getElementById('theme').onclick = () => {
  const next = {auto: 'light', light: 'dark'}[document.documentElement.dataset.theme] ?? 'auto';
  localStorage.setItem('theme', next);
  setTheme(next);
};
setTheme(localStorage.getItem('theme') ?? 'auto');
addEventListener('hashchange', route);
document.addEventListener('visibilitychange', () => document.hidden || refresh());
route();
shareToken(refresh);
