// A waterfall chart of score contributions, drawn as arrows. Its axis is log odds if the model gives probabilities.

import { createSvg } from "../dom.js";
import { formatNumber, formatPercent, formatSigned } from "../format.js";
import {
  computeTicks,
  createChart,
  createLabel,
  createLine,
  createScale,
  createText,
  estimateLabelWidth,
} from "./chart.js";

const NARROW_WIDTH = 480; // Below this width in pixels, each label goes above its arrow.
const TOP_MARGIN = 30;
const VALUE_COLUMN_WIDTH = 52;
const MAX_STEPS = 16;
const DECIBANS_PER_NAT = 10 / Math.LN10;
const TICK_PROBABILITIES = [0.5, 0.1, 0.9, 0.01, 0.99, 0.001, 0.999, 0.0001, 0.00001, 0.000001, 0.25, 0.75];

const toDecibans = (probability) => DECIBANS_PER_NAT * Math.log(probability / (1 - probability));

export function renderOddsChart({ prior, steps, posterior }) {
  const formatTick = (probability) => `${formatNumber(100 * probability)}%`;
  const getTicks = (low, high) =>
    TICK_PROBABILITIES.map((p) => [toDecibans(p), formatTick(p)]).filter(([value]) => low <= value && value <= high);
  const decibanSteps = steps.map((step) => ({ label: step.label, size: DECIBANS_PER_NAT * step.log_odds }));
  const endpoints = [
    ["Prior", `${Number((100 * prior).toPrecision(2))}%`],
    ["Posterior", `${formatPercent(posterior)}%`],
  ];
  return renderArrows(toDecibans(prior), decibanSteps, getTicks, endpoints, (size) => `${formatSigned(size, 1)} db`);
}

export function renderScoreChart(parts) {
  const getTicks = (low, high) => computeTicks(low, high, 5).map((value) => [value, formatNumber(value)]);
  return renderArrows(
    0,
    parts,
    getTicks,
    [
      ["Start", "0"],
      ["Score", formatNumber(sumSizes(parts))],
    ],
    (size) => formatSigned(size, 2),
  );
}

const sumSizes = (steps) => steps.reduce((sum, { size }) => sum + size, 0);

/** Keep the largest steps in their original order, and merge the rest into one, leaving at most `MAX_STEPS`. */
function mergeMinorSteps(steps) {
  if (steps.length <= MAX_STEPS) return steps;
  const minor = steps.toSorted((a, b) => Math.abs(b.size) - Math.abs(a.size)).slice(MAX_STEPS - 1);
  return [...steps.filter((step) => !minor.includes(step)), { label: `${minor.length} others`, size: sumSizes(minor) }];
}

function renderArrows(start, allSteps, getTicks, endpoints, formatSize) {
  const steps = mergeMinorSteps(allSteps);
  const cumulativeValues = [start, ...steps.map((_, index) => start + sumSizes(steps.slice(0, index + 1)))];
  const margin = 0.06 * (Math.max(...cumulativeValues) - Math.min(...cumulativeValues)) || 3;
  const [low, high] = [Math.min(...cumulativeValues) - margin, Math.max(...cumulativeValues) + margin];
  const descriptions = [
    endpoints[0].join(" "),
    ...steps.map((step) => `${step.label} ${formatSize(step.size)}`),
    endpoints[1].join(" "),
  ];

  return createChart(descriptions.join("; "), (width) => {
    const isNarrow = width < NARROW_WIDTH;
    const labelWidth = isNarrow
      ? width - VALUE_COLUMN_WIDTH
      : estimateLabelWidth([endpoints[1][0], ...steps.map((step) => step.label)], 0.4 * width);
    const x = isNarrow
      ? createScale(low, high, 8, width - 8)
      : createScale(low, high, labelWidth + 8, width - VALUE_COLUMN_WIDTH - 8);
    const [rowHeight, labelOffset] = isNarrow ? [40, 15] : [27, 0];
    const y = (row) => TOP_MARGIN + labelOffset / 2 + rowHeight * (row + 0.5);
    const height = y(steps.length + 1.5);
    const renderEndpoint = ([name, valueText], row, value) => [
      createText("text.major.outlined", 0, y(row) - labelOffset, name),
      createSvg("circle.solid", { cx: x(value), cy: y(row), r: 4.5 }),
      createText("text.major.end.outlined", width, y(row) - labelOffset, valueText),
    ];
    const shapes = [
      removeOverlappingTicks(getTicks(low, high), x).map(([value, name]) => [
        createLine("line.grid", x(value), TOP_MARGIN - 6, x(value), height),
        createText("text.minor.middle", x(value), TOP_MARGIN - 18, name),
      ]),
      cumulativeValues.map((value, row) => createLine("line.guide", x(value), y(row), x(value), y(row + 1))),
      steps.map((step, index) => [
        createLabel("text.outlined", 0, y(index + 1) - labelOffset, step.label, labelWidth),
        renderArrow(x(cumulativeValues[index]), x(cumulativeValues[index + 1]), y(index + 1)),
        createText("text.minor.end.outlined", width, y(index + 1) - labelOffset, formatSize(step.size)),
      ]),
      renderEndpoint(endpoints[0], 0, start),
      renderEndpoint(endpoints[1], steps.length + 1, cumulativeValues.at(-1)),
    ];
    return { height, shapes };
  });
}

/** Drop each tick that would overlap an earlier one. `ticks` is in order of priority. */
const removeOverlappingTicks = (ticks, x) =>
  ticks.reduce(
    (kept, tick) => (kept.some(([value]) => Math.abs(x(value) - x(tick[0])) < 46) ? kept : [...kept, tick]),
    [],
  );

function renderArrow(from, to, y) {
  const headLength = Math.sign(to - from) * Math.min(8, Math.abs(to - from));
  return createSvg(
    to >= from ? "g.positive" : "g.negative",
    {},
    createLine("line.stroke", from, y, to - headLength, y),
    createSvg("path.solid", { d: `M${to} ${y}l${-headLength} -4.5v9z` }),
  );
}
