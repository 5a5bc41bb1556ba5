// Reading the two blocks of JSON. The report alone is enough for a page; the details add to it.

const FLOAT16_LIMITS = { largest: 65504, smallestNormal: 2 ** -14, zeroBelow: 2 ** -25 };
const USUAL_MARK_DB = 30;

function peakOf({ min, max }) {
  return isAbsent(min) || isAbsent(max) ? null : Math.max(Math.abs(min), Math.abs(max));
}

/** JSON has null both for what was not compared and for what is not finite. */
function ratioOf(db, isBroken) {
  return db ?? (isBroken ? -Infinity : null);
}

function readLayers(state) {
  const grids = new Map((state.grids ?? []).map(({ node, grid }) => [node, grid]));
  return (state.layers ?? []).map((row, position) => ({
    ...row,
    position,
    dtype: row.dtype === "undefined" ? null : row.dtype,
    db: ratioOf(row.sqnr_db, row.finite === false),
    localDb: ratioOf(row.local_sqnr_db, row.local_finite === false),
    peak: peakOf(row),
    grid: grids.get(row.node),
  }));
}

/** Finds items by their own names, or else by those of the user's nodes that they stand for. */
function indexByName(items, nameOf) {
  const index = new Map();
  items.forEach((item) => item.sources?.forEach((source) => index.set(source, item)));
  items.forEach((item) => index.set(nameOf(item), item));
  return index;
}

/** Edges lead through the nodes that only quantize, unless one of them is among `blamed`. */
function readGraph(outline, blamed) {
  const nodes = outline.map((node, position) => ({ ...node, position, writers: [] }));
  const isShown = (node) => !/^(Deq|Q)uantizeLinear$/.test(node.op) || blamed.has(node.name);
  for (const node of [...nodes].reverse()) {
    // A loop's body also leads back to its own start, which is not drawn.
    const later = node.readers.filter((id) => id > node.position).map((id) => nodes[id]);
    node.readers = [...new Set(later.flatMap((it) => (isShown(it) ? it : it.readers)))];
  }
  const shown = nodes.filter(isShown);
  shown.forEach((node) => node.readers.forEach((reader) => reader.writers.push(node)));
  return indexByName(shown, (node) => node.name);
}

/** Worst first. A decoder's many caches come last, unless they alone are under the mark. */
function readOutputs(outputs = []) {
  const read = outputs.map((it) => ({ ...it, db: ratioOf(it.sqnr_db, it.failed_samples > 0) }));
  const isState = (it) => it.kind === "state";
  const failing = read.filter((it) => it.failed_samples > 0);
  const statesLead = failing.length > 0 && failing.every(isState);
  return read.sort((a, b) =>
    (statesLead ? 0 : isState(a) - isState(b)) || compareValues(a.db, b.db));
}

/** For sorting in rising order, with what is absent last. */
function compareValues(a, b) {
  if (isAbsent(a) || isAbsent(b)) {
    return isAbsent(a) - isAbsent(b);
  }
  return a < b ? -1 : Number(a > b);
}

/** Marks the layers that end up wider than the precision. */
function markWide(layers, { precision, wide_layers: names }) {
  const named = new Set(names);
  const isNarrowFloat = precision === "fp16" || precision === "bf16";
  for (const layer of layers) {
    const { dtype } = layer.after ?? layer;
    layer.isWide = isNarrowFloat ? dtype === "float32" : named.has(layer.node);
  }
}

function readData() {
  const parse = (id) => JSON.parse(document.getElementById(id).textContent);
  const report = parse("report");
  const details = parse("details");
  const states = details.states ?? [{ layers: details.layers ?? report.layers }];
  const layers = readLayers(states[0]);
  const layersByName = indexByName(layers, (layer) => layer.node);
  const layersAfter = readLayers(states[1] ?? {});
  layersAfter.filter((layer) => layersByName.has(layer.node))
    .forEach((layer) => { layersByName.get(layer.node).after = layer; });
  markWide(layers, report);
  // The findings on a lone tensor need not name it.
  if (report.tensors?.length === 1) {
    report.findings = report.findings.map((it) => ({ ...it, node: "", detail: "" }));
  }
  // A repair's changes are shown as findings are.
  const findings = [...(report.findings ?? []), ...(report.changes ?? [])];
  return {
    report,
    details,
    states,
    layers,
    layersByName,
    nodesByName: readGraph(details.graph ?? [], new Set(findings.map((it) => it.node))),
    hasAfter: layersAfter.length > 0,
    isOfTensors: report.command === "diff",
    markDb: report.min_sqnr_db ?? USUAL_MARK_DB,
    precision: PRECISION_NAMES.get(report.precision) ?? report.precision,
    outputs: readOutputs(report.outputs ?? report.before?.outputs),
    outputsAfter: readOutputs(report.after?.outputs),
    findings,
  };
}
