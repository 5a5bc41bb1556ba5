// The top of the page: what is wrong, and what to do next.

const MOST_NAMED = 3;

function describePlace({ runtime, traces, device }, precision) {
  if (traces) {
    return ` in the recorded ${precision} run`;
  }
  const runner = runtime ?? (device?.kind === "cpu" ? null : device);
  return (precision ? ` in ${precision}` : "") + (runner ? ` on ${runner.name}` : "");
}

/** The word, its colour, and what follows the model's name in the title. */
function verdictWords({ report, details, precision }) {
  const passes = report.verdict === "pass";
  const place = describePlace(report, precision);
  if (details.expected) {
    return passes ? ["Pass", "good", `agrees with ${details.expected}`]
      : ["Fail", "bad", `differs from ${details.expected}`];
  }
  if (report.verdict === "inconclusive") {
    return ["Inconclusive", "unsure", `is not shown to be right${place}`];
  }
  if (report.command === "fix" && !passes) {
    return ["No repair", "bad", `could not be repaired${place}`];
  }
  if (report.changes?.length > 0) {
    return ["Fixed", "good", `is repaired${place}`];
  }
  if (report.command === "fix") {
    return ["Pass", "good", `needs no repair${place}`];
  }
  if (differsFromReference(report)) {
    return ["Fail", "bad", "differs from its reference"];
  }
  return passes ? ["Pass", "good", `passes${place}`] : ["Fail", "bad", `goes wrong${place}`];
}

function causesSentence({ report }) {
  const findings = report.findings ?? [];
  const links = findings.slice(0, MOST_NAMED).map(({ cause, node }, index) =>
    html("a", { href: `#finding-${index + 1}` }, cause, node && ` at ${node}`));
  if (findings.length > links.length) {
    links.push(`${findings.length - links.length} more`);
  }
  return findings.length > 1 && html("p", {}, `${findings.length} causes: `, listed(links), ".");
}

function widthSentence({ report }) {
  const wide = report.float32_nodes ?? report.wide_layers;
  if (!wide) {
    return null;
  }
  const share = report.float32_mac_share ?? report.wide_mac_share;
  const cost =
    wide.length > 0 && !isAbsent(share) ? `, with ${describeShare(share)} of the MACs` : "";
  const [noun, kind] = report.float32_nodes ? ["node", "in float32"] : ["layer", "wider"];
  const count = wide.length === 0 ? `no ${noun}` : counted(wide.length, noun);
  return ` It keeps ${count} ${kind}${cost}.`;
}

function outcomeSentences(data) {
  const { report, details, outputs, outputsAfter } = data;
  if (details.summary) {
    const [only, other] = report.tensors;
    return [
      html("p", { class: "lede" }, details.summary),
      !other && html("p", {}, `Expected ${only.expected}; found ${only.actual}.`),
    ];
  }
  const said = (output, label) => output?.message &&
    html("p", { class: "muted" }, label, output.message);
  const failure = report.runtime?.failure;
  if (report.changes?.length > 0) {
    const before = failure ? { message: `the runtime ${failure.what}` } : outputs[0];
    return [said(before, "Before: "), said(outputsAfter[0], "After: ")];
  }
  const own = report.precision !== "fp32" && readOutputs(report.plumb?.outputs)[0];
  return [
    !report.message && said(outputsAfter[0] ?? outputs[0]),
    own && html("p", { class: "muted" }, `plumb, at the same precision, has ${own.message}.`),
  ];
}

/** What was not compared must not seem to have passed. */
function uncheckedSentences({ report }) {
  const sentence = ([reason, names]) => {
    const named = names.slice(0, MOST_NAMED).map((name) => html("code", {}, name));
    const rest = names.length > MOST_NAMED ? [`${names.length - MOST_NAMED} more`] : [];
    return html("p", {}, `Unchecked, ${reason}: `, listed([...named, ...rest]), ".");
  };
  return [
    ["for want of a match in the model", report.unchecked_traces],
    ["for want of a trace", report.unchecked_outputs],
    ["being only in the expected file", report.only_expected],
    ["being only in the actual file", report.only_actual],
  ].filter(([, names]) => names?.length > 0).map(sentence);
}

function doubtSentences({ report, details }) {
  return (report.doubts ?? []).flatMap(({ reason, message, remedy }) => [
    html("p", { class: "doubt" }, `${message} `,
      remedy !== details.next && html("b", {}, withCommands(remedy))),
    reason === "device-arithmetic" && html("p", { class: "muted" },
      "The figures and charts of this page are those of the run that passes."),
  ]);
}

/** The result on a scale of decibels, beside the pass mark. */
function verdictGauge({ report, outputs, outputsAfter, markDb }) {
  const readings = report.changes?.length > 0
    ? [["before", outputs[0]?.db], ["after", outputsAfter[0]?.db]]
    : [["result", (outputsAfter[0] ?? outputs[0])?.db]];
  if (readings.some(([, db]) => isAbsent(db))) {
    return null;
  }
  const end = Math.max(2 * markDb, 30, ...readings.map(([, db]) => Math.min(1.1 * db, 150)));
  const error = readable(100 * 10 ** (-markDb / 20));
  return html("div", { class: "gauge" },
    readings.map(([name, db]) => html("div", { class: "reading" },
      html("span", { class: "muted" }, readings.length > 1 ? capitalized(name) : "Signal to error"),
      html("strong", {}, markedDb(db, markDb)),
      ratioBar(db, markDb, end))),
    html("p", { class: "caption" },
      `The pass mark is ${readable(markDb)} dB, an error of ${error}%.`));
}

function ratioBar(db, markDb, end) {
  const share = (value) => `${100 * clamp(value / end, 0.01, 1)}%`;
  const kind = db < markDb ? "low" : "high";
  return html("span", { class: "bar", "aria-hidden": "true" },
    !isAbsent(db) && html("i", { class: kind, style: { width: share(db) } }),
    html("b", { style: { left: share(markDb) } }));
}

/** A vendor's settings, a box for each tool, and then the one thing to do. */
function nextSteps({ report, details }) {
  const advice = (details.advice ?? []).map(({ message, lines }) =>
    html("div", { class: "advice" },
      html("p", {}, withCommands(message)), lines.length > 0 && commandBox(...lines)));
  const command = (report.findings ?? []).find((it) => it.command)?.command;
  const step = command ? commandBox(command)
    : details.next && html("span", {}, withCommands(details.next));
  return [advice, step && html("div", { class: "next" }, html("b", {}, "Next"), step)];
}

/** `lead` is the title and what stands under it; `aside` stands to its right. */
function pageHeader({ report }, badge, lead, aside, ...below) {
  const samples = report.samples > 0 && ` · ${counted(report.samples, "sample")}`;
  return html("header", { class: "verdict" },
    html("div", { class: "lead" },
      html("p", { class: "eyebrow" }, badge, `plumb ${report.command}`, samples), lead),
    aside, below);
}

function verdictHeader(data) {
  const { report, details } = data;
  const [word, kind, outcome] = verdictWords(data);
  const file = report.file ? ["Wrote ", html("code", {}, report.file)] : "Nothing was written";
  const written = report.command === "fix" && html("p", {}, file, ".", widthSentence(data));
  const lead = [
    html("h1", {}, `${details.subject} ${outcome}`),
    report.message && html("p", { class: "lede" }, report.message),
    outcomeSentences(data), causesSentence(data), uncheckedSentences(data), doubtSentences(data),
    written,
  ];
  return pageHeader(data, html("strong", { class: `badge ${kind}` }, word), lead,
    verdictGauge(data), nextSteps(data));
}
