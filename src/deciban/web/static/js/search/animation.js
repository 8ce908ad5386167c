// Replacement of a list's items that animates moved items and preserves the keyboard focus.

import { setChildren } from "../dom.js";

const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

export function replaceWithAnimation(list, items) {
  const oldItems = [...list.children];
  const oldOffsets = new Map(oldItems.map((item) => [item.dataset.key, item.offsetTop]));
  const focusedIndex = oldItems.findIndex((item) => item.contains(document.activeElement));
  const hasKeyboardFocus = document.activeElement.matches(":focus-visible");
  setChildren(list, items);
  if (focusedIndex >= 0) {
    if (!list.contains(document.activeElement)) (items[focusedIndex] ?? items.at(-1))?.focus({ preventScroll: true });
    if (hasKeyboardFocus) document.activeElement.scrollIntoView({ block: "nearest" });
  }
  if (reducedMotion.matches || document.activeElement.matches("input")) return;
  for (const item of items) {
    const shift = (oldOffsets.get(item.dataset.key) ?? item.offsetTop) - item.offsetTop;
    if (shift) item.animate({ translate: [`0 ${shift}px`, "0 0"] }, { duration: 320, easing: "ease-in-out" });
  }
}
