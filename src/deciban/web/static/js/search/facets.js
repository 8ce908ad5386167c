// Facet counts. Clicking a value toggles a filter on it.

import { createHtml, createSection, getElement, setChildren } from "../dom.js";
import { formatFieldName, formatInteger, formatValue } from "../format.js";
import { bindLink } from "../state.js";

export function showFacets({ where }, counts) {
  const renderValue = (field, { value, count }) => {
    const filter = JSON.stringify({ [field]: value });
    const isCurrent = where.includes(filter);
    const contents = [
      createHtml("span.name", {}, formatValue(value)),
      createHtml("span.count", {}, formatInteger(count)),
    ];
    const changes = { k: "", where: isCurrent ? where.filter((other) => other !== filter) : [...where, filter] };
    return createHtml(
      "li",
      {},
      bindLink(createHtml("a.row", { "data-key": filter, title: formatValue(value) }, contents), changes, {
        isCurrent,
      }),
    );
  };
  const renderFacet = ([field, values]) =>
    values.length > 0 &&
    createHtml(
      "section",
      {},
      createSection(
        formatFieldName(field),
        createHtml(
          "ul",
          {},
          values.map((value) => renderValue(field, value)),
        ),
      ),
    );
  setChildren(getElement("facets"), Object.entries(counts?.facets ?? {}).map(renderFacet));
}
