const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const moment = new Intl.DateTimeFormat(undefined, {dateStyle: 'medium', timeStyle: 'long'});

export const count = n => whole.format(n);
export const compact = n => short.format(n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const percent = share => `${Math.floor(share * 100 + 1e-9)}%`;
export const instant = time => moment.format(new Date(time));
export const baseName = path => path.slice(path.lastIndexOf('/') + 1);

export function duration(seconds) {
  if (seconds > 0 && seconds < 0.1) return `${Math.ceil(seconds * 1000)}ms`;
  if (seconds < 10) return `${+seconds.toFixed(seconds < 1 ? 2 : 1)}s`;
  const s = Math.round(seconds);
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s % 3600 / 60)}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s % 86400 / 3600)}h`;
}

export function ago(time) {
  const seconds = (Date.now() - new Date(time)) / 1000;
  return seconds < 60 ? 'just now' : `${duration(seconds).split(' ')[0]} ago`;
}

// paramPairs lists stored parameters as [name, text], a file by its name or by its whole location.
export function paramPairs(params, fileName = baseName) {
  const word = value => value?.location ? fileName(value.location) : typeof value === 'object' ? JSON.stringify(value) : String(value);
  // A job that carries its definition stores name=value words and its files, beside bookkeeping.
  const {values = [], files, shares, ...others} = params ?? {};
  const pairs = [values].flat().map(pair => String(pair).split(/=(.*)/s, 2));
  const defined = !Object.keys(others).length && (files || !shares) && pairs.every(pair => pair.length === 2);
  const entries = defined ? [['files', files], ...pairs] : Object.entries(params);
  return entries
    .map(([name, value]) => [name, [value ?? []].flat().filter(v => v?.location !== '').map(word).join(', ')])
    .filter(([, text]) => text);
}
