// The tensors on which the verdict rests and, for integers, what each rounding costs them.

const MOST_OUTPUT_ROWS = 12;
const MOST_RANKED = 10;

function ratioColumn(title, dbOf, rows, markDb) {
  const end = Math.max(2 * markDb, 30, ...rows.map((row) => Math.min(dbOf(row) ?? 0, 120)));
  const cell = (row) => html("span", { class: "ratio" },
    ratioBar(dbOf(row), markDb, end), markedDb(dbOf(row), markDb));
  return { title, cell, isNumber: true };
}

function outputsTable({ outputs, outputsAfter, markDb, report }) {
  const rows = outputs.slice(0, MOST_OUTPUT_ROWS);
  const isSame = (a) => (b) => a.tensor === b.tensor && a.part === b.part && a.output === b.output;
  const name = (row) => [
    html("code", {}, row.tensor),
    row.part && html("span", { class: "muted" }, ` part ${row.part}`),
    row.tensor !== row.output && html("span", { class: "muted" }, ` for ${row.output}`),
  ];
  const isChanged = report.changes?.length > 0;
  return plainTable([
    { title: "Tensor", cell: name },
    {
      title: "Sample that counts", isMinor: true,
      cell: (row) => row.worst_sample && shortened(row.worst_sample),
    },
    rows.some((row) => !isAbsent(row.agreement)) && {
      title: "Agreement", isNumber: true,
      cell: (row) => !isAbsent(row.agreement) && percent(row.agreement),
    },
    !isChanged && {
      title: "Under the mark", isNumber: true, isMinor: true,
      cell: (row) => row.judged_samples > 0 && `${row.failed_samples} of ${row.judged_samples}`,
    },
    ratioColumn(isChanged ? "Before" : "Signal to error", (row) => row.db, rows, markDb),
    isChanged && ratioColumn("After", (row) => outputsAfter.find(isSame(row))?.db, rows, markDb),
  ].filter(Boolean), rows);
}

function outputsSection(data) {
  const rest = data.outputs.length - MOST_OUTPUT_ROWS;
  const closeup = closeupPanel(data, null, data.outputs.length > 1 ? "The worst" : "From close by");
  return data.outputs.length > 0 && section("Outputs", "Outputs",
    html("div", { class: "card" },
      outputsTable(data),
      rest > 0 && html("p", { class: "caption" }, `And ${readable(rest)} more, in the JSON.`),
      closeup));
}

/** For a diff of one tensor, whose findings all share this evidence. */
function tensorSection(data) {
  const closeup = data.isOfTensors && closeupPanel(data, null, "Actual");
  return closeup && section("Tensor", "From close by", html("div", { class: "card" }, closeup));
}

function rankingSection({ report, markDb }) {
  const rows = (report.ranking ?? []).slice(0, MOST_RANKED);
  return rows.length > 0 && section("Roundings", "What each rounding costs",
    html("p", { class: "intro" }, "The outputs when only one thing is rounded, worst first."),
    html("div", { class: "card" }, plainTable([
      { title: "Node", cell: (row) => html("code", {}, shortened(row.node)) },
      { title: "Rounding", cell: (row) => `${row.rounding}, ${row.bits} bits` },
      ratioColumn("Outputs", (row) => ratioOf(row.sqnr_db, true), rows, markDb),
    ], rows)));
}
