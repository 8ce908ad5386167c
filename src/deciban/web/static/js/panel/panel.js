// The modal side panel, which shows one document or its explanation.

import { createLoader, fetchJson } from "../api.js";
import { renderDocument } from "../document.js";
import { createHtml, getElement, setChildren } from "../dom.js";
import { formatSentence } from "../errors.js";
import { getTitle } from "../format.js";
import { bindLink, getRankParameters, hasQuery, navigate, watchState } from "../state.js";
import { renderExplanation } from "./explanation.js";

export function setUpPanel() {
  const [panel, body] = [getElement("panel"), getElement("panel-body")];
  const load = createLoader(body);
  const closePanel = () => navigate({ doc: "", tab: "" });
  getElement("close-panel").onclick = closePanel;
  panel.onclose = () => panel.open || closePanel();
  panel.onpointerdown = ({ target }) => target === panel && closePanel(); // Only the backdrop isn't covered by a child.

  watchState(
    (state) => state.doc && [state.doc, state.tab, getRankParameters(state)],
    (state) => {
      if (!state.doc) return panel.close();
      const showsExplanation = state.tab === "evidence" && hasQuery(state);
      bindLink(getElement("to-document"), { tab: "" }, { isCurrent: !showsExplanation, replace: true });
      bindLink(getElement("to-evidence"), { tab: "evidence" }, { isCurrent: showsExplanation, replace: true });
      getElement("to-evidence").hidden = !hasQuery(state);
      if (!panel.open) {
        setChildren(getElement("panel-id"), state.doc);
        setChildren(getElement("panel-title"), "…");
        setChildren(body);
        panel.showModal();
      }
      const id = state.doc;
      load(
        (signal) =>
          Promise.all([
            fetchJson("documents", { id }, signal),
            showsExplanation && fetchJson("explain", { ...getRankParameters(state), id }, signal),
          ]),
        ([
          {
            documents: [storedDocument],
          },
          explanation,
        ]) => {
          setChildren(getElement("panel-id"), id);
          setChildren(
            getElement("panel-title"),
            getTitle({ ...storedDocument, location: storedDocument.document._location }),
          );
          setChildren(body, explanation ? renderExplanation(explanation) : renderDocument(storedDocument));
          body.scrollTop = 0;
        },
        (error) => {
          setChildren(getElement("panel-title"), "This can’t be shown");
          setChildren(body, createHtml("p.notice", { role: "alert" }, formatSentence(error.message)));
        },
      );
    },
  );
}
