// The nodes around one node, from left to right.

const NODE_HEIGHT = 44;
const ROW_GAP = 10;
const COLUMN_GAP = 28;
const NARROWEST_NODE = 116;
const MOST_IN_A_COLUMN = 3;

/**
 * Up to `depth` columns of the nodes on one side of `centre`, nearest first. `side` is "writers" or
 * "readers". A node stands beyond all that lead to it, so that every edge runs the same way.
 */
function columnsBeside(centre, side, depth, isPreferred) {
  const columns = [];
  const placed = new Set([centre]);
  const distance = (node) => Math.abs(node.position - centre.position);
  while (columns.length < depth) {
    const waiting = new Set([...placed].flatMap((node) => node[side]));
    placed.forEach((node) => waiting.delete(node));
    const later = new Set([...waiting].flatMap((node) => node[side]));
    const nearest = [...waiting].filter((node) => !later.has(node))
      .sort((a, b) => isPreferred(b) - isPreferred(a) || distance(a) - distance(b));
    // A branch that rejoins much later would otherwise stand before the nodes that it skips.
    const column = nearest.filter((node) => !isReachedFromOthers(node, nearest, side))
      .slice(0, MOST_IN_A_COLUMN);
    if (column.length === 0) {
      break;
    }
    columns.push(column);
    column.forEach((node) => placed.add(node));
  }
  return columns;
}

/** Looks only so far, since a graph may be huge. */
function isReachedFromOthers(target, others, side) {
  const mostVisits = 200;
  const seen = new Set(others.slice(0, MOST_IN_A_COLUMN).filter((node) => node !== target));
  for (const node of seen) {
    if (node[side].includes(target)) {
      return true;
    }
    if (seen.size < mostVisits) {
      node[side].forEach((next) => seen.add(next));
    }
  }
  return false;
}

/** More of what follows than of what comes before, unless one side runs out. */
function columnsAround(centre, count, isPreferred) {
  const before = columnsBeside(centre, "writers", count - 1, isPreferred);
  const after = columnsBeside(centre, "readers", count - 1, isPreferred);
  const room = Math.max(Math.floor((count - 1) / 2), count - 1 - after.length);
  const left = Math.min(before.length, room);
  return [...before.slice(0, left).reverse(), [centre], ...after.slice(0, count - 1 - left)];
}

function edgePath(from, to, nodeWidth) {
  if (to.column === from.column + 1) {
    const [x0, y0, y1] = [from.x + nodeWidth, from.y + NODE_HEIGHT / 2, to.y + NODE_HEIGHT / 2];
    const middle = x0 + COLUMN_GAP / 2;
    return `M${x0} ${y0}C${middle} ${y0} ${middle} ${y1} ${to.x} ${y1}m-5 -4l5 4l-5 4`;
  }
  // It passes over the nodes between.
  const [x0, x1, top] = [from.x + nodeWidth, to.x, 6];
  const [y0, y1] = [from.y + 10, to.y + 10];
  return `M${x0} ${y0}q8 0 8 -8V${top + 8}q0 -8 8 -8H${x1 - 20}q8 0 8 8V${y1 - 8}q0 8 8 8h4` +
    "m-5 -4l5 4l-5 4";
}

function drawEdges(places, nodeWidth) {
  const edges = [];
  const stubs = [];
  for (const [node, place] of places) {
    const shown = node.readers.filter((reader) => places.get(reader)?.column > place.column);
    edges.push(...shown.map((reader) => edgePath(place, places.get(reader), nodeWidth)));
    const y = place.y + NODE_HEIGHT - 9;
    if (node.readers.some((reader) => !places.has(reader))) {
      stubs.push(`M${place.x + nodeWidth} ${y}h12`);
    }
    if (node.writers.some((writer) => !places.has(writer))) {
      stubs.push(`M${place.x} ${y}h-12`);
    }
  }
  return svg("svg", { "aria-hidden": "true" },
    svg("path", { class: "edge", d: edges.join("") }),
    svg("path", { class: "edge stub", d: stubs.join("") }));
}

function nodeBox(data, node, kind, style) {
  const layer = data.layersByName.get(node.name);
  const shown = layer?.after ?? layer;
  const attributes = { class: `node ${kind}`, style };
  const content = [
    shortened(node.name),
    html("small", {}, html("span", {}, node.op), shown && markedDb(shown.db, data.markDb)),
  ];
  return layer ? button({ ...attributes, click: () => revealLayer(layer) }, content)
    : html("div", attributes, content);
}

function drawGraph(data, centre, region, width) {
  const margin = 14;
  const room = width - 2 * margin + COLUMN_GAP;
  const count = clamp(Math.floor(room / (NARROWEST_NODE + COLUMN_GAP)), 2, 6);
  const nodeWidth = Math.floor(room / count) - COLUMN_GAP;
  const columns = columnsAround(centre, count, (node) => region.has(node));
  const rows = Math.max(...columns.map((column) => column.length));
  const places = new Map();
  columns.forEach((nodes, column) => nodes.forEach((node, row) => places.set(node, {
    column,
    x: margin + column * (nodeWidth + COLUMN_GAP),
    y: margin + (row + (rows - nodes.length) / 2) * (NODE_HEIGHT + ROW_GAP),
  })));
  const boxes = [...places].map(([node, { x, y }]) => {
    const kind = node === centre ? "centre" : region.has(node) ? "region" : "";
    return nodeBox(data, node, kind, { left: `${x}px`, top: `${y}px`, width: `${nodeWidth}px` });
  });
  const height = `${margin + rows * (NODE_HEIGHT + ROW_GAP) - ROW_GAP}px`;
  return html("div", { class: "canvas", style: { height } }, drawEdges(places, nodeWidth), boxes);
}

/** `regionNames` are the other nodes that a finding concerns. */
function graphAround(data, name, regionNames = []) {
  const centre = data.nodesByName.get(name);
  if (!centre) {
    return null;
  }
  const region = new Set(regionNames.map((each) => data.nodesByName.get(each)));
  const caption = [
    region.size > 1 && `Shaded: the ${counted(region.size, "node")} that this concerns. `,
    data.layers.length > 0 &&
      `Each node has its signal to error${data.hasAfter ? " after the repair" : ""}.`,
  ];
  return html("figure", { class: "graph" },
    html("figcaption", {}, html("h4", {}, "Where"), html("span", { class: "caption" }, caption)),
    responsive((width) => drawGraph(data, centre, region, width)));
}
