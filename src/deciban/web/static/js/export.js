// Export buttons. They download through `fetch`, because a link cannot send the Authorization header.

import { sendRequest } from "./api.js";
import { createHtml } from "./dom.js";
import { showError } from "./errors.js";

export const renderExportButtons = (getParameters) => [
  createHtml("span.wide-only", {}, "Export\u00a0"),
  ["csv", "ris"].map((format) => {
    const onclick = () => downloadExport({ ...getParameters(), format }).catch(showError);
    return createHtml("button.quiet", { type: "button", onclick, "data-key": format }, format.toUpperCase());
  }),
];

async function downloadExport(parameters) {
  const href = URL.createObjectURL(await (await sendRequest("GET", "export", parameters)).blob());
  createHtml("a", { href, download: `${parameters.of ?? "hits"}.${parameters.format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
