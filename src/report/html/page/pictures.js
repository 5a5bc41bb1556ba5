// The samples that changed most. A detector's are shown twice, with each model's boxes.

function drawBox(kind, { corners, label, score }) {
  const [left, top, right, bottom] = corners.map((share) => 100 * clamp(share, 0, 1));
  const style = {
    left: `${left}%`, top: `${top}%`, width: `${right - left}%`, height: `${bottom - top}%`,
  };
  const place = `${top < 8 ? "inside" : ""} ${left > 60 ? "leftward" : ""}`;
  return html("div", { class: `box ${kind}`, style, title: label },
    !isAbsent(score) && html("span", { class: place }, `${label} ${score.toFixed(2)}`));
}

function pictureOf(sample) {
  return sample.picture && html("img", { src: sample.picture, alt: sample.sample });
}

function detections(sample, kind, name) {
  const count = sample[kind].length;
  return html("div", {},
    html("div", { class: "frame", style: { aspectRatio: sample.aspect } },
      pictureOf(sample),
      sample.labelled.map((box) => drawBox("labelled", box)),
      sample[kind].map((box) => drawBox(kind, box))),
    html("p", { class: "caption" }, `${name}: ${count} ${count === 1 ? "box" : "boxes"}`));
}

function changedSample({ details }, sample) {
  const views = sample.reference
    ? html("div", { class: "pair" }, detections(sample, "reference", details.reference_name),
      detections(sample, "engine", details.engine_name))
    : pictureOf(sample);
  return html("figure", { class: "card" },
    html("figcaption", {}, html("code", {}, shortened(sample.sample)), sample.message), views);
}

function picturesSection(data) {
  const { pictures, changed_samples: count, reference_name: reference, engine_name: engine } =
    data.details;
  if (!pictures) {
    return null;
  }
  const hasBoxes = pictures.some((sample) => sample.reference);
  const which = count > pictures.length ? `; these ${pictures.length} the most` : "";
  const summary =
    count === 0 ? "No sample's result changed." : `${counted(count, "sample")} changed${which}.`;
  return section("Samples", "What changed",
    html("p", { class: "intro" }, summary, count > 0 && !pictures.some((it) => it.picture) &&
      " Pictures are copied into this page only if that is asked for."),
    hasBoxes && legend(["reference", reference], ["engine", engine],
      pictures.some((sample) => sample.labelled.length > 0) && ["labelled", "labelled"]),
    html("div", { class: `pictures ${hasBoxes ? "pairs" : ""}` },
      pictures.map((sample) => changedSample(data, sample))));
}
