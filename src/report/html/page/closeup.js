// One tensor from close by: a sentence and three charts, with buttons to choose among several.

const CLOSEUP_HEIGHT = 132;

/** The magnitudes between which a tensor's type holds its values, or null if they are far away. */
function limitsOf({ dtype, grid }) {
  if (grid) {
    const { low, high, step } = grid;
    return { low, high, zeroBelow: step / 2, largest: Math.max(-low, high), beyond: "clipped" };
  }
  const { largest, zeroBelow } = FLOAT16_LIMITS;
  return dtype === "float16"
    ? { low: -largest, high: largest, zeroBelow, largest, beyond: "overflow" } : null;
}

function fatesSentence(values) {
  const fates = [
    [values.became_infinite, "infinite"], [values.became_nan, "NaN"], [values.became_zero, "zero"],
  ].filter(([count]) => count > 0);
  if (fates.length === 0) {
    return null;
  }
  if (values.count === 1) {
    return ` It became ${fates[0][1]}.`;
  }
  const each = fates.map(([count, fate]) => `${WHOLE.format(count)} became ${fate}`);
  return [` Of ${counted(values.count, "value")}, `, listed(each), "."];
}

const isConstant = ({ role }) => role === "weights" || role === "constant";

function closeupSentence({ tensor, role, dtype, grid, values }) {
  const isPooled = dtype && !isConstant({ role });
  const held = grid ? `${dtype}, in steps of ${readable(grid.step)}` : dtype;
  const span = isAbsent(values.min) ? "has no finite value"
    : `${values.min === values.max ? "is" : "runs from"} ${describeRange(values)}`;
  return html("p", { class: "sentence" }, html("code", {}, tensor),
    ` ${span}${isPooled ? " over all samples" : ""}.`,
    dtype && (dtype === "float32" ? " It is not rounded." : ` It is held as ${held}.`),
    fatesSentence(values));
}

function smallFigure(title, draw, ...notes) {
  return html("figure", {}, html("figcaption", {}, title), responsive(draw), notes);
}

function pictureFigure(title, src) {
  return html("figure", {}, html("figcaption", {}, title),
    html("img", { src, alt: `${title}, as a picture` }));
}

function closeupView(closeup, markDb) {
  const { histogram, channels, worst } = closeup.values;
  const limits = limitsOf(closeup);
  return [
    closeupSentence(closeup),
    closeup.expected_picture && html("div", { class: "as-pictures" },
      pictureFigure("Expected", closeup.expected_picture),
      pictureFigure("Actual, on the same scale", closeup.actual_picture)),
    html("div", { class: "charts" },
      histogram && histogramFigure(histogram, limits),
      channels.count > 1 && channelsFigure(channels, limits, markDb),
      worst?.cells.length > 1 && errorMapFigure(worst, markDb, isConstant(closeup))),
  ];
}

/** Each tensor once, and the one that tells most first. */
function inTellingOrder(closeups, finding) {
  const isTelling = ({ role, values }) => {
    const isDamaged = values.became_infinite > 0 || values.became_zero > values.count / 2;
    return (role === "weights" && finding?.cause === "channel-range") ||
      (isConstant({ role }) && isDamaged);
  };
  const isFirst = (it) => it === closeups.find((other) => other.tensor === it.tensor);
  return closeups.filter(isFirst).sort((a, b) => isTelling(b) - isTelling(a));
}

function roleNames(closeups) {
  return closeups.map((closeup) => {
    const alike = closeups.filter((other) => other.role === closeup.role);
    return capitalized(closeup.role) + (alike.length > 1 ? ` ${alike.indexOf(closeup) + 1}` : "");
  });
}

/** The tensors of a node or, for null, the one on which the verdict rests. */
function closeupPanel(data, node, title = "Evidence") {
  const isOfNode = (closeup) => closeup.node === node;
  const states = data.states
    .map((state) => ({ ...state, closeups: (state.closeups ?? []).filter(isOfNode) }))
    .filter((state) => state.closeups.length > 0);
  // They compare the model with its own graph, and so would show a wrong tensor as right.
  if (states.length === 0 || differsFromReference(data.report)) {
    return null;
  }
  const tensors = inTellingOrder(states[0].closeups, data.findings.find((it) => it.node === node));
  const view = html("div");
  const chosen = { state: 0, tensor: 0 };
  const choose = (key) => (index) => {
    chosen[key] = index;
    const position = states[0].closeups.indexOf(tensors[chosen.tensor]);
    const closeup = states[chosen.state].closeups[position];
    fill(view, closeup ? closeupView(closeup, data.markDb) : "The repair removed this tensor.");
  };
  return html("div", { class: "closeup" },
    html("div", { class: "toolbar" },
      html("h4", {}, title),
      chooser("Tensor", roleNames(tensors), choose("tensor")),
      chooser("State", states.map((state) => capitalized(state.name)), choose("state"))),
    view);
}
