// The table of layers. Only one page of rows exists at a time, so its length costs nothing.

const ROWS_PER_PAGE = 25;

/** Brings a layer's row into view, from anywhere on the page. */
function revealLayer(layer) {
  document.dispatchEvent(new CustomEvent("reveal", { detail: layer }));
}

/** `value` is what a column sorts by. One for which no layer has a value is left out. */
function layerColumns({ layers, markDb, hasAfter, isOfTensors }) {
  const ratio = (title, value) =>
    ({ title, value, isNumber: true, cell: (layer) => markedDb(value(layer), markDb) });
  const bound = (title, key) => ({
    title,
    isNumber: true,
    value: (layer) => layer[key],
    cell: (layer) => !isAbsent(layer[key]) && html("span",
      { class: overflows({ ...layer, peak: Math.abs(layer[key]) }) && "bad" },
      readable(layer[key])),
  });
  const type = ({ dtype, after }) =>
    (after && after.dtype !== dtype ? `${dtype} → ${after.dtype}` : dtype);
  return [
    { title: "#", isNumber: true, value: (layer) => layer.position + 1 },
    { title: isOfTensors ? "Tensor" : "Node", isName: true, value: (layer) => layer.node },
    { title: "Operator", value: (layer) => layer.op },
    { title: "In the reference", isName: true, value: (layer) => layer.reference_node },
    { title: "Type", value: type },
    {
      title: "Shape",
      value: (layer) => layer.shape?.reduce((a, b) => a * b, 1),
      cell: (layer) => layer.shape && describeShape(layer.shape),
    },
    { title: "Expected", value: (layer) => layer.expected },
    { title: "Actual", value: (layer) => layer.actual },
    bound("Min", "min"),
    bound("Max", "max"),
    ratio(hasAfter ? "Before" : isOfTensors ? "As it is" : "Accumulated", (layer) => layer.db),
    hasAfter ? ratio("After", (layer) => layer.after?.db) : ratio("Own", (layer) => layer.localDb),
  ].filter((column) => layers.some((layer) => !isAbsent(column.value(layer))));
}

class LayerTable {
  constructor(data) {
    this.data = data;
    this.columns = layerColumns(data);
    this.sortedBy = this.columns[0];
    this.direction = 1;
    this.opened = null;
    this.blamed = new Set(data.findings.map((finding) => data.layersByName.get(finding.node)));
    this.texts = data.layers.map((it) =>
      [it.node, it.op, it.dtype, it.after?.dtype, ...(it.sources ?? [])].join("\n").toLowerCase());

    this.search = html("input", {
      type: "search", placeholder: "Find a node, operator or type", "aria-label": "Find a layer",
      input: () => this.select(),
    });
    this.heads = this.columns.map((column) =>
      html("th", { scope: "col", class: column.isNumber && "number" },
        button({ click: () => this.sortBy(column) }, column.title)));
    this.body = html("tbody");
    this.count = html("span", { class: "count", role: "status" });
    this.previous = button({ click: () => this.showPage(this.page - 1) }, "Previous");
    this.next = button({ click: () => this.showPage(this.page + 1) }, "Next");
    this.select();
  }

  element() {
    return html("div", { class: "card" },
      html("div", { class: "toolbar" }, this.search, this.count, this.previous, this.next),
      html("div", { class: "scroller" },
        html("table", { class: "layers" },
          html("thead", {}, html("tr", {}, this.heads)), this.body)));
  }

  sortBy(column) {
    this.direction = column === this.sortedBy ? -this.direction : 1;
    this.sortedBy = column;
    this.select();
  }

  /** Finds and sorts the rows. Those without a value come last in either direction. */
  select() {
    const words = this.search.value.toLowerCase().split(" ").filter(Boolean);
    const keys = this.data.layers.map(this.sortedBy.value);
    const compare = (a, b) =>
      (isAbsent(a) || isAbsent(b) ? 1 : this.direction) * compareValues(a, b);
    this.rows = this.data.layers
      .filter((layer) => words.every((word) => this.texts[layer.position].includes(word)))
      .sort((a, b) => compare(keys[a.position], keys[b.position]));
    const order = this.direction > 0 ? "ascending" : "descending";
    this.heads.forEach((head, index) =>
      head.setAttribute("aria-sort", this.columns[index] === this.sortedBy ? order : "none"));
    this.showPage(0);
  }

  showPage(page) {
    const last = Math.max(Math.ceil(this.rows.length / ROWS_PER_PAGE) - 1, 0);
    this.page = clamp(page, 0, last);
    const first = this.page * ROWS_PER_PAGE;
    const shown = this.rows.slice(first, first + ROWS_PER_PAGE);
    fill(this.body, shown.map((layer) => this.rowsOf(layer)));
    const [from, to, total] = [first + 1, first + shown.length, this.rows.length].map(readable);
    fill(this.count, shown.length === 0 ? "Nothing matches" : `${from} to ${to} of ${total}`);
    // They are not disabled, which would take the keyboard's place away.
    this.previous.setAttribute("aria-disabled", this.page === 0);
    this.next.setAttribute("aria-disabled", this.page === last);
  }

  rowsOf(layer) {
    const isOpen = layer === this.opened;
    const name = button({
      class: "name", "aria-expanded": String(isOpen), "data-position": layer.position,
      click: () => this.open(layer, !isOpen),
    }, shortened(layer.node));
    const cell = (column) => html("td", { class: column.isNumber && "number" },
      column.isName ? name : (column.cell ?? column.value)(layer));
    return [
      html("tr", { class: this.blamed.has(layer) && "blamed" }, this.columns.map(cell)),
      isOpen && html("tr", { class: "opened" }, html("td", { colspan: this.columns.length },
        html("p", {}, html("code", {}, layer.node),
          layer.sources?.length > 1 && [" stands for ", listed(layer.sources), "."]),
        graphAround(this.data, layer.node))),
    ];
  }

  open(layer, isOpen) {
    this.opened = isOpen ? layer : null;
    this.showPage(Math.floor(this.rows.indexOf(layer) / ROWS_PER_PAGE));
    const name = this.body.querySelector(`[data-position="${layer.position}"]`);
    name.focus({ preventScroll: true });
    return name;
  }

  reveal(layer) {
    this.search.value = "";
    this.select();
    this.open(layer, true).scrollIntoView({ block: "center" });
  }
}

function layersSection(data) {
  if (data.layers.length === 0) {
    return null;
  }
  const table = new LayerTable(data);
  const hasOwn = table.columns.some((column) => column.title === "Own");
  const name = data.isOfTensors ? "Tensors" : "Layers";
  document.addEventListener("reveal", (event) => table.reveal(event.detail));
  return section(name, name,
    html("p", { class: "intro" }, "Choose a heading to sort",
      data.nodesByName.size > 0 ? ", or a node to see the graph around it. " : ". ",
      hasOwn && "Ranges are float32's; a layer's own error is against float32 on the same inputs."),
    table.element());
}
