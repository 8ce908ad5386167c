// Rendering of one hit, with its judgment buttons.

import { cacheMatchedWords, renderRelevance, renderSnippet } from "../document.js";
import { createHtml, createIcon } from "../dom.js";
import { formatLocation, getTitle } from "../format.js";
import { bindLink, getQueryParameters, navigate } from "../state.js";
import { setJudgment } from "./judgments.js";

export function renderHit(info, state, hit, grade) {
  cacheMatchedWords(hit);
  const createButton = (className, key, attributes, ...contents) =>
    createHtml(
      `button.quiet.${className}`,
      { type: "button", "data-shortcut": key, "data-key": `${key} ${hit.id}`, ...attributes },
      contents,
    );
  const createJudgmentButton = (className, key, text, buttonGrade, isPressed) => {
    const onclick = () => setJudgment(info, state, hit.id, isPressed ? null : buttonGrade);
    return createButton(className, key, { "aria-pressed": String(isPressed), onclick }, createIcon(className), text);
  };
  const title = createHtml("a", { "data-shortcut": "o", "data-key": `o ${hit.id}` }, getTitle(hit));
  const notes = [formatLocation(hit), !hit.matched && "has none of your words"].filter(Boolean).join(" · ");
  return createHtml(
    grade <= 0 ? "li.hit.not-relevant" : "li.hit",
    { tabindex: -1, "data-key": `hit ${hit.id}` },
    renderRelevance(hit),
    createHtml(
      "div",
      {},
      createHtml("h2", { dir: "auto" }, bindLink(title, { doc: hit.id, tab: "" })),
      createHtml("p.snippet", { dir: "auto" }, renderSnippet(hit)),
      createHtml(
        "div.hit-footer",
        {},
        createHtml("p.location", { title: notes }, notes),
        createJudgmentButton("yes", "y", "Relevant", 1, grade > 0),
        createJudgmentButton("no", "n", "Not relevant", 0, grade <= 0),
        createButton(
          "why",
          "e",
          { onclick: () => navigate({ ...getQueryParameters(state), doc: hit.id, tab: "evidence" }) },
          createIcon("odds"),
          "Evidence",
        ),
      ),
    ),
  );
}
