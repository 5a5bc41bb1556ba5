// A card for each finding, or each change of a repair: why, where, and the evidence.

const OPEN_FINDINGS = 3;

function nodeList(lines) {
  return html("ol", {}, lines.map((line) => html("li", {}, html("code", {}, line))));
}

function findingBody(data, finding) {
  const isChange = "method" in finding;
  const block = (title, content) => html("div", {}, html("h4", {}, title), content);
  const closeups = finding.node && closeupPanel(data, finding.node);
  return [
    html("div", { class: "reasons" },
      block(isChange ? "What was changed" : "Why", paragraphs(finding.message)),
      finding.remedy && block("What to do", paragraphs(finding.remedy))),
    finding.sides && html("div", { class: "sides" },
      block("In the model", nodeList(finding.sides.model)),
      block("In the reference", nodeList(finding.sides.reference))),
    graphAround(data, finding.node, finding.nodes ?? []),
    closeups,
  ];
}

function findingCard(data, finding, index) {
  const isChange = "method" in finding;
  const cause = finding.cause ?? finding.method;
  const place = finding.node &&
    [html("span", { class: "muted" }, " at "), html("code", {}, finding.node)];
  const attributes = { class: isChange ? "finding change" : "finding", id: `finding-${index + 1}` };
  const card = html("details", attributes,
    html("summary", {},
      html("span", { class: "ordinal" }, index + 1),
      html("h3", {}, capitalized(cause), place),
      finding.detail && html("span", { class: "muted" }, finding.detail),
      html("span", { class: "meaning" }, CAUSE_MEANINGS.get(cause))));

  // A model may have hundreds, so each is drawn when it is first opened.
  const draw = () => card.append(fill(html("div", { class: "body" }), findingBody(data, finding)));
  if (index < OPEN_FINDINGS) {
    card.open = true;
    draw();
  } else {
    card.addEventListener("toggle", draw, { once: true });
  }
  return card;
}

function findingsSection(data) {
  const name = data.report.changes?.length > 0 ? "Repairs" : "Findings";
  return data.findings.length > 0 &&
    section(name, name, data.findings.map((finding, index) => findingCard(data, finding, index)));
}
