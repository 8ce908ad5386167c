// DOM construction. Strings always become text nodes, so no document or query is ever parsed as markup.

export const getElement = (id) => document.getElementById(id);

/** Example: `createHtml("a.row", {href, onclick}, "text", child)`. Null and false values are omitted. */
export const createHtml = (...args) => createElement("http://www.w3.org/1999/xhtml", ...args);
export const createSvg = (...args) => createElement("http://www.w3.org/2000/svg", ...args);

function createElement(namespace, selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else setAttribute(element, name, value);
  }
  element.append(...flattenChildren(children));
  return element;
}

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export function setAttribute(element, name, value) {
  if (value === null || value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

/** Replace an element's contents. The focus moves to the new element with the `data-key` of the one that had it. */
export function setChildren(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...flattenChildren(children));
  if (key) element.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

const ICONS = {
  yes: "m5 12.5 4.5 4.5L19 7.5",
  no: "M6.5 6.5l11 11m0-11-11 11",
  odds: "M4 8h11m-3-3 3 3-3 3M20 16H9m3-3-3 3 3 3",
};

export const createIcon = (name) =>
  createSvg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, createSvg("path", { d: ICONS[name] }));

export function createMeter(fraction) {
  const bar = createHtml("span.meter", { "aria-hidden": "true" });
  bar.style.setProperty("--fraction", fraction);
  return bar;
}

export const createEmptyState = (heading, text, ...children) =>
  createHtml("div.empty-state", {}, createHtml("h2", {}, heading), createHtml("p", {}, text), children);

export const createDefinitionList = (entries) =>
  createHtml(
    "dl",
    {},
    Object.entries(entries).map(([term, text]) => [createHtml("dt", {}, term), createHtml("dd", {}, text)]),
  );

export const createSection = (heading, ...contents) => [createHtml("h2.label", {}, heading), contents];

/** Send `message` to screen readers through the live region. */
export function announce(message) {
  getElement("announcer").textContent = message;
}
