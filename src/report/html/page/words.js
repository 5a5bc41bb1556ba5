// Numbers and causes, in words.

/** The ratio of a result that is exact. One with a new NaN or infinity is -Infinity. */
const EXACT_DB = 200;

const CAUSE_MEANINGS = new Map([
  ["overflow", "A computed value leaves the format's range."],
  ["underflow", "A small value rounds to zero, or nearly."],
  ["constant-range", "A constant is too large for the format."],
  ["precision-loss", "The values are in range, but too coarsely spaced."],
  ["channel-range", "One weight scale spans channels of very different size."],
  ["range-mismatch", "Tensors of very different size share a scale."],
  ["outliers", "A few values, or one sample, set the scale for all."],
  ["calibration", "A stored range does not fit the data."],
  ["miscompute", "The runtime or the device computes this node wrongly."],
  ["runtime-failure", "The runtime refuses this node, crashes or hangs."],
  ["element-type", "The buffer holds another type."],
  ["layout", "The elements are in another order."],
  ["channel-order", "The channels are in another order."],
  ["scale", "The values are multiplied, or offset."],
  ["padding", "What lies around the values is not as it should be."],
  ["model-difference", "The model computes something other than its reference."],
  ["binding", "Inputs or outputs are in each other's places."],
  ["unexplained", "It differs, and no cause could be confirmed."],
  ["headroom", "Nothing failed here, but other data could overflow."],
]);

const PRECISION_NAMES = new Map([["fp32", "float32"], ["fp16", "float16"], ["bf16", "bfloat16"]]);

const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

const withMinus = (text) => text.replace(/^-/, "−");

function withExponent(number) {
  return withMinus(number.toExponential(1).replace(".0e", "e").replace("e+", "e"));
}

/** 13.4, 660,000 or 1e-12. */
function readable(number) {
  const size = Math.abs(number);
  if (size !== 0 && (size < 1e-3 || size >= 1e7)) {
    return withExponent(number);
  }
  return withMinus(size >= 1000 ? WHOLE.format(number) : THREE_DIGITS.format(number));
}

function counted(count, noun) {
  return `${WHOLE.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function describeDb(db) {
  if (isAbsent(db)) {
    return "unchecked";
  }
  if (db === -Infinity) {
    return "not finite";
  }
  return db >= EXACT_DB ? "exact" : `${withMinus(db.toFixed(1).replace(/^-0.0$/, "0.0"))} dB`;
}

/** The same, in red if it is under the pass mark. */
function markedDb(db, markDb) {
  const kind = isAbsent(db) ? "muted" : db < markDb && "bad";
  return html("span", { class: kind }, describeDb(db));
}

function describeShape(shape) {
  return shape.length === 0 ? "scalar" : shape.join("×");
}

function describeRange({ min, max }) {
  return min === max ? readable(min) : `${readable(min)} to ${readable(max)}`;
}

function percent(share) {
  return isAbsent(share) ? "none" : `${(100 * share).toFixed(2)}%`;
}

/** A difference of shares, in percentage points. */
function points(difference) {
  return (difference < 0 ? "−" : "+") + Math.abs(100 * difference).toFixed(2);
}

/** Items that may be elements, as "a, b and c". */
function listed(items) {
  const before = (index) => (index === items.length - 1 ? " and " : ", ");
  return items.map((item, index) => (index === 0 ? item : [before(index), item]));
}

function differsFromReference(report) {
  return (report.findings ?? []).some(({ cause }) => cause === "model-difference");
}
