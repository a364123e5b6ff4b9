import {get, post} from './api.js';
import {throughput, timeSplit} from './charts.js';
import {h} from './dom.js';
import {flow} from './flow.js';
import {compact, count, duration, instant, paramPairs, percent, plural} from './format.js';
import {partitionsPanel} from './partitions.js';
import {badge, button, cause, field, notice, panel, params, problemNotice, runBadge, runLink, submitted, when} from './parts.js';
import {rejectsPanel} from './rejects.js';

export function runPage(app) {
  const path = `executions/${app.id}`;
  const partitions = partitionsPanel(path, app), rejects = rejectsPanel(path, app);
  let run, step, chosen, asking, busy, refused;

  async function act(verb, body) {
    if (busy) return;
    busy = true;
    app.draw();
    try {
      location.hash = `#/runs/${(await post(`${path}/${verb}`, body)).id}`;
      asking = refused = null;
    } catch (problem) {
      refused = {verb, problem};
    }
    busy = false;
    app.refresh();
  }

  const ask = verb => () => {
    asking = verb;
    refused = null;
    app.draw();
    document.querySelector(verb ? '.confirm button' : '.actions button')?.focus();
  };

  const choose = name => {
    chosen = name;
    app.refresh();
  };

  function confirmation() {
    const {question, detail, label, fields} = questions[asking];
    const send = form => act(asking, form.get('max_rejects') ? {max_rejects: Number(form.get('max_rejects'))} : {});
    return h('form.panel.confirm', {key: asking, onsubmit: submitted(send), onkeydown: event => void (event.key === 'Escape' && ask(null)())},
      h('.text', {}, h('strong', {}, `${question} run ${run.id}?`), h('p.dim', {}, detail)), fields,
      h('.buttons', {}, h('button', {class: asking === 'abandon' ? 'danger' : 'primary', 'aria-busy': busy && 'true'}, label), button('Cancel', ask(null))));
  }

  return {
    title: () => `${run.job} #${run.id}`,
    pause: () => run?.ended_at ? 5000 : 1000,
    async load() {
      const fresh = await get(`${path}/activity`);
      const shown = fresh.steps.find(s => s.name === chosen) ?? mostTelling(fresh.steps);
      const parts = await Promise.all([partitions.load(shown), rejects.load(fresh)]);
      return () => {
        [run, step] = [fresh, shown];
        parts.forEach(apply => apply());
      };
    },
    view: () => [
      h('.heading', {},
        h('.title', {},
          h('.line', {}, h('h1', {}, run.job, h('span.dim', {}, ` #${run.id}`)), runBadge(run)),
          h('.meta', {}, h('span', {}, 'Started ', when(run.started_at)), h('span', {}, `${run.ended_at ? 'Took' : 'Running for'} ${duration(run.seconds)}`), params(run))),
        h('.actions.end', {}, verbsFor(run).map(verb =>
          button(questions[verb].question, ask(verb), {key: verb, class: verb === 'restart' && 'primary', 'data-verb': verb})))),
      verbsFor(run).includes(asking) && confirmation(),
      refused && problemNotice(`Cannot ${refused.verb} this run`, refused.problem),
      notices(run),
      flow(run, step?.name, choose),
      step && [
        step.error && step.status === 'FAILED' && !run.error?.includes(step.error) && notice('FAILED', `Step ${step.name} failed`, cause(step.error)),
        figures(run, step),
        h('.columns', {}, partitions.view(), h('.stack', {}, throughput(run, step), timeSplit(step))),
      ],
      rejects.view(run),
      details(run),
    ],
  };
}

const questions = {
  stop: {question: 'Stop', label: 'Stop the run', detail: 'Workers commit what they have. You can restart it from there.'},
  restart: {
    question: 'Restart', label: 'Restart the run', detail: 'It goes on from its checkpoints, as a new run.',
    fields: field('Rejects to allow', h('input', {name: 'max_rejects', type: 'number', min: 0, placeholder: 'as before'})),
  },
  abandon: {question: 'Abandon', label: 'Abandon for good', detail: 'Its staging tables and private files are removed, and it can never be resumed.'},
};

const successor = run => run.attempts.find(attempt => attempt.id > run.id);

function verbsFor(run) {
  if (!run.ended_at) return run.orphaned ? ['abandon', 'stop'] : run.status === 'STOPPING' ? [] : ['stop'];
  return ['FAILED', 'STOPPED'].includes(run.status) && !successor(run) ? ['abandon', 'restart'] : [];
}

// mostTelling is the step that someone who opens the run most likely wants to see.
function mostTelling(steps) {
  const first = status => steps.find(step => step.status === status);
  return first('STARTED') ?? first('FAILED') ?? first('STOPPED') ?? steps.toSorted((a, b) => b.read - a.read)[0];
}

function notices(run) {
  const next = successor(run);
  return [
    run.error && notice('FAILED', 'This run failed', cause(run.error, run.hint)),
    run.orphaned && notice('stuck', 'This run has lost its manager', h('p', {}, 'A resident manager that knows the job will adopt it, and so will the command that began it.')),
    run.waiting && !run.ended_at && notice('stuck', 'This run is held up', h('pre.cause', {}, run.waiting)),
    next && notice('PENDING', ['Restarted as ', runLink(next.id)], h('p', {}, 'The partitions and rejects below include what has happened since.')),
  ];
}

function figures(run, step) {
  const pace = run.paces.find(p => p.step === step.name);
  const figure = (label, value, note, classes) => h('.stat', {class: classes}, h('dt', {}, label), h('dd', {'data-figure': label}, value), h('dd.note', {}, note));
  const share = n => !step.read || !n ? '' : n / step.read < 0.001 ? 'under 0.1% of read' : `${+(100 * n / step.read).toFixed(1)}% of read`;
  const running = step.status === 'STARTED' && !run.ended_at;
  return h('dl.panel.stats', {'aria-label': `Step ${step.name}`},
    figure('Progress', percent(step.status === 'COMPLETED' ? 1 : step.progress), step.name),
    running
      ? figure('Time left', pace?.seconds_left == null ? '–' : duration(pace.seconds_left), pace ? `at ${compact(Math.round(pace.records_per_second))} records/s` : 'measuring')
      : figure('Time', step.started_at ? duration(step.seconds) : '–', step.execution && step.execution !== run.id && `in run ${step.execution}`),
    figure('Read', count(step.read), step.commits > 0 && `in ${plural(step.commits, 'commit')}`),
    figure('Written', count(step.written), step.new === undefined ? share(step.written) : `${count(step.new)} new, ${count(step.changed)} changed`),
    figure('Filtered', count(step.filtered), share(step.filtered)),
    figure('Rejected', count(step.rejected), share(step.rejected), step.rejected > 0 && 'warn'));
}

function details(run) {
  const facts = [
    ...paramPairs(run.params, location => location).map(([name, text]) => [name, h('code', {}, text)]),
    run.targets.length > 0 && ['Publishes', run.targets.map(target => h('div', {}, h('code', {}, target)))],
    ['Started', instant(run.started_at)],
    run.ended_at && ['Ended', instant(run.ended_at)],
    run.attempts.length > 1 && ['Attempts', h('.attempts', {}, run.attempts.map(a => h('span', {}, runLink(a.id, `#${a.id}`), badge(a.status))))],
  ];
  return panel('Details', null, h('dl.facts', {}, facts.filter(Boolean).map(([name, value]) => [h('dt', {}, name), h('dd', {}, value)])));
}
