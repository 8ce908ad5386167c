// Rendering of a document's fields, snippet and probability of relevance.

import { createHtml, createMeter } from "./dom.js";
import { formatFieldName, formatNumber, formatPercent, formatValue } from "./format.js";

const MAX_METADATA_LENGTH = 100; // A longer value is rendered as a paragraph.
const INITIAL_TEXT_LENGTH = 50_000;
const MAX_CACHED_HITS = 2000;
const WORD_CHARACTER = String.raw`[\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}\p{N}]`; // Other scripts may have no spaces.

const matchedWordsById = new Map();

export function renderRelevance({ probability, score }) {
  if (probability === null)
    return createHtml("p.relevance.score", { title: "Score" }, score === null ? "–" : formatNumber(score));
  const label = createHtml("span.visually-hidden", {}, " likely to be relevant");
  const contents = [formatPercent(probability), createHtml("small", {}, "%"), label, createMeter(probability)];
  return createHtml("p.relevance", { title: "The chance that it is relevant" }, contents);
}

export function renderSnippet({ snippet, highlights }) {
  const characters = [...snippet]; // The server counts code points, not UTF-16 units.
  const offsets = [0, ...highlights.flat(), characters.length];
  return highlightOddParts(offsets.slice(1).map((end, index) => characters.slice(offsets[index], end).join("")));
}

/** Cache the words highlighted in a hit's snippet, so that `renderDocument` can highlight them in the full text. */
export function cacheMatchedWords({ id, snippet, highlights }) {
  const characters = [...snippet];
  if (matchedWordsById.size > MAX_CACHED_HITS) matchedWordsById.clear();
  matchedWordsById.set(
    id,
    highlights.map(([start, end]) => characters.slice(start, end).join("")),
  );
}

export function renderDocument({ id, title, document }) {
  const isShownElsewhere = (field, value) =>
    field === "_location" || value === null || value === "" || formatValue(value) === id || value === title;
  const fields = Object.entries(document)
    .filter(([field, value]) => !isShownElsewhere(field, value))
    .map(([field, value]) => [
      formatFieldName(field),
      Array.isArray(value) ? value.map(formatValue).join("; ") : formatValue(value),
    ]);
  const isProse = ([field, text]) => text.length > MAX_METADATA_LENGTH || field === "text";
  const [texts, metadata] = [fields.filter(isProse), fields.filter((field) => !isProse(field))];
  const words = matchedWordsById.get(id) ?? [];
  const renderField = ([field, text]) => [
    createHtml("dt", {}, field),
    createHtml("dd", { dir: "auto" }, highlightWords(text, words)),
  ];
  return createHtml(
    "div.document",
    {},
    metadata.length > 0 && createHtml("dl.metadata", {}, metadata.map(renderField)),
    texts.map(([field, text]) =>
      createHtml("div", {}, texts.length > 1 && createHtml("h3.label", {}, field), renderParagraph(text, words)),
    ),
  );
}

function renderParagraph(text, words, length = INITIAL_TEXT_LENGTH) {
  const onclick = () => element.replaceWith(renderParagraph(text, words, 4 * length));
  const expandButton = text.length > length && ["… ", createHtml("button", { type: "button", onclick }, "Read on")];
  const element = createHtml("p.prose", { dir: "auto" }, highlightWords(text.slice(0, length), words), expandButton);
  return element;
}

function highlightWords(text, words) {
  if (!words.length) return text;
  const patterns = [...new Set(words)].map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&"));
  return highlightOddParts(
    text.split(new RegExp(`(?<!${WORD_CHARACTER})(${patterns.join("|")})(?!${WORD_CHARACTER})`, "iu")),
  );
}

const highlightOddParts = (parts) => parts.map((part, index) => (index % 2 ? createHtml("mark", {}, part) : part));
