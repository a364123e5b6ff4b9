import {get, post} from './api.js';
import {h} from './dom.js';
import {empty, field, problemNotice, submitted} from './parts.js';

export function jobsPage({draw}) {
  let jobs, allowed, busy, refused;

  async function launch(job, form) {
    if (busy) return;
    const given = job.params.map(p => [p.name, form.get(`param:${p.name}`).split('\n').filter(Boolean)]);
    const body = {job: job.name, params: Object.fromEntries(given), again: form.has('again')};
    for (const name of ['max_rejects', 'partitions']) if (form.get(name)) body[name] = Number(form.get(name));
    [busy, refused] = [job.name, null];
    draw();
    try {
      location.hash = `#/runs/${(await post('executions', body)).id}`;
    } catch (problem) {
      refused = {job: job.name, problem};
    }
    busy = null;
    draw();
  }

  function input(p) {
    const props = {name: `param:${p.name}`, required: p.required, placeholder: p.default, spellcheck: 'false'};
    const many = p.type.endsWith('...'), choices = p.one_of ?? (p.type === 'bool' && ['true', 'false']);
    const place = p.type.startsWith('file') && (allowed.length ? `under ${allowed.join(' or ')}` : 'needs serve --allow-dir');
    const control = many ? h('textarea', {...props, rows: 2})
      : choices ? h('select', props, !p.default && h('option'), choices.map(choice => h('option', {selected: choice === p.default}, choice)))
      : h('input', props);
    return field([h('code', {}, p.name), h('span.dim', {}, ` ${p.type}${p.required ? ', required' : ''}`)], control,
      [p.help, many && 'one a line', place].filter(Boolean).join('; '));
  }

  const entry = job => h('details.job', {key: job.name, open: jobs.length === 1},
    h('summary', {}, h('b', {}, job.name), h('span.reason', {}, job.summary), h('span.dim.wide', {}, job.steps.join(', '))),
    h('form.body', {onsubmit: submitted(form => launch(job, form))},
      h('.fields', {}, job.params.map(input),
        field('Rejects to allow', h('input', {name: 'max_rejects', type: 'number', min: 0}), 'bad records that each step may set aside'),
        field('Partitions', h('input', {name: 'partitions', type: 'number', min: 1}), 'by default, one or more for each worker slot')),
      refused?.job === job.name && problemNotice('The run was not started', refused.problem),
      h('.line', {},
        h('label.check', {}, h('input', {type: 'checkbox', name: 'again'}), 'Start over, even if this run has completed or could resume'),
        h('.buttons', {}, h('a.button', {href: `#/?job=${encodeURIComponent(job.name)}`}, 'Past runs'),
          h('button.primary', {'aria-busy': busy === job.name && 'true'}, `Run ${job.name}`)))));

  return {
    title: () => 'Jobs',
    pause: () => 10_000,
    async load() {
      const answer = await get('jobs');
      return () => ({jobs, allowed} = answer);
    },
    view: () => [
      h('.heading', {}, h('h1', {}, 'Jobs'), h('span.dim', {}, 'Built into this program')),
      h('.panel', {}, jobs.length ? jobs.map(entry) : empty('No jobs', 'This program has none of its own.')),
    ],
  };
}
