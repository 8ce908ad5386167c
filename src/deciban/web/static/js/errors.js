// Display of errors and of the server's notes.

import { createHtml, getElement, setAttribute, setChildren } from "./dom.js";
import { getState, invalidateServerData } from "./state.js";

const QUERY_FIELDS = ["q", "boolean"];

export const formatSentence = (message) =>
  message[0].toUpperCase() + message.slice(1) + (/[.?]$/.test(message) ? "" : ".");

/** Show `error`, or clear the current one if it is null. */
export function showError(error = null) {
  for (const name of QUERY_FIELDS) setAttribute(getElement(name), "aria-invalid", error?.parameter === name && "true");
  if (!error) return setChildren(getElement("error"));
  const detail = QUERY_FIELDS.includes(error.parameter)
    ? renderErrorContext([...getState()[error.parameter], " "], error.column - 1)
    : createHtml("button.quiet", { type: "button", onclick: invalidateServerData }, "Try again");
  setChildren(getElement("error"), formatSentence(error.message), " ", detail);
}

/** Show the distinct notes of the server's responses, in place of the previous ones. */
export function showNotes(...responses) {
  const notes = new Set(responses.flatMap((response) => response?.notes ?? []));
  setChildren(
    getElement("notes"),
    [...notes].map((note) => createHtml("p.notice", {}, formatSentence(note))),
  );
}

function renderErrorContext(characters, index) {
  const [before, after] = [characters.slice(Math.max(0, index - 60), index), characters.slice(index + 1, index + 60)];
  return createHtml("pre", {}, before.join(""), createHtml("mark", {}, characters[index]), after.join(""));
}
