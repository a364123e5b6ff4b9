// Pages describe elements with h, and render changes only what differs, so that
// focus, selection and open details outlive each refresh. A string is only ever text.

export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split('.');
  const names = [...classes, props?.class].filter(Boolean).join(' ');
  return {tag: tag || 'div', props: {...props, class: names || null}, children};
}

const described = new WeakMap(); // element → the description that it last had

export function render(parent, ...children) {
  // What is absent keeps its place, so that its siblings keep theirs.
  const wanted = children.flat(Infinity).map(child => child?.tag ? child : String(child || child === 0 ? child : ''));
  const old = [...parent.childNodes];
  const keyOf = node => described.get(node)?.props.key;
  const keyed = new Map(old.map(node => [keyOf(node), node]));
  const nodes = wanted.map((want, i) => {
    const key = want.props?.key;
    const reusable = key === undefined ? old[i] && keyOf(old[i]) === undefined && old[i] : keyed.get(key);
    return typeof want === 'string' ? text(reusable, want) : element(reusable, want);
  });
  const kept = new Set(nodes);
  old.filter(node => !kept.has(node)).forEach(node => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function text(node, value) {
  if (!(node instanceof Text)) return new Text(value);
  if (node.data !== value) node.data = value;
  return node;
}

function element(node, want) {
  if (described.get(node)?.tag !== want.tag) node = document.createElement(want.tag);
  const had = described.get(node)?.props ?? {};
  for (const name of Object.keys({...had, ...want.props})) {
    const value = want.props[name];
    if (name === 'key' || value === had[name]) continue;
    if (name.startsWith('on')) node[name] = value;
    else if (name.startsWith('--')) node.style.setProperty(name, value ?? '');
    else if (value === false || value == null) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? '' : value);
    // Once a control has been used, it no longer follows these attributes.
    if (name === 'value' || name === 'selected') node[name] = value ?? '';
  }
  described.set(node, want);
  render(node, want.children);
  return node;
}
