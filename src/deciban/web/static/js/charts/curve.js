// The gain curve: relevant documents found against documents read, with the interval for the estimated total.

import { createSvg } from "../dom.js";
import { formatInteger } from "../format.js";
import { computeTicks, createChart, createLine, createScale, createText } from "./chart.js";

const HEIGHT = 220;

export function renderGainCurve({ read, found, curve: counts, remaining, low, high }) {
  return createChart(`${formatInteger(found)} found in ${formatInteger(read)} read`, (width) => {
    // An early interval is so wide that showing all of it would flatten the curve.
    const maxFound = Math.max(5, 1.1 * Math.min(found + (high ?? 0), 3 * found + 5));
    const maxRead = Math.max(10, read);
    const x = createScale(0, maxRead, 30, width - 14);
    const yScale = createScale(0, maxFound, HEIGHT - 36, 8);
    const y = (count) => yScale(Math.min(count, maxFound));
    const segments = counts.map((count, index) =>
      count === (counts[index - 1] ?? 0) ? "" : `H${x(index + 1)}V${y(count)}`,
    );
    const path = `M${x(0)} ${y(0)}${segments.join("")}H${x(read)}`;
    const band = remaining !== null && [
      createSvg("rect.area.neutral", {
        x: x(0),
        y: y(found + high),
        width: x(maxRead) - x(0),
        height: y(found + low) - y(found + high),
      }),
      found + remaining <= maxFound && [
        createLine("line.guide", x(0), y(found + remaining), x(maxRead), y(found + remaining)),
        createText(
          "text.minor",
          x(0) + 6,
          y(found + remaining) + (y(found + remaining) < 24 ? 10 : -9),
          "likely total",
        ),
      ],
    ];
    const shapes = [
      computeTicks(0, maxFound, 5, 1).map((tick) => [
        createLine("line.grid", x(0), y(tick), x(maxRead), y(tick)),
        createText("text.minor.end", x(0) - 7, y(tick), formatInteger(tick)),
      ]),
      computeTicks(0, maxRead, 5, 1).map((tick) =>
        createText("text.minor.middle", x(tick), y(0) + 12, formatInteger(tick)),
      ),
      createText("text.minor.middle", x(maxRead / 2), HEIGHT - 7, "documents read"),
      band,
      createSvg("path.area.positive", { d: `${path}V${y(0)}z` }),
      createSvg("path.stroke.positive", { d: path }),
      createSvg("circle.solid.positive", { cx: x(read), cy: y(found), r: 4 }),
    ];
    return { height: HEIGHT, shapes };
  });
}
