import {h} from './dom.js';
import {compact, duration, percent} from './format.js';
import {badge, bar, tone} from './parts.js';

// flow draws a job's tree, with a button for each step.
export function flow(run, selected, choose) {
  const steps = new Map(run.steps.map(step => [step.name, step]));
  const group = (label, ...content) => h('.group', {}, h('span.label', {}, label), content);
  const lane = (label, node) => h('.lane', {}, label && h('span.label', {}, label), draw(node) ?? h('span.dim', {}, 'nothing'));

  function draw({kind, name, labels, children = []}) {
    switch (kind) {
      case 'step':
        return steps.has(name) ? card(steps.get(name)) : null; // the engine's own steps show only while they matter
      case 'seq': {
        const drawn = children.map(draw).filter(Boolean);
        return drawn.length > 1 ? h('.seq', {}, drawn.map(item => h('.then', {}, item))) : drawn[0];
      }
      case 'staged':
        return group('Staged, then published at once', draw(children[0]));
      case 'parallel':
        return group('In parallel', children.map(child => lane(null, child)));
      case 'switch':
        return group(`Decided by ${name}`, children.map((child, i) => lane(labels[i], child)));
      default:
        return group(kind === 'recover' ? 'Recovers from a failure' : 'Handles a failure', lane('first', children[0]), lane('if it fails', children[1]));
    }
  }

  function card(step) {
    const share = step.status === 'COMPLETED' ? 1 : step.progress;
    const skipped = step.status === 'PENDING' && run.ended_at;
    const facts = step.status === 'PENDING' ? [] : [share < 1 && percent(share), step.read > 0 && `${compact(step.read)} read`, duration(step.seconds)];
    return h('button.step', {type: 'button', class: tone(step.status), 'aria-pressed': String(step.name === selected), title: step.error, onclick: () => choose(step.name)},
      h('span.line', {}, h('b', {}, step.name), skipped ? badge('PENDING', 'Not run') : badge(step.status)),
      bar(share, `Progress of ${step.name}`),
      h('span.note', {}, facts.filter(Boolean).join(' · ')));
  }

  return h('section.flow', {'aria-label': 'Flow'}, draw(run.flow));
}
