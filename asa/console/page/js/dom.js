// Building the page. A string only ever becomes a text node or an attribute's value.

export const $ = (id) => document.getElementById(id);

/** h("p.muted", {title: "…"}, "text", child) makes an HTML element. The attributes are optional. */
export const h = (spec, ...rest) => build("http://www.w3.org/1999/xhtml", spec, rest);

/** svg is h for SVG. */
export const svg = (spec, ...rest) => build("http://www.w3.org/2000/svg", spec, rest);

function build(namespace, spec, rest) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElementNS(namespace, tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...rest.flat(2).filter(Boolean).map((c) => (c instanceof Node ? c : legible(c))));
  return element;
}

/** legible shows the characters that could hide or reorder the text around them. */
export function legible(text) {
  return String(text).replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
}

/** setText changes nothing if the text is the same, so a screen reader says it once. */
export function setText(element, text) {
  if (element.textContent !== legible(text)) element.textContent = legible(text);
}

const drawn = new WeakMap();

/**
 * sync makes the children of parent match items, each of which has a key.
 * Only an item that has changed is drawn again, so what a person is typing stays,
 * and the focus goes back to where it was.
 */
export function sync(parent, items, draw) {
  const old = new Map([...parent.children].map((child) => [drawn.get(child).key, child]));
  const focused = parent.contains(document.activeElement) && document.activeElement;
  let refocus = focused;
  const children = items.map((item) => {
    const state = JSON.stringify(item);
    const before = old.get(item.key);
    if (before && drawn.get(before).state === state) return before;
    const child = draw(item);
    drawn.set(child, { key: item.key, state });
    if (focused && before?.contains(focused)) refocus = twin(focused, before, child);
    return child;
  });
  const kept = new Set(children);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  children.forEach((child, i) => parent.children[i] === child || parent.insertBefore(child, parent.children[i] ?? null));
  if (refocus && refocus !== document.activeElement) refocus.focus({ preventScroll: true });
}

// The focus never moves to a button that does something else.
function twin(focused, before, after) {
  if (focused === before) return after;
  if (focused === before.firstElementChild) return after.firstElementChild;
  return [...after.querySelectorAll(focused.localName)].find((e) => e.textContent === focused.textContent);
}
