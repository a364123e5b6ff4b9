import {h} from './dom.js';
import {compact, duration, percent} from './format.js';
import {badge, bar, tone} from './parts.js';

// flow draws a job's tree, with a button for each step.
export function flow(run, selected, choose) {
  const steps = new Map(run.steps.map(step => [step.name, step]));
  const group = (label, ...content) => h('.group', {}, h('span.label', {}, label), content);
  const choice = (label, ...lanes) => h('.group.choice', {}, h('span.label', {}, label), lanes);
  const lane = (label, node, passed) => h('.lane', {}, label && h('span.label', {}, label), draw(node, passed) ?? h('span.dim', {}, 'nothing'));
  const statuses = ({kind, name, children = []}) => kind === 'step' ? [steps.get(name)?.status].filter(Boolean) : children.flatMap(statuses);
  const begun = node => statuses(node).some(status => status !== 'PENDING');
  const completed = node => begun(node) && statuses(node).every(status => status === 'COMPLETED');

  // passed says that what has not begun below a node will not run: the flow has ended, gone on or gone another way.
  function draw({kind, name, labels, children = []}, passed) {
    switch (kind) {
      case 'step':
        return steps.has(name) ? card(steps.get(name), passed) : null; // the engine's own steps show only while they matter
      case 'seq': {
        const drawn = children.map((child, i) => draw(child, passed || children.slice(i + 1).some(begun))).filter(Boolean);
        return drawn.length > 1 ? h('.seq', {}, drawn.map(item => h('.then', {}, item))) : drawn[0];
      }
      case 'staged':
        return group('Staged, then published at once', draw(children[0], passed));
      case 'parallel':
        return group('In parallel', children.map(child => lane(null, child, passed)));
      case 'switch':
        return choice(`Decided by ${name}`, children.map((child, i) => lane(labels[i], child, passed || !begun(child) && children.some(begun))));
      default:
        return choice(kind === 'recover' ? 'A failure lets the run go on' : 'A failure still fails the run',
          lane('first', children[0], passed || statuses(children[1]).includes('STARTED')), lane('if it fails', children[1], passed || completed(children[0])));
    }
  }

  function card(step, passed) {
    const share = step.status === 'COMPLETED' ? 1 : step.progress;
    const skipped = step.status === 'PENDING' && passed;
    const facts = step.status === 'PENDING' ? [] : [share < 1 && percent(share), step.read > 0 && `${compact(step.read)} read`, duration(step.seconds)];
    return h('button.step', {type: 'button', class: tone(step.status), 'aria-pressed': String(step.name === selected), title: step.error, onclick: () => choose(step.name)},
      h('span.line', {}, h('b', {}, step.name), skipped ? badge('PENDING', 'Not run') : badge(step.status)),
      bar(share, `Progress of ${step.name}`),
      h('span.note', {}, facts.filter(Boolean).join(' · ')));
  }

  return h('section.flow', {'aria-label': 'Flow'}, draw(run.flow, Boolean(run.ended_at)));
}
