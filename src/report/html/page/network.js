// Error and range along the network: two panels over one axis, with a cursor for both.

const NETWORK_LEFT = 62;
const ERROR_PANEL = { title: 12, top: 52, bottom: 212 };
const RANGE_PANEL = { title: 252, top: 266, bottom: 406 };
const MOST_MARKERS = 12;

/** Where layers are drawn. When there are more than fit, neighbours share a place. */
function layerAxis(layers, width) {
  const count = Math.min(layers.length, Math.floor((width - NETWORK_LEFT) / 3));
  const pitch = (width - NETWORK_LEFT) / count;
  const placeOf = (layer) => Math.floor((layer.position * count) / layers.length);
  const groups = Array.from({ length: count }, () => []);
  layers.forEach((layer) => groups[placeOf(layer)].push(layer));
  return {
    width,
    pitch,
    groups,
    x: (layer) => NETWORK_LEFT + (placeOf(layer) + 0.5) * pitch,
    groupAt: (x) => groups[clamp(Math.floor((x - NETWORK_LEFT) / pitch), 0, count - 1)],
  };
}

/** The layer of each place for which `valueOf` is least, so that no fault is hidden. */
function leastOfEach(axis, valueOf) {
  return axis.groups.map((group) => leastOf(group, valueOf)).filter((it) => !isAbsent(valueOf(it)));
}

function leastOf(layers, valueOf) {
  return layers.reduce((a, b) => (compareValues(valueOf(b), valueOf(a)) < 0 ? b : a));
}

function dots(kind, axis, layers, yOf) {
  const size = axis.pitch > 6 ? "large" : "small";
  return shapes(`dots ${size} ${kind}`, layers.map((it) => `M${axis.x(it)} ${yOf(it)}h0`));
}

function findingMarkers(data, axis, bottom) {
  const marker = (finding, index) => {
    const layer = data.layersByName.get(finding.node);
    return layer && svg("g", { class: `marker ${data.hasAfter ? "change" : ""}` },
      svg("path", { d: `M${axis.x(layer)} 40V${bottom}` }),
      svg("circle", { cx: axis.x(layer), cy: 32, r: 9 }),
      chartText(axis.x(layer), 36, index + 1, "middle"));
  };
  return data.findings.slice(0, MOST_MARKERS).map(marker).reverse();
}

/** The layers' names where there is room, and otherwise some of their numbers. */
function layerLabels(layers, axis, y) {
  const letters = Math.floor(axis.pitch / 6.5) - 1;
  const ending = (name) => (name.length > letters ? `…${name.slice(1 - letters)}` : name);
  if (letters >= 10) {
    return layers.map((layer) => chartText(axis.x(layer), y, ending(layer.node), "middle"));
  }
  const numbers = roundTicks(1, layers.length, axis.width / 90, 1)
    .filter((number) => axis.x(layers[number - 1]) < axis.width - 12);
  return [
    chartText(NETWORK_LEFT - 8, y, "layer", "end"),
    numbers.map((number) => chartText(axis.x(layers[number - 1]), y, readable(number), "middle")),
  ];
}

function describeLayer(data, layer) {
  const facts = (it) => [
    it.dtype && `${it.dtype}, `,
    !isAbsent(it.peak) && `${describeRange(it)}, `,
    markedDb(it.db, data.markDb),
  ];
  return [
    html("code", {}, layer.node), layer.op && ` ${layer.op}: `, facts(layer),
    layer.after ? ["; after, ", facts(layer.after)]
      : !isAbsent(layer.localDb) && ["; its own, ", markedDb(layer.localDb, data.markDb)],
  ];
}

function drawNetwork(data, width, cursor) {
  const axis = layerAxis(data.layers, width);
  const hasRanges = data.layers.some((layer) => layer.peak > 0);
  const bottom = (hasRanges ? RANGE_PANEL : ERROR_PANEL).bottom;
  const line = svg("path", { class: "cursor" });
  cursor.draw = (layer) =>
    line.setAttribute("d", `M${axis.x(layer)} ${ERROR_PANEL.top - 8}V${bottom}`);
  const layerAt = (event) => leastOf(
    axis.groupAt(event.clientX - event.currentTarget.getBoundingClientRect().left),
    (layer) => layer.localDb ?? layer.db);
  return svg("svg", {
    class: "chart", width, height: bottom + 22, "aria-hidden": "true",
    pointermove: (event) => cursor.moveTo(layerAt(event)),
    click: (event) => revealLayer(layerAt(event)),
  },
  errorPanel(data, axis), hasRanges && rangePanel(data, axis),
  findingMarkers(data, axis, bottom), line,
  layerLabels(data.layers, axis, bottom + 17));
}

/** It follows the pointer or the keys, and says in `readout` what it is on. */
function layerCursor(data, readout) {
  const { layers } = data;
  const cursor = {
    layer: data.layersByName.get(data.findings[0]?.node) ?? layers[0],
    moveTo(layer) {
      cursor.layer = layer;
      cursor.draw(layer);
      fill(readout, describeLayer(data, layer));
    },
    onKey(event) {
      const page = Math.ceil(layers.length / 20);
      const steps = {
        ArrowLeft: -1, ArrowRight: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity,
      };
      if (event.key === "Enter") {
        event.preventDefault();
        revealLayer(cursor.layer);
      } else if (event.key in steps) {
        event.preventDefault();
        const position = cursor.layer.position + steps[event.key];
        cursor.moveTo(layers[clamp(position, 0, layers.length - 1)]);
      }
    },
  };
  return cursor;
}

function networkSection(data) {
  if (data.layers.length === 0) {
    return null;
  }
  const readout = html("p", { class: "readout", "aria-live": "polite" },
    html("span", { class: "muted" }, "Point at a layer or use the arrow keys; Enter opens it."));
  const cursor = layerCursor(data, readout);
  return section("Network", "Along the network",
    html("p", { class: "intro" },
      "A red mark is a place to look. It may do no harm, as a mask's infinity does not."),
    html("div", { class: "card" },
      responsive((width) => drawNetwork(data, width, cursor), {
        class: "along", tabindex: 0, role: "application", keydown: cursor.onKey,
        "aria-label": "Error and range of each layer. The arrow keys move from layer to layer.",
      }),
      networkLegend(data), readout));
}
