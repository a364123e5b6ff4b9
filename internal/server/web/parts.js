// The pieces that several pages share.
import {h} from './dom.js';
import {ago, instant, paramPairs} from './format.js';

export const statusWords = {
  PENDING: 'Waiting', STARTING: 'Starting', STARTED: 'Running', STOPPING: 'Stopping',
  STOPPED: 'Stopped', FAILED: 'Failed', COMPLETED: 'Completed', ABANDONED: 'Abandoned',
};

export const tone = status => `is-${status.toLowerCase()}`;
export const badge = (status, words = statusWords[status]) => h('span.badge', {class: tone(status)}, words);

export function runBadge(run) {
  if (run.orphaned) return badge('stuck', 'No manager');
  return run.waiting && run.status === 'STARTED' ? badge('stuck', 'Held up') : badge(run.status);
}

export const bar = (share, label) => h('span.bar',
  {role: 'progressbar', 'aria-label': label, 'aria-valuenow': Math.floor(share * 100), '--share': share});

export const when = time => h('time', {datetime: time, title: instant(time)}, ago(time));
export const runLink = (id, ...content) => h('a', {href: `#/runs/${id}`}, content.length ? content : `run ${id}`);

export const params = run => h('span.params', {}, paramPairs(run.params).map(([name, text]) =>
  h('span', {}, h('span.dim', {}, `${name}=`), text)));

export const notice = (status, title, ...body) =>
  h('.notice', {class: tone(status), role: status === 'FAILED' ? 'alert' : 'status'}, h('strong', {}, title), body);

export const cause = (message, hint) => [h('pre.cause', {}, message), hint && h('p.hint', {}, h('b', {}, 'Next: '), hint)];

export const problemNotice = (title, problem) => problem &&
  notice('FAILED', title, cause(problem.message, problem.hint), problem.id && h('p', {}, runLink(problem.id, `See run ${problem.id}`)));

export const empty = (title, ...body) => h('.empty', {}, h('strong', {}, title), h('p', {}, body));

export const panel = (title, aside, ...body) =>
  h('section.panel', {'aria-label': title}, h('header', {}, h('h2', {}, title), h('.aside', {}, aside)), body);

// table takes columns of [heading, classes, cell], where cell makes the content for a row.
export const table = (columns, rows, keyOf) => h('.scroll', {}, h('table', {},
  h('thead', {}, h('tr', {}, columns.map(([heading, classes]) => h('th', {class: classes, scope: 'col'}, heading)))),
  h('tbody', {}, rows.map(row => h('tr', {key: keyOf(row)}, columns.map(([, classes, cell]) => h('td', {class: classes}, cell(row))))))));

export const button = (label, onclick, props) => h('button', {type: 'button', onclick, ...props}, label);

export const field = (label, control, help) => h('label.field', {}, h('span', {}, label), control, help && h('small', {}, help));

// submitted makes a form's handler of a function that takes its values.
export const submitted = handle => event => {
  event.preventDefault();
  handle(new FormData(event.target));
};
