// Making elements. Text only ever becomes a text node, so no name from a model can be markup.

/** Spells out control characters and those that reverse the text around them. */
function printable(text) {
  const unsafe = /[\u0000-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g;
  const spelled = (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(text).replace(unsafe, spelled);
}

const isAbsent = (value) => value === null || value === undefined || value === false;

/** Replaces an element's children. Lists are flattened, and null and false are left out. */
function fill(element, ...children) {
  const present = children.flat(Infinity).filter((child) => !isAbsent(child));
  element.replaceChildren(...present.map((it) => (it instanceof Node ? it : printable(it))));
  return element;
}

/** An attribute that is a function listens to the event of its name. */
function equip(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name, value);
    } else if (name === "style") {
      Object.assign(element.style, value);
    } else if (!isAbsent(value)) {
      element.setAttribute(name, printable(value));
    }
  }
  return fill(element, children);
}

function html(tag, attributes = {}, ...children) {
  return equip(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return equip(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function button(attributes, ...children) {
  return html("button", { type: "button", ...attributes }, children);
}

/** A part of the page. Its `name` stands in the list of contents. */
function section(name, title, ...children) {
  const id = name.toLowerCase();
  return html("section", { id, "data-name": name }, html("h2", {}, title), children);
}

/** Messages put plumb's own commands, functions and keywords between backquotes. */
function withCommands(line) {
  return line.split(/`(plumb [^`]*|[a-z_]+(?:=[^`]*)?)`/)
    .map((it, index) => (index % 2 ? html("code", {}, it) : it));
}

function paragraphs(text) {
  return (text ?? "").split("\n").filter(Boolean).map((line) => html("p", {}, withCommands(line)));
}

/** A name that loses its start if it is too long, since the end tells names apart. */
function shortened(name) {
  return html("span", { class: "tail", title: name }, html("bdi", { dir: "ltr" }, name));
}

/** A box that calls `draw(width)` for its content, whenever its width changes. */
function responsive(draw, attributes = {}) {
  const box = html("div", attributes);
  let drawnWidth = 0;
  const redraw = () => {
    if (box.clientWidth > 0 && box.clientWidth !== drawnWidth) {
      drawnWidth = box.clientWidth;
      fill(box, draw(drawnWidth));
    }
  };
  queueMicrotask(redraw);
  // Drawing changes the box's height, which an observer may not do while it is being told.
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe(box);
  return box;
}

/** Buttons of which one is pressed. `choose(index)` is called for the first, and at each change. */
function chooser(label, names, choose) {
  const press = (chosen) => {
    buttons.forEach((each, index) => each.setAttribute("aria-pressed", index === chosen));
    choose(chosen);
  };
  const buttons = names.map((name, index) => button({ click: () => press(index) }, name));
  press(0);
  return names.length > 1 && html("div", { class: "chooser", role: "group", "aria-label": label },
    buttons);
}

function commandBox(...lines) {
  const code = html("code", {}, lines.map((line, index) => [index > 0 && html("br", {}), line]));
  const copy = async (event) => {
    const pressed = event.currentTarget;
    try {
      await navigator.clipboard.writeText(lines.join("\n"));
      fill(pressed, "Copied");
    } catch {
      getSelection().selectAllChildren(code);
      fill(pressed, "Selected");
    }
    setTimeout(() => fill(pressed, "Copy"), 2000);
  };
  return html("div", { class: "command" }, code, button({ click: copy }, "Copy"));
}

/**
 * Each column has a `title` and a `cell(row)`. One with `isNumber` is set to the right, and one
 * with `isMinor` is left out of a narrow window.
 */
function plainTable(columns, rows) {
  const classOf = (it) => `${it.isNumber ? "number" : ""} ${it.isMinor ? "minor" : ""}`;
  const heads = columns.map((it) => html("th", { scope: "col", class: classOf(it) }, it.title));
  const cellsOf = (row) => columns.map((it) => html("td", { class: classOf(it) }, it.cell(row)));
  return html("div", { class: "scroller", tabindex: 0 }, html("table", {},
    html("thead", {}, html("tr", {}, heads)),
    html("tbody", {}, rows.map((row) => html("tr", {}, cellsOf(row))))));
}

/** Each entry is the class of a swatch, and what it stands for. */
function legend(...entries) {
  const item = ([kind, text]) => html("li", {}, html("i", { class: `swatch ${kind}` }), text);
  return html("ul", { class: "legend" }, entries.filter(Boolean).map(item));
}
