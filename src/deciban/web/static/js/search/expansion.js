// The expansion terms from relevance feedback. Terms that the latest judgment added are highlighted.

import { createHtml, createMeter, createSection, getElement, setChildren } from "../dom.js";
import { formatNumber } from "../format.js";
import { getQueryParameters } from "../state.js";

const MAX_TERMS = 8;
let previous = { query: null, terms: [] };

export function showExpansionTerms(state, termWeights) {
  const topTerms = Object.entries(termWeights)
    .sort((a, b) => b[1] - a[1])
    .slice(0, MAX_TERMS);
  const query = JSON.stringify(getQueryParameters(state));
  const renderTerm = ([term, weight]) => {
    const isNew = query === previous.query && !previous.terms.includes(term);
    const contents = [
      createHtml("span.name", {}, term),
      createMeter(weight / topTerms[0][1]),
      createHtml("span.visually-hidden", {}, formatNumber(weight)),
    ];
    return createHtml(
      "li",
      {},
      createHtml(isNew ? "span.row.new" : "span.row", { title: `Weight ${formatNumber(weight)}` }, contents),
    );
  };
  setChildren(
    getElement("expansion-terms"),
    topTerms.length > 0 && createSection("Learned terms", createHtml("ul", {}, topTerms.map(renderTerm))),
  );
  previous = { query, terms: topTerms.map(([term]) => term) };
}
