// Shared chart helpers: a responsive figure, scales, ticks and SVG text.

import { createHtml, createSvg, setAttribute } from "../dom.js";

const CHARACTER_WIDTH = 6.4;

/** Create a figure that calls `draw(width)` on each resize for `{height, shapes}`, and optionally a larger `width`. */
export function createChart(description, draw) {
  const figure = createHtml("figure.chart");
  let renderedWidth = 0;
  const observer = new ResizeObserver(() => {
    if (!figure.isConnected) return observer.disconnect();
    if (!figure.clientWidth || figure.clientWidth === renderedWidth) return;
    renderedWidth = figure.clientWidth;
    const { width = renderedWidth, height, shapes } = draw(renderedWidth);
    observer.unobserve(figure); // Drawing changes its height, which would call this again within one frame.
    figure.replaceChildren(createSvg("svg", { width, height, role: "img", "aria-label": description }, shapes));
    setAttribute(figure, "tabindex", width > renderedWidth && "0"); // So that keys can scroll it.
    requestAnimationFrame(() => observer.observe(figure));
  });
  observer.observe(figure);
  return figure;
}

export const createScale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);

/** Return about `count` round values between `low` and `high`, at least `minStep` apart. */
export function computeTicks(low, high, count, minStep = 0) {
  const rawStep = Math.max((high - low) / count, minStep) || 1;
  const power = 10 ** Math.floor(Math.log10(rawStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rawStep);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

export const createText = (selector, x, y, content) => createSvg(selector, { x, y }, content);

export const createLine = (selector, x1, y1, x2, y2) => createSvg(selector, { x1, y1, x2, y2 });

/** Create text truncated to `maxWidth`, with the full text as its tooltip. */
export function createLabel(selector, x, y, content, maxWidth) {
  const [characters, maxLength] = [[...content], Math.floor(maxWidth / CHARACTER_WIDTH)];
  if (characters.length <= maxLength) return createText(selector, x, y, content);
  return createText(selector, x, y, [
    `${characters.slice(0, maxLength - 1).join("")}…`,
    createSvg("title", {}, content),
  ]);
}

export const estimateLabelWidth = (labels, maxWidth) =>
  Math.min(maxWidth, CHARACTER_WIDTH * (1 + Math.max(...labels.map((label) => label.length))));
