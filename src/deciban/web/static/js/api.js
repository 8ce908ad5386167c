// Requests to the server.

import { buildQueryString } from "./state.js";
import { getAuthHeaders, promptForToken } from "./token.js";

export class ApiError extends Error {
  constructor({ error, parameter, column }) {
    super(error);
    Object.assign(this, { parameter, column });
  }
}

export async function sendRequest(method, path, parameters = {}, signal = null) {
  const hasBody = method === "POST" || method === "PUT";
  const response = await fetch(`api/${path}${hasBody ? "" : buildQueryString(parameters)}`, {
    method,
    signal,
    headers: { ...getAuthHeaders(), ...(hasBody && { "Content-Type": "application/json" }) },
    body: hasBody ? JSON.stringify(parameters) : null,
  }).catch(() => {
    throw new ApiError({ error: "the server can’t be reached; is it still running?" });
  });
  if (response.status === 401) {
    await promptForToken();
    return sendRequest(method, path, parameters, signal);
  }
  if (response.ok) return response;
  throw new ApiError(await response.json().catch(() => ({ error: `the server returned status ${response.status}` })));
}

export const fetchJson = async (...args) => (await sendRequest("GET", ...args)).json();

let lastUpdate = Promise.resolve();

/** Send a request that changes data. Updates are serialized, so the server receives them in call order. */
export function sendUpdate(...args) {
  const result = lastUpdate.then(async () => (await sendRequest(...args)).json());
  lastUpdate = result.catch(() => {});
  return result;
}

/** Return a function that loads data for `element`. Each call aborts the previous one, so no stale response is shown. */
export function createLoader(element) {
  let controller;
  return async (load, onSuccess, onError) => {
    controller?.abort();
    const { signal } = (controller = new AbortController());
    element.setAttribute("aria-busy", "true");
    const [outcome] = await Promise.allSettled([load(signal)]);
    if (signal.aborted) return;
    element.removeAttribute("aria-busy");
    if (outcome.status === "fulfilled") onSuccess(outcome.value);
    else onError(outcome.reason);
  };
}
