// Review mode: judging one document at a time, most probable first. The state is on the server, so a review resumes.

import { createLoader, fetchJson, sendUpdate } from "../api.js";
import { cacheMatchedWords, renderDocument } from "../document.js";
import {
  announce,
  createDefinitionList,
  createEmptyState,
  createHtml,
  createIcon,
  createSection,
  getElement,
  setChildren,
} from "../dom.js";
import { showError, showNotes } from "../errors.js";
import { formatInteger, formatLocation, getTitle } from "../format.js";
import { isJudged, renderQueryList } from "../search/queries.js";
import { getFilterParameters, hasQuery, watchState } from "../state.js";
import { renderProgress } from "./progress.js";

export function setUpReview(info) {
  const container = getElement("next-document");
  const load = createLoader(container);

  function showReview(state, { next, progress, notes }) {
    const createSubmitHandler = (path, fields) => () => {
      // A second key press would judge a document that is not displayed yet.
      if (container.hasAttribute("aria-busy")) return;
      load(
        () => sendUpdate("POST", path, { ...getFilterParameters(state), ...fields }),
        (reviewState) => {
          showReview(state, reviewState);
          if (container.getBoundingClientRect().top < 0) container.scrollIntoView();
          announce(
            `${reviewState.progress.found} found. ${reviewState.next ? `Next: ${getTitle(reviewState.next)}` : "None is left."}`,
          );
        },
        showError,
      );
    };
    const createButton = (className, key, onclick, ...contents) => {
      const attributes = { type: "button", onclick, "data-shortcut": key, "data-key": key, "aria-keyshortcuts": key };
      return createHtml(`button.${className}`, attributes, contents, createHtml("kbd", { "aria-hidden": "true" }, key));
    };
    const createAnswerButton = (className, key, text, relevant) =>
      createButton(
        className,
        key,
        createSubmitHandler("review/answer", { id: next.id, relevant }),
        createIcon(className),
        text,
      );
    const undoButton = progress.read > 0 && createButton("undo", "u", createSubmitHandler("review/undo"), "Undo");
    showError(null);
    showNotes({ notes });
    setChildren(
      container,
      next
        ? renderCard(
            next,
            progress,
            createAnswerButton("yes", "y", "Relevant", true),
            createAnswerButton("no", "n", "Not relevant", false),
            undoButton,
          )
        : renderFinished(progress, undoButton),
    );
    setChildren(getElement("progress"), renderProgress(info, state, progress));
  }

  watchState(
    (state, revision) => state.view === "review" && [getFilterParameters(state), revision],
    (state) => {
      const handleError = (error) => {
        setChildren(container);
        setChildren(getElement("progress"));
        showNotes();
        showError(error);
      };
      if (state.view !== "review")
        load(
          () => null,
          () => setChildren(container),
        );
      else if (info.judgments === "read-only")
        setChildren(
          container,
          createEmptyState(
            "This index is read-only",
            "A review is made of judgments, and none can be saved here. Serve a copy that can be written to.",
          ),
        );
      else if (hasQuery(state))
        load(
          (signal) => fetchJson("review", getFilterParameters(state), signal),
          (reviewState) => showReview(state, reviewState),
          handleError,
        );
      else load((signal) => fetchJson("queries", { k: 10 }, signal), showWelcome, handleError);
    },
  );
}

function renderCard(hit, { read, found }, ...buttons) {
  cacheMatchedWords(hit);
  const caption = [`${formatInteger(found)} found in ${formatInteger(read)} read`, formatLocation(hit)]
    .filter(Boolean)
    .join(" · ");
  return createHtml(
    "article.card",
    {},
    createHtml("header", {}, createHtml("p.location", {}, caption), createHtml("h2", { dir: "auto" }, getTitle(hit))),
    renderDocument(hit),
    createHtml("div.answers", {}, buttons),
  );
}

const renderFinished = ({ read }, undoButton) =>
  read
    ? createEmptyState(
        "Nothing is left to read",
        "Every document that this review can offer has been judged.",
        undoButton,
      )
    : createEmptyState("Nothing to review", "No document matches. Try other words, or fewer filters.");

function showWelcome(earlier) {
  const queries = earlier.queries.filter(isJudged);
  showError(null);
  showNotes();
  setChildren(
    getElement("next-document"),
    createEmptyState(
      "Find everything that is relevant",
      "Describe what you need in the box above, as fully as you can.",
      createDefinitionList({
        Judge: "You are shown the likeliest document that you haven’t judged, and each answer changes what comes next.",
        Stop: "An estimate of how many remain tells you when you have read enough.",
        Resume: "Ask the same query again, and the review goes on from where it stopped.",
      }),
    ),
  );
  setChildren(
    getElement("progress"),
    queries.length > 0 && createHtml("section.resume-list", {}, createSection("Resume", renderQueryList(queries))),
  );
}
