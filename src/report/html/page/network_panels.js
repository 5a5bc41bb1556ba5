// The two panels of the chart along the network.

/** The ratios that are neither exact nor broken set the scale; those two get rows of their own. */
function errorScale({ layers, markDb }) {
  const { top, bottom } = ERROR_PANEL;
  const ratios = layers.flatMap((it) => [it.db, it.after ? it.after.db : it.localDb]);
  const [least, most] = extentOf(ratios.filter((db) => Number.isFinite(db) && db < EXACT_DB));
  const low = clamp(10 * Math.floor(least / 10), -20, 0);
  const high = Math.max(Math.min(10 * Math.ceil(most / 10), markDb + 80), markDb + 10);
  const hasBroken = ratios.includes(-Infinity);
  const floor = hasBroken ? bottom - 24 : bottom;
  const scale = linearScale(low, high, floor, top + 18);
  const y = (db) => (db === -Infinity ? bottom - 6 : db >= EXACT_DB ? top : scale(db));
  return { y, low, high, hasBroken };
}

function beyondLimit(axis, top, bottom) {
  return shapes("beyond", [rectPath(NETWORK_LEFT, top, axis.width - NETWORK_LEFT, bottom - top)]);
}

function errorPanel(data, axis) {
  const { y, low, high, hasBroken } = errorScale(data);
  const across = (draw, db, label) => draw(NETWORK_LEFT, axis.width, y(db), label);
  const line = (kind, dbOf) => shapes(`line ${kind}`, leastOfEach(axis, dbOf)
    .map((layer, index) => `${index === 0 ? "M" : "L"}${axis.x(layer)} ${y(dbOf(layer))}h0`));
  const own = data.hasAfter ? [] : leastOfEach(axis, (layer) => layer.localDb);
  const isLow = (layer) => layer.localDb < data.markDb;
  return [
    chartText(0, ERROR_PANEL.title, "Signal to error: higher is better", "title"),
    beyondLimit(axis, y(data.markDb), ERROR_PANEL.bottom),
    across(gridLine, EXACT_DB, "exact"),
    roundTicks(low, high, 5).map((db) => across(gridLine, db, `${readable(db)} dB`)),
    hasBroken && across(gridLine, -Infinity, "NaN, ∞"),
    dots("grey", axis, own.filter((layer) => !isLow(layer)), (layer) => y(layer.localDb)),
    line(data.hasAfter ? "grey" : "", (layer) => layer.db),
    data.hasAfter && line("", (layer) => layer.after?.db),
    dots("bad", axis, own.filter(isLow), (layer) => y(layer.localDb)),
    across(limitLine, data.markDb, `pass mark, ${readable(data.markDb)} dB`),
  ];
}

function overflows(layer) {
  return layer.dtype === "float16" && layer.peak > FLOAT16_LIMITS.largest;
}

const usesFloat16 = (data) => data.layers.some((layer) => layer.dtype === "float16");
const gridOf = (layer) => (layer.after ?? layer).grid;
const isWide = (layer) => layer.isWide;

function rangeScale(data) {
  const sizes = data.layers.flatMap((it) => [it.peak, it.after?.peak, gridOf(it)?.step]);
  if (usesFloat16(data)) {
    sizes.push(FLOAT16_LIMITS.largest * 8, FLOAT16_LIMITS.smallestNormal / 4);
  }
  const [least, most] = extentOf(sizes.filter((size) => size > 0).map(Math.log10));
  const [low, high] = [Math.floor(clamp(least, -12, 11)), Math.ceil(clamp(most + 0.01, -11, 12))];
  const scale = linearScale(low, high, RANGE_PANEL.bottom, RANGE_PANEL.top);
  return { y: (size) => scale(Math.log10(size)), low, high };
}

function float16Limits(axis, y) {
  const { largest, smallestNormal } = FLOAT16_LIMITS;
  return [
    beyondLimit(axis, RANGE_PANEL.top, y(largest)),
    beyondLimit(axis, y(smallestNormal), RANGE_PANEL.bottom),
    limitLine(NETWORK_LEFT, axis.width, y(largest), "float16 ends at 65,504"),
    limitLine(NETWORK_LEFT, axis.width, y(smallestNormal), "and loses digits below 6.1e-5"),
  ];
}

/** From each rounded tensor's step up to the most that its integers can stand for. */
function gridBands(axis, y) {
  const width = clamp(0.7 * axis.pitch, 2, 18);
  const band = (layer) => {
    const { low, high, step } = gridOf(layer);
    const top = y(Math.max(-low, high));
    return rectPath(axis.x(layer) - width / 2, top, width, y(step) - top);
  };
  return shapes("band", leastOfEach(axis, (it) => gridOf(it) && -gridOf(it).step).map(band));
}

function rangePanel(data, axis) {
  const { y, low, high } = rangeScale(data);
  const { top, bottom } = RANGE_PANEL;
  const peaks = leastOfEach(axis, (it) => it.peak > 0 && -it.peak);
  const peaksAfter = leastOfEach(axis, (it) => it.after?.peak > 0 && -it.after.peak);
  const widened = axis.groups.map((group) => group.find(isWide)).filter(Boolean);
  const atPeak = (layer) => y(layer.peak);
  const column = (it) => rectPath(axis.x(it) - axis.pitch / 2, top, axis.pitch, bottom - top);
  return [
    chartText(0, RANGE_PANEL.title, "Largest value, against what the format holds", "title"),
    roundTicks(low, high, 7, 1).map((power) =>
      gridLine(NETWORK_LEFT, axis.width, y(10 ** power), tickLabel(10 ** power))),
    shapes("widened", widened.map(column)),
    gridBands(axis, y),
    dots(data.hasAfter ? "grey" : "", axis, peaks.filter((it) => !overflows(it)), atPeak),
    dots("bad", axis, peaks.filter(overflows), atPeak),
    dots("", axis, peaksAfter, (layer) => atPeak(layer.after)),
    usesFloat16(data) && float16Limits(axis, y),
  ];
}

function networkLegend(data) {
  const hasOwn = data.layers.some((layer) => !isAbsent(layer.localDb));
  return legend(
    ...(data.hasAfter ? [["stroke grey", "before"], ["stroke accent", "after"]] : [
      ["stroke accent", hasOwn ? "with the error of all layers before it" : "signal to error"],
      hasOwn && ["dot grey", "a layer's own error"],
    ]),
    ["dot bad", "past the limit"],
    data.layers.some(isWide) && ["widened", "kept wider"],
    data.layers.some(gridOf) && ["band", "from one integer step to the last"]);
}
