// The user's judgments of the current query. They are stored on the server, or in the URL if the index is read-only.

import { fetchJson, sendUpdate } from "../api.js";
import { announce, createHtml, createIcon, createSection, getElement, setChildren } from "../dom.js";
import { showError } from "../errors.js";
import { getTitle } from "../format.js";
import { renderPersistenceWarning } from "../persistence.js";
import { createLink, getQueryParameters, getState, invalidateServerData, navigate } from "../state.js";

export async function loadJudgments(state, signal) {
  const { judgments } = await fetchJson("judgments", getQueryParameters(state), signal);
  const toJudgments = (ids, grade) => ids.map((id) => ({ id, grade }));
  return [...judgments, ...toJudgments(state.relevant, 1), ...toJudgments(state.not_relevant, 0)];
}

/** Judge document `id`; a null `grade` withdraws. `state` is that of the displayed hits, not of the search box. */
export async function setJudgment(info, state, id, grade) {
  const { relevant, not_relevant } = getState();
  const isStoredInUrl = info.judgments === "read-only" || [...relevant, ...not_relevant].includes(id);
  try {
    if (isStoredInUrl) {
      const updateIds = (ids, listGrade) => [
        ...ids.filter((other) => other !== id),
        ...(grade === listGrade ? [id] : []),
      ];
      navigate({ relevant: updateIds(relevant, 1), not_relevant: updateIds(not_relevant, 0) });
    } else {
      await sendUpdate("POST", "judge", { ...getQueryParameters(state), grades: { [id]: grade } });
      invalidateServerData();
    }
    announce(grade === null ? `Took the mark off ${id}.` : `Marked ${id} as ${grade ? "relevant" : "not relevant"}.`);
  } catch (error) {
    showError(error);
  }
}

const MAX_JUDGMENTS = 8;

export function showJudgments(info, state, judgments, hasHits) {
  const renderJudgment = (judgment) => {
    const [className, label] = judgment.grade > 0 ? ["yes", "Relevant"] : ["no", "Not relevant"];
    const gradeIcon = createHtml(`span.sign.${className}`, { role: "img", "aria-label": label }, createIcon(className));
    const onclick = () => setJudgment(info, state, judgment.id, null);
    return createHtml(
      "li",
      {},
      judgment.missing
        ? createHtml("span.row", {}, gradeIcon, createHtml("span.name", {}, `No longer indexed: ${judgment.id}`))
        : createLink(
            "a.row",
            { doc: judgment.id, tab: "" },
            gradeIcon,
            createHtml("span.name", {}, getTitle(judgment)),
          ),
      createHtml(
        "button.quiet",
        { type: "button", "aria-label": `Undo the mark on ${getTitle(judgment)}`, onclick },
        "Undo",
      ),
    );
  };
  const contents = judgments.length
    ? createHtml("ul", {}, judgments.slice(-MAX_JUDGMENTS).reverse().map(renderJudgment))
    : createHtml("p.muted", {}, "Mark a hit as relevant or not, and the ranking will learn from it.");
  const overflowNote =
    judgments.length > MAX_JUDGMENTS &&
    createHtml("p.muted", {}, `and ${judgments.length - MAX_JUDGMENTS} before these`);
  setChildren(
    getElement("judgments"),
    (judgments.length > 0 || hasHits) &&
      createSection("Your marks", contents, overflowNote, renderPersistenceWarning(info)),
  );
}
