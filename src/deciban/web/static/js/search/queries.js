// The lists of saved queries and of earlier judged queries.

import { createLoader, fetchJson, sendUpdate } from "../api.js";
import { announce, createHtml, createIcon, createSection, getElement, setChildren } from "../dom.js";
import { showError } from "../errors.js";
import {
  QUERY_STATE_DEFAULTS,
  bindLink,
  getQueryParameters,
  getState,
  hasQuery,
  invalidateServerData,
  navigate,
  watchState,
} from "../state.js";

const MAX_EARLIER_QUERIES = 6;

export function setUpQueries(info) {
  const load = createLoader(getElement("earlier"));
  const canSave = info.judgments !== "read-only";
  const saveForm = createSaveForm();
  watchState(
    (state, revision) => [state.view, getQueryParameters(state), revision],
    (state) => {
      load(
        (signal) =>
          Promise.all([
            fetchJson("saved", {}, signal),
            fetchJson("queries", { q: state.q.trim(), k: MAX_EARLIER_QUERIES }, signal),
          ]),
        ([saved, earlier]) => {
          const savedItems = saved.queries.map((query) => renderSavedQuery(query, canSave));
          const form = canSave && hasQuery(state) && saveForm;
          const earlierQueries = earlier.queries.filter((query) => isJudged(query) && !isCurrentQuery(query));
          setChildren(
            getElement("saved"),
            (savedItems.length > 0 || form) && createSection("Saved queries", createHtml("ul", {}, savedItems), form),
          );
          setChildren(
            getElement("earlier"),
            earlierQueries.length > 0 && createSection("Earlier queries", renderQueryList(earlierQueries)),
          );
        },
        () => setChildren(getElement("earlier")), // The search fails too, and shows the error.
      );
    },
  );
}

export const renderQueryList = (queries) =>
  createHtml(
    "ul",
    {},
    queries.map((query) => {
      const judgmentCounts = createHtml(
        "span.count",
        {},
        `${query.relevant} of ${query.relevant + query.not_relevant} relevant`,
      );
      return createHtml("li", {}, createQueryLink(query, query.name ?? formatQuery(query), judgmentCounts));
    }),
  );

export const isJudged = (query) => query.relevant + query.not_relevant > 0;

const formatQuery = ({ q, boolean }) => [q, boolean].filter(Boolean).join(" + ");

const toStateParameters = ({ q, boolean, syntax }) => ({ q, boolean, syntax: syntax === "plain" ? "" : syntax });

const isCurrentQuery = (query) =>
  Object.entries(toStateParameters(query)).every(([name, value]) => getState()[name].trim() === value);

function createQueryLink(query, text, ...children) {
  const anchor = createHtml(
    "a.row",
    { title: formatQuery(query), "data-key": text },
    createHtml("span.name", {}, text),
    children,
  );
  return bindLink(
    anchor,
    { ...QUERY_STATE_DEFAULTS, ...toStateParameters(query) },
    { isCurrent: isCurrentQuery(query) },
  );
}

function renderSavedQuery(query, canDelete) {
  const { name } = query;
  const createButton = (label, onclick, content) =>
    createHtml("button.quiet", { type: "button", "aria-label": label, title: label, onclick }, content);
  return createHtml(
    "li",
    {},
    createQueryLink(query, name),
    createButton(`Search within ${name}`, () => navigate({ within: name }), "Within"),
    canDelete &&
      createButton(`Forget ${name}`, () => updateSavedQueries("DELETE", { name }, `Forgot ${name}.`), createIcon("no")),
  );
}

function createSaveForm() {
  const label = "Name this query";
  const field = createHtml("input", {
    required: "",
    maxlength: 200,
    placeholder: label,
    "aria-label": label,
    "data-key": label,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    updateSavedQueries(
      "PUT",
      { ...getQueryParameters(getState()), name: field.value.trim() },
      `Saved as ${field.value}.`,
    );
    field.value = "";
  };
  return createHtml("form.save-form", { onsubmit }, field, createHtml("button", { "data-key": "save" }, "Save"));
}

const updateSavedQueries = (method, request, message) =>
  sendUpdate(method, "saved", request).then(() => {
    announce(message);
    invalidateServerData();
  }, showError);
