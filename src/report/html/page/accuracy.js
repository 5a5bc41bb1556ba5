// Accuracy on labelled data, for `eval`, `check` and `fix --max-drop`.

/** A perplexity has no bound, and is better low. Every other metric is a share. */
function isShare(key) {
  return key !== "perplexity";
}

function describeMetric(key, value) {
  return isShare(key) || isAbsent(value) ? percent(value) : value.toFixed(2);
}

function describeChange(key, difference) {
  return points(isShare(key) ? difference : difference / 100);
}

function describeLabels({ labels, headline }) {
  if (!isShare(headline)) {
    return "against their own next tokens";
  }
  return labels ? ["against ", html("code", {}, labels)] : "against float's own answers";
}

function differenceSentence(key, { value, low, high }) {
  const [change, from, to] = [value, low, high].map((each) => describeChange(key, each));
  const isNoise = low <= 0 && high >= 0;
  return [
    html("p", { class: "lede" }, `A change of ${change} ${isShare(key) ? "points " : ""}`,
      html("span", { class: "muted" }, `(95% confidence: ${from} to ${to})`)),
    isNoise &&
      html("p", {}, "The interval spans zero, so these samples cannot tell the two apart."),
    (isShare(key) ? high < 0 : low > 0) && html("p", {},
      "That is more than chance. With the same model and data, ",
      html("code", {}, "plumb check"), " finds the layers that cause it."),
  ];
}

function accuracyHeader(data) {
  const { report, details } = data;
  const key = report.headline;
  const scores = [[details.reference_name, report.reference[key]]];
  if (report.engine) {
    scores.push([details.engine_name, report.engine[key]]);
  }
  const [name, score] = scores.at(-1);
  const where = report.runtime ? "on" : "in";
  const place = report.engine && name !== "engine" ? ` ${where} ${name}` : "";
  const metric = details.metric_titles[key];
  const lead = [
    html("h1", {}, `${details.subject} scores ${describeMetric(key, score)} ${metric}${place}`),
    report.difference && differenceSentence(key, report.difference),
    !report.labels && isShare(key) &&
      html("p", {}, "There are no labels, so float's own answers count as right."),
  ];
  const reading = ([model, value]) => html("div", { class: "reading" },
    html("span", { class: "muted" }, model), html("strong", {}, describeMetric(key, value)),
    isShare(key) &&
      html("span", { class: "bar" }, html("i", { style: { width: `${100 * value}%` } })));
  return pageHeader(data, null, lead, html("div", { class: "gauge" }, scores.map(reading)));
}

function accuracySection({ report, details }) {
  const scores = report.accuracy ?? report;
  if (!details.metric_titles) {
    return null;
  }
  const models = [
    [details.reference_name, scores.reference], [details.engine_name, scores.engine],
    ["before", report.accuracy?.before], ["after", report.accuracy?.after],
  ].filter(([, metrics]) => metrics);
  const change = (key) => {
    const [first, last] = [models[0][1][key], models.at(-1)[1][key]];
    return !isAbsent(first) && !isAbsent(last) && describeChange(key, last - first);
  };
  const title = (key) => details.metric_titles[key] +
    (key === "precision" || key === "recall" ? ` at a score of ${scores.min_score}` : "");
  const columns = [
    { title: "Metric", cell: title },
    ...models.map(([name, metrics]) =>
      ({ title: name, isNumber: true, cell: (key) => describeMetric(key, metrics[key]) })),
    models.length > 1 && { title: "change", isNumber: true, cell: change },
  ].filter(Boolean);
  return section("Accuracy", "Accuracy",
    html("p", { class: "intro" },
      `On ${counted(scores.samples, "sample")}, `, describeLabels(scores), ".",
      "max_drop" in scores && (isShare(scores.headline) ?
        ` It may fall by ${scores.max_drop} points.` : ` It may rise by ${scores.max_drop}%.`)),
    html("div", { class: "card" }, plainTable(columns, Object.keys(scores.reference))));
}
