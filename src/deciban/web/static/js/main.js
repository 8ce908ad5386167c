// The entry point. It initializes each component; after that they react to the URL and never call each other.

import { fetchJson } from "./api.js";
import { createHtml, getElement, setChildren } from "./dom.js";
import { showError } from "./errors.js";
import { setUpForm } from "./form.js";
import { formatCount } from "./format.js";
import { setUpKeyboard } from "./keyboard.js";
import { setUpPanel } from "./panel/panel.js";
import { PERSISTENCE_MESSAGES } from "./persistence.js";
import { setUpReview } from "./review/review.js";
import { setUpQueries } from "./search/queries.js";
import { setUpResults } from "./search/results.js";
import { bindLink, getState, hasQuery, watchState } from "./state.js";

let isInitialized = false;

function initializePage(info) {
  if (isInitialized) return;
  isInitialized = true;
  setChildren(
    getElement("collection"),
    createHtml("strong", {}, info.name),
    ` · ${formatCount(info.documents, "document")}`,
  );
  setChildren(getElement("persistence"), PERSISTENCE_MESSAGES[info.judgments]);
  watchState(
    (state) => state,
    ({ view, q, boolean }) => {
      const isReview = view === "review";
      bindLink(getElement("to-search"), { view: "" }, { isCurrent: !isReview });
      bindLink(getElement("to-review"), { view: "review" }, { isCurrent: isReview });
      [getElement("search").hidden, getElement("review").hidden] = [isReview, !isReview];
      document.body.dataset.view = isReview ? "review" : "search";
      document.title = [q || boolean, isReview && "Review", info.name, "deciban"].filter(Boolean).join(" · ");
    },
  );
  setUpResults(info);
  setUpQueries(info);
  setUpReview(info);
  setUpPanel();
  setUpKeyboard();
}

setUpForm();
if (!hasQuery(getState())) getElement("q").focus(); // With a query, the focus stays free for keyboard shortcuts.
watchState(
  (_, revision) => revision,
  () => isInitialized || fetchJson("info").then(initializePage, showError),
);
