// Rendering of a score explanation: a summary and two charts.

import { renderOddsChart, renderScoreChart } from "../charts/arrows.js";
import { renderNetwork } from "../charts/network.js";
import { createHtml } from "../dom.js";
import { formatNumber, formatPercent } from "../format.js";

export function renderExplanation({ rank, reason, score, odds, root }) {
  const renderStrong = (text) => createHtml("strong", {}, text);
  const scoreText = odds
    ? ["a ", renderStrong(`${formatPercent(odds.posterior)}%`), " chance of being relevant"]
    : score === null
      ? "no score"
      : ["a score of ", renderStrong(formatNumber(score))];
  const summary = rank
    ? ["It ranks ", renderStrong(`number ${rank}`), ", with ", scoreText, "."]
    : ["It has ", scoreText, `, and is not among the hits: ${reason}.`];
  const renderChartSection = (title, caption, chart) => [
    createHtml("h3", {}, title),
    createHtml("p.muted", {}, caption),
    chart,
  ];
  const parts = collectContributions(root).map(({ label, contribution }) => ({ label, size: contribution }));
  return [
    createHtml("p.explanation-summary", {}, summary),
    odds
      ? renderChartSection(
          "From prior to posterior",
          "Each arrow is one piece of evidence. Ten decibans multiply the odds by ten.",
          renderOddsChart(odds),
        )
      : parts.length > 0 &&
        renderChartSection("The parts of its score", "Each arrow is one part of the query.", renderScoreChart(parts)),
    renderChartSection(
      "The query’s network",
      "Each node has its value in this document. A hollow one is a term that it lacks.",
      renderNetwork(root),
    ),
  ];
}

/** Return the deepest nodes whose contributions sum to that of `node`. */
function collectContributions(node) {
  if (node.contribution === null) return [];
  const descendants = node.children.flatMap(collectContributions);
  return descendants.length ? descendants : [node];
}
