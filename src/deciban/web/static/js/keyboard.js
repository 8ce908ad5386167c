// Keyboard shortcuts. A key clicks the control with that `data-shortcut` in the focused hit or the review card.

import { getElement } from "./dom.js";
import { getState } from "./state.js";

const FOCUS_OFFSETS = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 };

export function setUpKeyboard() {
  addEventListener("keydown", (event) => {
    if (event.metaKey || event.ctrlKey || event.altKey || event.isComposing) return;
    if (!document.querySelector("dialog[open]") && handleKey(event)) event.preventDefault();
  });
}

/** Return whether the key was handled. */
function handleKey({ key, target, repeat }) {
  const isReview = getState().view === "review";
  const hits = isReview ? [getElement("next-document")] : [...getElement("hits").children];
  if (target.matches("input, select")) {
    const shouldLeaveField =
      target.id === "q" && (key === "ArrowDown" || key === "Escape" || (isReview && key === "Enter"));
    if (shouldLeaveField) hits[0]?.focus();
    return shouldLeaveField;
  }
  if (key === "/") return focusSearch();
  const hit = target.closest(".hit");
  if (key in FOCUS_OFFSETS && !isReview && (hit || key.length === 1)) {
    const nextIndex = hits.indexOf(hit) + FOCUS_OFFSETS[key];
    if (nextIndex < 0) return focusSearch();
    (hits[nextIndex] ?? getElement("after-hits").querySelector("button"))?.focus();
    return true;
  }
  const shortcut = key === "Enter" && target === hit ? "o" : key;
  const control = (isReview ? getElement("next-document") : hit)?.querySelector(
    `[data-shortcut="${CSS.escape(shortcut)}"]`,
  );
  if (!repeat) control?.click();
  return Boolean(control);
}

function focusSearch() {
  getElement("q").focus();
  getElement("q").select();
  return true;
}
