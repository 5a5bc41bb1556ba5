// What the charts share: scales, axes and marks.

function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

/** From `low` and `high` to the pixels `start` and `end`, at which values beyond them stop. */
function linearScale(low, high, start, end) {
  return (value) => start + clamp((value - low) / (high - low || 1), 0, 1) * (end - start);
}

/** The least and the greatest. Math.min would run out of stack on a long list. */
function extentOf(values) {
  return values.reduce(([least, most], it) => [Math.min(least, it), Math.max(most, it)],
    [Infinity, -Infinity]);
}

/** About `count` round numbers from `low` to `high`, at least `finest` apart. */
function roundTicks(low, high, count, finest = 0) {
  const rough = Math.max((high - low) / count, finest) || 1;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.999);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

/** Short enough for an axis: 0.01, 1,000 or 1e6. */
function tickLabel(value) {
  return Math.abs(value) >= 1e5 ? withExponent(value) : readable(value);
}

function chartText(x, y, text, kind = "") {
  return svg("text", { x, y, class: kind }, text);
}

/** A faint line across a chart, with its value to the left. */
function gridLine(left, right, y, label) {
  return [
    svg("path", { class: "grid", d: `M${left} ${Math.round(y) + 0.5}H${right}` }),
    chartText(left - 8, y + 4, label, "end"),
  ];
}

/** A dashed line across a chart, with its meaning above its left end. */
function limitLine(left, right, y, label) {
  return [
    svg("path", { class: "limit", d: `M${left} ${Math.round(y) + 0.5}H${right}` }),
    label && chartText(left + 6, y - 5, label, "halo"),
  ];
}

function rectPath(x, y, width, height) {
  return `M${x.toFixed(1)} ${y.toFixed(1)}h${width.toFixed(1)}v${height.toFixed(1)}` +
    `h${(-width).toFixed(1)}z`;
}

/** Many shapes as one element, which keeps a page of thousands quick. */
function shapes(kind, paths) {
  return paths.length > 0 && svg("path", { class: kind, d: paths.join("") });
}

function chart(width, height, description, ...children) {
  return svg("svg", { class: "chart", width, height, role: "img", "aria-label": description },
    children);
}
