// The bearer token. It is sent in a header and never as a cookie, so other sites cannot use it.

import { getElement } from "./dom.js";

const STORAGE_KEY = "deciban-token";
let token = "";
let pendingPrompt = null;

try {
  token = localStorage.getItem(STORAGE_KEY) ?? "";
} catch {
  // Storage is disabled for this site, so the user is prompted on each visit.
}

export const getAuthHeaders = () => (token ? { Authorization: `Bearer ${token}` } : {});

export function promptForToken() {
  pendingPrompt ??= new Promise((resolve) => {
    const [dialog, field] = [getElement("token-dialog"), getElement("token")];
    getElement("token-dialog-error").textContent = token ? "The server refused that token." : "";
    field.value = "";
    dialog.onclose = () => pendingPrompt && !dialog.open && dialog.showModal();
    getElement("token-dialog-form").onsubmit = (event) => {
      event.preventDefault();
      [token, pendingPrompt] = [field.value, null];
      dialog.close();
      resolve();
      localStorage.setItem(STORAGE_KEY, token);
    };
    dialog.showModal();
  });
  return pendingPrompt;
}
