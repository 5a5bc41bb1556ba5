// The page, from top to bottom. A part with nothing to say is left out.

function notesSection({ report, details }) {
  const step = (it) =>
    `${it.step} ${it.gain_db < 0 ? "" : "+"}${describeDb(it.gain_db ?? 0)}` +
    (it.kept ? "" : " (undone)");
  const notes = [
    ...(report.notes ?? []),
    report.tuning?.length > 0 && `Tuning: ${report.tuning.map(step).join(", ")}`,
    report.runtime && report.command === "check" && !report.runtime.failure && !report.layers &&
      `${details.command_line ? "--layers" : "The option layers"} adds each layer's error to ` +
        "this page, at the cost of more builds",
    details.missing && `Some charts are missing: ${details.missing}`,
  ].filter(Boolean);
  return notes.length > 0 && html("ul", { class: "notes", "aria-label": "Notes" },
    notes.map((note) =>
      html("li", {}, html("b", {}, "Note"), html("span", {}, withCommands(note)))));
}

function showPage() {
  const data = readData();
  const { report, details } = data;
  document.title = `${printable(details.subject)} · plumb ${report.command}`;
  offerThemes(document.getElementById("theme"));

  const main = fill(document.getElementById("main"),
    report.command === "eval" ? accuracyHeader(data) : verdictHeader(data),
    findingsSection(data),
    notesSection(data),
    deviceSection(data),
    pricesSection(data),
    tensorSection(data),
    accuracySection(data),
    picturesSection(data),
    networkSection(data),
    rankingSection(data),
    outputsSection(data),
    layersSection(data));

  const link = (part) => html("a", { href: `#${part.id}` }, part.dataset.name);
  fill(document.getElementById("contents"), [...main.querySelectorAll("section")].map(link));
  const credit = `Written by plumb ${report.plumb_version}`;
  fill(document.getElementById("footer"),
    html("p", {}, details.command_line ? `${credit}, for this command:` : `${credit}.`),
    details.command_line && html("code", {}, details.command_line));
}

/** In a notebook's frame, a link to a section would load the notebook's own address there. */
function scrollToSection(event) {
  const target = event.target.closest("a[href^='#']")?.getAttribute("href").slice(1);
  if (target && location.protocol === "about:") {
    event.preventDefault();
    document.getElementById(target)?.scrollIntoView();
  }
}

document.addEventListener("DOMContentLoaded", showPage);
document.addEventListener("click", scrollToSection);
