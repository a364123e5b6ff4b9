import {get} from './api.js';
import {h} from './dom.js';
import {count, duration, percent, plural} from './format.js';
import {badge, bar, button, panel, table, tone} from './parts.js';

const mostCells = 500, mostTiles = 48, mostRows = 8;

// The marks of the map, from the most telling on: the class, the count in a cell, and the words.
const marks = [
  ['failed', 'failed', 'failed'], ['silent', 'silent', 'owner silent'], ['straggler', 'stragglers', 'straggling'],
  ['taken', 'taken_over', 'taken over'], ['running', 'running', 'running'], ['done', 'completed', 'done'],
];

export function partitionsPanel(path, app) {
  let map, stepName, picked, listed, cursor = 0, expanded;

  const pick = cell => {
    picked = cell && cell.first !== picked?.first ? {...cell, step: stepName} : null;
    app.refresh();
  };

  // One cell is in the tab order, and the arrow keys move among them.
  function move(event) {
    const cells = [...event.currentTarget.children];
    const across = cells.filter(cell => cell.offsetTop === cells[0].offsetTop).length;
    const by = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Home: -Infinity, End: Infinity}[event.key];
    if (by === undefined) return;
    event.preventDefault();
    cursor = Math.min(Math.max(cells.indexOf(event.target) + by, 0), cells.length - 1);
    app.draw();
    cells[cursor].focus();
  }

  function cellView(cell, i, tiles) {
    const present = marks.filter(([, key]) => cell[key]);
    const states = present.map(([, key, words]) => cell.partitions > 1 ? `${cell[key]} ${words}` : words);
    const label = [`${range(cell)}: ${percent(cell.progress)}`, ...states, cell.worker].filter(Boolean).join(', ');
    return h('button.cell', {
      type: 'button', class: present.map(([name]) => name).filter(name => name !== 'done' || cell.completed === cell.partitions).join(' '),
      '--share': cell.progress, title: label, 'aria-label': label, 'aria-pressed': String(cell.first === picked?.first),
      tabindex: i === cursor ? 0 : -1, onclick: () => pick(cell),
    }, tiles && [h('b', {}, cell.first), h('span', {}, cell.running ? percent(cell.progress) : '')]);
  }

  function rows() {
    const all = listed ?? map.notable, shown = listed || expanded ? all : all.slice(0, mostRows);
    return [
      all.length > 0 && table(columns, shown, p => p.number),
      listed && h('footer', {}, h('span.dim', {}, range(picked), listed.length < picked.partitions && `, the first ${listed.length}`), button('Clear', () => pick(null))),
      shown.length < all.length && h('footer', {}, button(`Show ${all.length - shown.length} more`, () => { expanded = true; app.draw(); })),
    ];
  }

  return {
    async load(step) {
      const cell = picked?.step === step?.name ? picked : null;
      const [cells, some] = await Promise.all([
        step?.partitions && get(`${path}/map`, {step: step.name, cells: mostCells}),
        cell && get(`${path}/partitions`, {step: step.name, from: cell.first, limit: Math.min(cell.partitions, 100)}),
      ]);
      return () => {
        if (step?.name !== stepName) cursor = 0;
        [map, stepName, picked, listed] = [cells, step?.name, cell, some?.partitions];
      };
    },
    view() {
      if (!map?.cells?.length) return panel('Partitions', null, h('p.blank', {}, 'This step has no plan.'));
      const {cells} = map, sum = key => cells.reduce((n, cell) => n + (cell[key] ?? 0), 0);
      const tiles = cells.length <= mostTiles, each = cells[0].partitions;
      const waiting = sum('partitions') - sum('completed') - sum('running') - sum('failed');
      const legend = [...marks.map(([name, key, words]) => [name, sum(key), words]).reverse(), ['waiting', waiting, 'waiting']];
      return panel('Partitions', `${count(sum('completed'))} of ${count(sum('partitions'))} done${each > 1 ? ` · ${count(each)} to a square` : ''}`,
        h('.map', {class: tiles ? 'tiles' : cells.length <= 200 && 'roomy', role: 'toolbar', 'aria-label': plural(sum('partitions'), 'partition'), onkeydown: move},
          cells.map((cell, i) => cellView(cell, i, tiles))),
        h('ul.legend', {}, legend.filter(([, n]) => n).map(([name, n, words]) => h('li', {}, h('i.cell', {class: name}), h('b', {}, count(n)), words))),
        rows());
    },
  };
}

const range = cell => cell.partitions > 1 ? `Partitions ${count(cell.first)} to ${count(cell.first + cell.partitions - 1)}` : `Partition ${cell.first}`;

function condition(p) {
  if (p.status === 'PENDING' && p.takeovers) return badge('taken', 'Lost its owner');
  return h('span.badges', {title: p.error},
    p.silent ? badge('FAILED', 'Owner silent') : p.straggler ? badge('stuck', 'Straggling') : (!p.takeovers || p.status === 'FAILED') && badge(p.status),
    p.takeovers > 0 && badge('taken', p.takeovers > 1 ? `Taken over ${p.takeovers}×` : 'Taken over'));
}

const columns = [
  ['#', 'number', p => p.number],
  ['State', '', condition],
  ['Owner', 'fill', p => h('code', {title: p.worker}, p.status === 'PENDING' ? '–' : p.worker)],
  ['Progress', 'wide', p => h('span.gauge', {class: tone(p.straggler ? 'stuck' : p.takeovers ? 'taken' : p.status)}, bar(p.progress, `Progress of partition ${p.number}`), percent(p.progress))],
  ['Read', 'number wide', p => count(p.read)],
  ['Time', 'number', p => p.seconds ? duration(p.seconds) : '–'],
];
