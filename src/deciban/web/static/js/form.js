// The search form: the query fields, the syntax selector and the active filters.

import { createHtml, createIcon, getElement, setChildren } from "./dom.js";
import { formatFieldName, formatValue } from "./format.js";
import { QUERY_STATE_DEFAULTS, getState, invalidateServerData, navigate, watchState } from "./state.js";

const DEBOUNCE_MS = 90;
const HISTORY_MERGE_MS = 1500; // Navigations closer together than this share one history entry.

export function setUpForm() {
  const fields = { q: getElement("q"), boolean: getElement("boolean") };
  const debouncer = debounceNavigation(() => ({
    ...QUERY_STATE_DEFAULTS,
    q: fields.q.value,
    boolean: fields.boolean.value,
  }));

  for (const [name, field] of Object.entries(fields)) {
    field.oninput = debouncer.schedule;
    field.onkeydown = createEnterHandler(() =>
      field.value === getState()[name] ? invalidateServerData() : debouncer.flush(),
    );
    watchState(
      (state) => state[name],
      (state) => {
        if (field.value !== state[name]) field.value = state[name];
      },
    );
  }
  getElement("search-form").onsubmit = (event) => event.preventDefault();
  getElement("syntax").onchange = ({ target }) =>
    navigate({ ...QUERY_STATE_DEFAULTS, syntax: target.value === "plain" ? "" : target.value });
  getElement("filter").onkeydown = createEnterHandler(({ target }) => {
    if (target.value.trim()) navigate({ where: [...new Set([...getState().where, target.value.trim()])] });
    target.value = "";
  });

  const toggle = getElement("show-more-fields");
  const setExpanded = (isExpanded) => {
    getElement("more-fields").hidden = !isExpanded;
    toggle.setAttribute("aria-expanded", isExpanded);
  };
  toggle.onclick = () => {
    setExpanded(getElement("more-fields").hidden);
    fields.boolean.focus();
  };
  watchState(
    ({ boolean, syntax }) => [Boolean(boolean), syntax],
    ({ boolean, syntax }) => {
      getElement("syntax").value = syntax || "plain";
      if (boolean || syntax) setExpanded(true);
    },
  );
  watchState(({ where, within, model }) => [where, within, model], showChips);
}

/** Return `schedule`, which navigates to `getChanges()` after a delay, and `flush`, which does so immediately. */
export function debounceNavigation(getChanges) {
  let timer, lastTime, lastUrl;
  const flush = () => {
    clearTimeout(timer);
    navigate(getChanges(), { replace: location.href === lastUrl && performance.now() - lastTime < HISTORY_MERGE_MS });
    [lastTime, lastUrl] = [performance.now(), location.href];
  };
  const schedule = () => {
    clearTimeout(timer);
    timer = setTimeout(flush, DEBOUNCE_MS);
  };
  addEventListener("popstate", () => clearTimeout(timer));
  return { schedule, flush };
}

const createEnterHandler = (handler) => (event) => {
  if (event.key === "Enter" && !event.isComposing) handler(event);
};

function showChips({ where, within, model }) {
  const renderChip = (text, changes) => {
    const onclick = () => {
      navigate(changes);
      getElement("show-more-fields").focus();
    };
    return createHtml(
      "li",
      {},
      createHtml("button", { type: "button", "aria-label": `Remove ${text}`, onclick }, text, createIcon("no")),
    );
  };
  setChildren(
    getElement("chips"),
    where.map((filter) => renderChip(formatFilter(filter), { where: where.filter((other) => other !== filter) })),
    within && renderChip(`within: ${within}`, { within: "" }),
    model && renderChip(`model: ${model}`, { model: "" }),
  );
}

/** Format a facet's JSON filter as `field: value`. Return any other filter unchanged. */
function formatFilter(filter) {
  try {
    return (
      Object.entries(JSON.parse(filter))
        .map(([field, value]) => `${formatFieldName(field)}: ${formatValue(value)}`)
        .join(", ") || filter
    );
  } catch {
    return filter;
  }
}
