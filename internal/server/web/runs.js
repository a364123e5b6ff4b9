import {get, queryString} from './api.js';
import {h} from './dom.js';
import {compact, count, duration, percent} from './format.js';
import {badge, bar, empty, panel, params, runBadge, runLink, statusWords, submitted, table, when} from './parts.js';

const pageSize = 25;

export function runsPage({query}) {
  const filter = {job: query.get('job'), status: query.get('status'), before: query.get('before')};
  let overview, list, jobs;
  return {
    title: () => overview.live.length ? running(overview) : 'Runs',
    pause: () => overview?.live.length ? 1000 : 2000,
    async load() {
      const answers = await Promise.all([get('overview'), get('executions', {...filter, limit: pageSize}), jobs ?? get('jobs')]);
      return () => [overview, list, jobs] = answers;
    },
    view() {
      const filtered = filter.job || filter.status || filter.before;
      if (!filtered && !list.executions.length) return firstRun(jobs.jobs[0]);
      return [
        h('.heading', {}, h('h1', {}, 'Runs'), h('span.dim', {}, summary(overview)), h('a.button.end', {href: '#/jobs'}, 'Run a job')),
        overview.live.length > 0 && panel('Running now', null, overview.live.map(liveRow),
          overview.more_live && more('Newer runs are left out', 'STARTED', 'All running')),
        overview.failures.length > 0 && panel('Needs attention', 'Failed, and not yet restarted or abandoned', overview.failures.map(failureRow),
          overview.more_failures && more('Older failures need attention too', 'FAILED', 'All failed')),
        history(list, filter, [...jobs.jobs.map(job => job.name), ...list.executions.map(run => run.job)]),
      ];
    },
  };
}

const running = ({live, more_live}) => `${more_live ? 'Over ' : ''}${live.length} running`;
const more = (words, status, label) => h('footer', {}, h('span.dim', {}, words), h('a.button', {href: `#/?status=${status}`}, label));

function summary(overview) {
  const stuck = overview.live.filter(run => run.waiting || run.orphaned).length;
  return overview.live.length ? `${running(overview)}${stuck ? `, ${stuck} held up` : ''}` : 'Nothing is running';
}

const firstRun = job => [
  h('.heading', {}, h('h1', {}, 'Runs')),
  h('.panel', {}, empty('No runs yet', 'Every run on this database shows here, wherever it was started.',
    job && h('code.command', {}, ['manager run', job.name, ...job.params.filter(p => p.required).map(p => `${p.name}=…`)].join(' ')),
    h('a.button.primary', {href: '#/jobs'}, 'Run a job'))),
];

const identity = run => h('.identity', {}, runLink(run.id, h('b', {}, run.job), h('span.dim', {}, ` #${run.id}`)), params(run));

function liveRow(run) {
  const step = run.steps.find(s => s.status === 'STARTED');
  const pace = run.paces.find(p => p.step === step?.name);
  const figure = (value, label) => h('.figure', {}, h('b', {}, value), h('span.dim', {}, label));
  return h('.row.live', {key: run.id}, identity(run),
    h('.progress', {class: run.waiting || run.orphaned ? 'is-stuck' : 'is-started'},
      h('.line', {},
        h('span', {}, step?.name ?? 'Between steps', step && h('span.dim', {}, ` · step ${run.steps.indexOf(step) + 1} of ${run.steps.length}`)),
        step && h('b', {}, percent(step.progress))),
      bar(step?.progress ?? 0, `Progress of run ${run.id}`)),
    figure(pace ? compact(Math.round(pace.records_per_second)) : '–', 'records/s'),
    figure(pace?.seconds_left == null ? '–' : duration(pace.seconds_left), 'left in step'),
    runBadge(run),
    run.waiting && h('p.why', {}, run.waiting));
}

const failureRow = run => h('.row.failure', {key: run.id}, identity(run), h('p.excerpt', {}, run.error), h('span.dim', {}, when(run.ended_at)), badge(run.status));

function history({executions, next}, filter, jobNames) {
  const href = change => `#/?${queryString({...filter, before: null, ...change})}`;
  const apply = form => location.hash = href({job: form.get('job').trim(), status: form.get('status')});
  const filters = h('form.filters', {onsubmit: submitted(apply), onchange: event => apply(new FormData(event.currentTarget))},
    h('input', {name: 'job', type: 'search', list: 'job-names', placeholder: 'Any job', 'aria-label': 'Job', value: filter.job, autocomplete: 'off'}),
    h('datalist', {id: 'job-names'}, [...new Set(jobNames)].sort().map(value => h('option', {value}))),
    h('select', {name: 'status', 'aria-label': 'Status'}, h('option', {value: ''}, 'Any status'),
      Object.entries(statusWords).slice(1).map(([value, word]) => h('option', {value, selected: value === filter.status}, word))));
  const columns = [
    ['Run', '', run => runLink(run.id, `#${run.id}`)],
    ['Job', 'name', run => runLink(run.id, run.job)],
    ['Status', '', runBadge],
    ['Parameters', 'fill wide', params],
    ['Started', 'number wide', run => when(run.started_at)],
    ['Time', 'number', run => duration(run.seconds)],
  ];
  return panel('History', filters,
    executions.length ? table(columns, executions, run => run.id) : empty('No run matches', h('a', {href: '#/'}, 'Clear the filters')),
    (next || filter.before) && h('footer', {}, h('span.dim', {}, `${count(executions.length)} shown`),
      filter.before && h('a.button', {href: href()}, 'Newest'), next && h('a.button', {href: href({before: next})}, 'Older')));
}
