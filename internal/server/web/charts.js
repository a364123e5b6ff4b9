import {h} from './dom.js';
import {compact, count, duration, percent, plural} from './format.js';
import {panel, runLink} from './parts.js';

const mostBars = 60, fewestBars = 12;
const barSeconds = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];

// rates cuts a rising count into bars of equal time, taking it to rise evenly between samples.
function rates(samples) {
  const start = samples[0].seconds, end = samples.at(-1).seconds;
  const width = barSeconds.find(seconds => (end - start) / seconds <= mostBars) ?? (end - start) / mostBars;
  const readAt = seconds => {
    const i = Math.max(samples.findIndex(sample => sample.seconds >= seconds), 1);
    const [a, b] = [samples[i - 1], samples[i]];
    return a.read + (b.read - a.read) * (seconds - a.seconds) / (b.seconds - a.seconds || 1);
  };
  // A short last bar would be mostly noise, so it joins the one before.
  const bars = Math.max(Math.floor((end - start) / width), 1);
  return {width, start, bars: Array.from({length: bars}, (_, i) => {
    const from = start + i * width, to = i === bars - 1 ? end : from + width;
    return {from, rate: Math.max(readAt(to) - readAt(from), 0) / (to - from)};
  })};
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find(n => n * unit >= value) * unit;
}

export function throughput(run, step) {
  const chart = (...body) => panel('Throughput', 'records read per second', body);
  if (step.execution && step.execution !== run.id) return chart(h('p.blank', {}, 'This step ran in ', runLink(step.execution), '.'));
  const samples = run.samples.filter(sample => sample.step === step.name);
  const began = (new Date(step.started_at) - new Date(run.started_at)) / 1000;
  if (step.started_at && run.attempts[0].id === run.id) samples.unshift({seconds: began, read: 0});
  // Nothing is sampled while a step is stuck, which has to show as a gap.
  if (samples.length && began + step.seconds > samples.at(-1).seconds) samples.push({seconds: began + step.seconds, read: step.read});
  if (samples.length < 2 || !step.read) return chart(h('p.blank', {}, 'No records have been read.'));

  const {width, start, bars} = rates(samples);
  if (bars.length === 1 && step.status !== 'STARTED') {
    return chart(h('p.blank', {}, `Too brief to chart: ${count(Math.round(bars[0].rate))} records a second, for ${duration(step.seconds)}.`));
  }
  const peak = Math.max(...bars.map(b => b.rate), 1), top = roundUp(peak), slots = Math.max(bars.length, fewestBars);
  return chart(h('.chart', {role: 'img', 'aria-label': `Throughput of ${step.name}, at most ${count(Math.round(peak))} records a second`},
    h('.y', {}, [top, top / 2, 0].map(value => h('span', {}, compact(value)))),
    h('.bars', {'--slots': slots}, bars.map(({from, rate}) =>
      h('span', {'--share': rate / top, title: `${count(Math.round(rate))} records/s at ${duration(from)}`}))),
    h('.x', {}, [0, 0.5, 1].map(share => h('span', {}, duration(Math.round(start + share * slots * width)))))));
}

export function timeSplit(step) {
  const phases = [['Read', step.read_seconds], ['Process', step.process_seconds], ['Write', step.write_seconds]];
  const total = phases.reduce((sum, [, seconds]) => sum + seconds, 0);
  const aside = ['summed over workers', step.rollbacks > 0 && ` · ${plural(step.rollbacks, 'rollback')}`];
  if (!total) return panel('Where the time goes', null, h('p.blank', {}, 'No chunk has been timed.'));
  return panel('Where the time goes', aside, h('.split', {},
    h('.shares', {}, phases.map(([name, seconds]) => h('span', {class: name.toLowerCase(), '--share': seconds / total}))),
    h('dl', {}, phases.map(([name, seconds]) => h('div', {class: name.toLowerCase()},
      h('dt', {}, name), h('dd', {}, h('b', {}, percent(seconds / total + 0.005)), h('span.dim', {}, ` ${duration(seconds)}`)))))));
}
