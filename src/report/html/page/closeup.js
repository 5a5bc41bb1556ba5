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

function closeupSentence({ tensor, dtype, grid, values }) {
  const fates = [
    [values.became_infinite, "infinite"], [values.became_nan, "NaN"], [values.became_zero, "zero"],
  ].filter(([count]) => count > 0).map(([count, fate]) => `${readable(count)} became ${fate}`);
  const held = grid ? `${dtype}, in steps of ${readable(grid.step)}` : dtype;
  const span = isAbsent(values.min) ? "has no finite value"
    : `${values.min === values.max ? "is" : "runs from"} ${describeRange(values)}`;
  return html("p", { class: "sentence" }, html("code", {}, tensor), ` ${span}.`,
    dtype && ` It is held as ${held}.`,
    fates.length > 0 && [` Of ${counted(values.count, "value")}, `, listed(fates), "."]);
}

function smallFigure(title, draw, ...notes) {
  return html("figure", {}, html("figcaption", {}, title), responsive(draw), notes);
}

function closeupView(closeup, markDb) {
  const { histogram, channels, worst } = closeup.values;
  const limits = limitsOf(closeup);
  return [
    closeupSentence(closeup),
    html("div", { class: "charts" },
      histogram && histogramFigure(histogram, limits),
      channels.count > 1 && channelsFigure(channels, limits, markDb),
      worst?.cells.length > 1 && errorMapFigure(worst, markDb, closeup.role)),
  ];
}

/** The tensor that tells most comes first. */
function inTellingOrder(closeups, data, node) {
  const finding = data.findings.find((it) => it.node === node);
  const blamesConstant = ["channel-range", "constant-range"].includes(finding?.cause);
  const isConstant = (it) => it.role === "weights" || it.role === "constant";
  return blamesConstant ? closeups.sort((a, b) => isConstant(b) - isConstant(a)) : closeups;
}

function roleNames(closeups) {
  return closeups.map((closeup) => {
    const alike = closeups.filter((other) => other.role === closeup.role);
    return capitalized(closeup.role) + (alike.length > 1 ? ` ${alike.indexOf(closeup) + 1}` : "");
  });
}

/** The tensors of a node or, for null, the one on which the verdict rests. */
function closeupPanel(data, node, title = "Evidence") {
  const states = data.states
    .map(({ name, closeups = [] }) => ({ name, closeups: closeups.filter((it) => it.node === node) }))
    .filter((state) => state.closeups.length > 0);
  if (states.length === 0) {
    return null;
  }
  states.forEach((state) => inTellingOrder(state.closeups, data, node));
  const view = html("div");
  const chosen = { state: 0, tensor: 0 };
  const choose = (key) => (index) => {
    chosen[key] = index;
    const closeup = states[chosen.state].closeups[chosen.tensor];
    fill(view, closeup ? closeupView(closeup, data.markDb) : "The repair removed this tensor.");
  };
  return html("div", { class: "closeup" },
    html("div", { class: "toolbar" },
      html("h4", {}, title),
      chooser("Tensor", roleNames(states[0].closeups), choose("tensor")),
      chooser("State", states.map((state) => capitalized(state.name)), choose("state"))),
    view);
}

