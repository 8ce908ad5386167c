// Messages for each persistence mode of judgments, as reported by /api/info.

import { createHtml } from "./dom.js";

export const PERSISTENCE_MESSAGES = {
  kept: "Judgments are saved, and are there after a restart.",
  "in memory": "This index is in memory: judgments are lost when the server stops.",
  "read-only": "This index is read-only: judgments can’t be saved, and last only in this page’s address.",
};

export const renderPersistenceWarning = (info) =>
  info.judgments !== "kept" && createHtml("p.warning", {}, PERSISTENCE_MESSAGES[info.judgments]);
