// The token lasts as long as the tab. A new tab asks the open ones for it.
const tabs = new BroadcastChannel('windrow');
const token = () => sessionStorage.getItem('token');

export const hasToken = () => Boolean(token());
export const setToken = value => sessionStorage.setItem('token', value);

export function shareToken(received) {
  tabs.onmessage = ({data}) => {
    if (data.wanted && token()) tabs.postMessage({token: token()});
    if (data.token && !token()) {
      setToken(data.token);
      received();
    }
  };
  if (!token()) tabs.postMessage({wanted: true});
}

// A Problem is an answer that is not a success. Its status is 0 if none came.
export class Problem extends Error {
  constructor(status, {error, hint, id}) {
    super(error);
    Object.assign(this, {status, hint, id});
  }
}

async function call(path, options = {}) {
  if (!/^[!-~]+$/.test(token() ?? '')) throw new Problem(401, {});
  const headers = {Authorization: `Bearer ${token()}`, 'Content-Type': 'application/json'};
  const signal = AbortSignal.timeout(options.method ? 100_000 : 15_000);
  const response = await fetch(`api/v1/${path}`, {...options, headers, signal}).catch(() => {
    throw new Problem(0, {error: 'The server does not answer.'});
  });
  if (response.ok) return response;
  throw new Problem(response.status, await response.json().catch(() => ({error: `The server answered ${response.status}.`})));
}

export const queryString = query => new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0)).toString();

export const get = async (path, query = {}) => (await call(`${path}?${queryString(query)}`)).json();
export const post = async (path, body) => (await call(path, {method: 'POST', body: JSON.stringify(body)})).json();

export async function download(path, name) {
  const href = URL.createObjectURL(await (await call(path)).blob());
  Object.assign(document.createElement('a'), {href, download: name}).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
