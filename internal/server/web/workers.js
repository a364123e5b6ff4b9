import {get} from './api.js';
import {h} from './dom.js';
import {duration, plural} from './format.js';
import {empty, panel, runLink, table} from './parts.js';

const mostSlotsDrawn = 16;

const name = ['Name', '', w => [h('code', {}, w.name), w.crew && w.slots > 0 && h('span.dim', {}, ' embedded')]];
const jobs = w => w.jobs.map(job => job === '_defined' ? 'load, export, job files' : job).join(', ');
const up = ['Up', 'number wide', w => duration(Math.max(Math.round((Date.now() - new Date(w.started_at)) / 1000), 0))];

const slots = w => h('span.slots', {},
  w.slots <= mostSlotsDrawn && Array.from({length: w.slots}, (_, i) => h('i', {class: i < w.holds.length && 'busy'})),
  h('span', {}, `${w.holds.length} of ${w.slots}`));

const holds = w => w.holds.length ? w.holds.map(held =>
  h('div', {}, runLink(held.execution, `${held.job} #${held.execution}`), h('span.dim', {}, ` ${held.step}, partition ${held.partition}`))) : h('span.dim', {}, 'Idle');

export function workersPage() {
  let all;
  return {
    title: () => 'Workers',
    pause: () => 1000,
    async load() {
      const answer = await get('workers');
      return () => all = answer.workers;
    },
    view() {
      const [workers, managers] = ['worker', 'manager'].map(role => all.filter(w => w.role === role));
      const sum = of => workers.reduce((n, w) => n + of(w), 0);
      return [
        h('.heading', {}, h('h1', {}, 'Workers'), h('span.dim', {}, `${sum(w => w.holds.length)} of ${plural(sum(w => w.slots), 'slot')} busy`)),
        h('.panel', {}, workers.length
          ? table([name, ['Slots', 'wide', slots], ['Working on', 'wraps', holds], ['Jobs', 'fill wide dim', jobs], up], workers, w => w.name)
          : empty('No worker is up', 'Start one with the same database and NATS, unless a launcher starts them for each run.')),
        managers.length > 0 && panel('Resident managers', null, table([name, ['Jobs', 'fill dim', jobs], up], managers, w => w.name)),
      ];
    },
  };
}
