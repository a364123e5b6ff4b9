import {download, get} from './api.js';
import {h} from './dom.js';
import {baseName, count, plural} from './format.js';
import {button, panel, problemNotice} from './parts.js';

const pageSize = 10;
// Line numbers cost the server a read of the input, so a growing list is not fetched at every refresh.
const growingPause = 10_000;

const totalOf = run => run.steps.reduce((n, step) => n + step.rejected, 0);

export function rejectsPanel(path, app) {
  const cursors = []; // of the pages before this one
  let page, fetched, refused;

  const turn = change => () => {
    change();
    fetched = null;
    app.refresh();
  };

  const save = reject => () => download(`${path}/rejects/${reject.id}`, `reject-${reject.id}.txt`).catch(problem => {
    refused = problem;
    app.draw();
  });

  const entry = reject => h('details.reject', {key: reject.id},
    h('summary', {}, h('span.place', {title: reject.place}, baseName(reject.input) + reject.place.slice(reject.input.length)), h('span.reason', {}, reject.reason), h('span.dim.wide', {}, reject.step)),
    h('.body', {},
      h('pre.raw', {tabindex: 0}, visible(reject.raw)),
      h('.line', {},
        h('span.dim', {}, [`Rejected in the ${reject.phase} phase`, plural(reject.raw_size, 'byte'), reject.cut && 'only the start is shown', reject.raw_base64 && 'not UTF-8'].filter(Boolean).join(' · ')),
        button('Download', save(reject)))));

  return {
    async load(run) {
      const total = totalOf(run);
      const current = fetched && (fetched.total === total || !run.ended_at && Date.now() - fetched.at < growingPause);
      if (!total || current) return () => {};
      const answer = await get(`${path}/rejects`, {after: cursors.at(-1), limit: pageSize});
      return () => [page, fetched] = [{...answer, skipped: cursors.length * pageSize}, {total, at: Date.now()}];
    },
    view: run => totalOf(run) > 0 && page && panel('Rejects', `${plural(totalOf(run), 'record')} set aside`,
      problemNotice('Cannot download the record', refused),
      h('div', {}, page.rejects.map(entry)),
      (page.next || page.skipped > 0) && h('footer', {},
        h('span.dim', {}, `${count(page.skipped + 1)} to ${count(page.skipped + page.rejects.length)}`),
        button('Previous', turn(() => cursors.pop()), {disabled: !page.skipped}),
        button('Next', turn(() => cursors.at(-1) === page.next || cursors.push(page.next)), {disabled: !page.next}))),
  };
}

// visible spells out the characters that show as nothing or reorder their neighbours: they are often the fault.
const visible = raw => raw.split(/((?![\n\t])[\p{Cc}\p{Cf}])/u).map((part, i) =>
  i % 2 ? h('mark', {}, `U+${part.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}`) : part);
