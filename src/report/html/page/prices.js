// What each step of a quantized model's repair gives and costs.

function describeShare(share) {
  return share === 0 ? "none" : share < 0.001 ? "under 0.1%" : `${(100 * share).toFixed(1)}%`;
}

function describeBytes(bytes) {
  const units = ["bytes", "KiB", "MiB", "GiB"];
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, units.length - 1);
  return `${readable(bytes / 1024 ** power)} ${units[power]}`;
}

function priceColumns({ report, details, markDb }) {
  const figure = (title, key, describe) => report.prices.some((row) => !isAbsent(row[key])) &&
    { title, isNumber: true, cell: (row) => isAbsent(row[key]) ? "–" : describe(row[key]) };
  const [metric, metricTitle] = Object.entries(details.metric_titles ?? {})[0] ?? [];
  const place = (row) =>
    row.on_runtime ? "on the runtime" : isAbsent(row.sqnr_db) ? "–" : "in plumb";
  return [
    { title: "Step", cell: (row) => row.step },
    figure("Signal to error", "sqnr_db", (db) => markedDb(db, markDb)),
    figure("Agreement", "agreement", percent),
    report.runtime && { title: "Judged", cell: place },
    figure(metricTitle, "accuracy", (value) => describeMetric(metric, value)),
    figure("Weights", "weight_bytes", describeBytes),
    figure("Wide MACs", "wide_mac_share", describeShare),
    figure("Latency", "latency_ms", (ms) => `${readable(ms)} ms`),
  ].filter(Boolean);
}

function exclusionBoxes({ excluded_layers: layers, exclusions }) {
  return layers.length > 0 && [
    html("p", {}, "To stay with another quantizer, have it leave " +
      `${counted(layers.length, "layer")} in float:`),
    Object.entries(exclusions).map(([tool, code]) =>
      html("div", { class: "next exclusion" }, html("b", {}, tool), commandBox(code))),
  ];
}

function pricesSection(data) {
  const { report } = data;
  return report.prices && section("Price", "The price of each step",
    html("div", { class: "card prices" },
      plainTable(priceColumns(data), report.prices), exclusionBoxes(report)));
}
