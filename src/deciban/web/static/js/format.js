// Formatting of numbers, field names, titles and locations.

export const formatInteger = (number) => Math.round(number).toLocaleString("en");

export const formatCount = (number, noun, plural = `${noun}s`) =>
  `${formatInteger(number)} ${number === 1 ? noun : plural}`;

/** Format a probability as a percentage without the % sign, never rounding to 0 or 100. */
export const formatPercent = (probability) =>
  probability < 0.005 ? "<1" : probability >= 0.995 ? ">99" : formatInteger(100 * probability);

export const formatNumber = (number) => String(Number(number.toPrecision(3))).replace("-", "−");

export const formatSigned = (number, digits) => (number < 0 ? "−" : "+") + Math.abs(number).toFixed(digits);

export const formatValue = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export const formatFieldName = (field) => (field === "_location.path" ? "file" : field.replaceAll("_", " ").trim());

export const getTitle = ({ title, id, location }) => location?.heading || title || location?.path || id;

export function formatLocation(hit) {
  const { path, page, line } = hit.location ?? {};
  const parts = [path ?? (hit.id !== getTitle(hit) && `id ${hit.id}`), page && `page ${page}`, line && `line ${line}`];
  return parts.filter((part) => part && part !== getTitle(hit)).join(" · ");
}
