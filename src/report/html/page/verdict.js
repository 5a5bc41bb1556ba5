// The top of the page: what is wrong, and what to do next.

const MOST_NAMED_FINDINGS = 3;

/** The word, its colour, and what follows the model's name in the title. */
function verdictWords({ report, precision }) {
  const passes = report.verdict === "pass";
  const place = precision ? ` in ${precision}` : "";
  if (report.command === "fix" && !passes) {
    return ["No repair", "bad", `could not be repaired${place}`];
  }
  if (report.changes?.length > 0) {
    return ["Fixed", "good", `now works${place}`];
  }
  if (report.command === "fix") {
    return ["Pass", "good", `needs no repair${place}`];
  }
  return passes ? ["Pass", "good", `is right${place}`] : ["Fail", "bad", `goes wrong${place}`];
}

function causesSentence({ report }) {
  const findings = report.findings ?? [];
  const links = findings.slice(0, MOST_NAMED_FINDINGS).map((finding, index) =>
    html("a", { href: `#finding-${index + 1}` }, finding.cause, finding.node && ` at ${finding.node}`));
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
  const cost = wide.length > 0 && !isAbsent(share) ? `, with ${percent(share)} of the MACs` : "";
  const [noun, kind] = report.float32_nodes ? ["node", "in float32"] : ["layer", "wider"];
  return ` It keeps ${wide.length === 0 ? `no ${noun}` : counted(wide.length, noun)} ${kind}${cost}.`;
}

function outcomeSentences(data) {
  const { report, outputs, outputsAfter } = data;
  const said = (output, label) => output?.message &&
    html("p", { class: "lede" }, label && html("span", { class: "muted" }, label), output.message);
  if (report.changes?.length > 0) {
    return [said(outputs[0], "Before "), said(outputsAfter[0], "After ")];
  }
  return said(outputsAfter[0] ?? outputs[0]);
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
  return html("span", { class: "bar", "aria-hidden": "true" },
    !isAbsent(db) && html("i", { class: db < markDb ? "low" : "high", style: { width: share(db) } }),
    html("b", { style: { left: share(markDb) } }));
}

function nextSteps({ report }) {
  const commands = new Set((report.findings ?? []).map((it) => it.command).filter(Boolean));
  Object.values(report.trtexec ?? {}).filter((it) => typeof it === "string")
    .forEach((it) => commands.add(it));
  const step = (label, content) => html("div", { class: "next" }, html("b", {}, label), content);
  return [
    [...commands].map((command, index) => step(index === 0 ? "Next" : "Also", commandBox(command))),
    Array.isArray(report.tidl) && report.tidl.map((line) => step("TIDL", commandBox(line))),
  ];
}

/** `lead` is the title and what stands under it; `aside` stands to its right. */
function pageHeader({ report }, badge, lead, aside, ...below) {
  const facts = [`plumb ${report.command}`, report.samples > 0 && counted(report.samples, "sample")];
  return html("header", { class: "verdict" },
    html("div", { class: "lead" },
      html("p", { class: "eyebrow" }, badge, facts.filter(Boolean).join(" · ")), lead),
    aside, below);
}

function verdictHeader(data) {
  const { report, details } = data;
  const [word, kind, outcome] = verdictWords(data);
  const written = report.command === "fix" &&
    html("p", {}, report.file ? ["Wrote ", html("code", {}, report.file), "."] : "Nothing was written.",
      widthSentence(data));
  const lead = [
    html("h1", {}, `${details.subject} ${outcome}`),
    outcomeSentences(data), causesSentence(data), written,
  ];
  return pageHeader(data, html("strong", { class: `badge ${kind}` }, word), lead,
    verdictGauge(data), nextSteps(data));
}

