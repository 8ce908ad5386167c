// A review's progress: counters, the estimate of remaining relevant documents, and the gain curve.

import { renderGainCurve } from "../charts/curve.js";
import { createHtml, createSection } from "../dom.js";
import { renderExportButtons } from "../export.js";
import { formatInteger } from "../format.js";
import { renderPersistenceWarning } from "../persistence.js";
import { getQueryParameters } from "../state.js";

export function renderProgress(info, state, progress) {
  const { read, found, remaining } = progress;
  const renderCounter = (name, selector, value) =>
    createHtml("div", {}, createHtml("dt.label", {}, name), createHtml(selector, {}, value));
  const counters = [
    renderCounter("Read", "dd", formatInteger(read)),
    renderCounter("Found", "dd.found", formatInteger(found)),
    renderCounter("Remain", "dd", remaining === null ? "?" : `~${formatInteger(remaining)}`),
  ];
  const exportControls =
    found > 0 &&
    createHtml(
      "p.export.muted",
      {},
      renderExportButtons(() => ({ ...getQueryParameters(state), of: "relevant" })),
    );
  const missingNote =
    progress.missing > 0 &&
    createHtml(
      "p.muted",
      {},
      `Answers about documents that are no longer indexed: ${formatInteger(progress.missing)}. They are kept, but not counted or exported.`,
    );
  return [
    createHtml(
      "section",
      {},
      createHtml("dl.counters", {}, counters),
      createHtml("p.muted", {}, formatEstimate(progress)),
      missingNote,
      renderPersistenceWarning(info),
    ),
    createHtml("section", {}, createSection("Found against read", renderGainCurve(progress), exportControls)),
  ];
}

function formatEstimate({ unread, remaining, low, high, confidence }) {
  if (!unread) return "Every document has been read.";
  if (remaining === null)
    return "There is no estimate yet of how many remain. It needs more answers, and a relevant document among them.";
  const range =
    formatInteger(low) === formatInteger(high)
      ? formatInteger(low)
      : `Between ${formatInteger(low)} and ${formatInteger(high)}`;
  return `${range} of the ${formatInteger(unread)} unread are relevant, with ${formatInteger(100 * confidence)}% confidence.`;
}
