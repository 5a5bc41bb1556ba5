// Where in a tensor the error lies, on the sample where there is most of it.

/** From 0, well above the pass mark, to 4, nothing like the truth; and 5 for NaN or infinity. */
function errorLevel(db, markDb) {
  const floors = [markDb + 20, markDb + 10, markDb, markDb / 3, -Infinity];
  return db === null ? floors.length : floors.findIndex((floor) => db >= floor);
}

function drawErrorMap(map, markDb, width) {
  const [left, top, height] = [30, 4, CLOSEUP_HEIGHT - 24];
  const rows = map.cells.length / map.columns;
  const cellHeight = Math.min(height / rows, 36);
  const cellWidth = (width - left) / map.columns;
  const levels = [[], [], [], [], [], []];
  map.cells.forEach((db, index) => {
    const [row, column] = [Math.floor(index / map.columns), index % map.columns];
    levels[errorLevel(db, markDb)].push(`M${column} ${row}h1v1h-1z`);
  });
  const bottom = top + height;
  const start = bottom - rows * cellHeight;
  const transform = `translate(${left} ${start}) scale(${cellWidth} ${cellHeight})`;
  const last = (axis) => map.shape[axis] - 1;
  return chart(width, CLOSEUP_HEIGHT, "A map of the error",
    svg("g", { class: "cells", transform },
      levels.map((cells, level) => shapes(`level-${level}`, cells))),
    map.row_axis !== null && [
      chartText(left - 4, start + 9, 0, "end"),
      chartText(left - 4, bottom, last(map.row_axis), "end"),
    ],
    chartText(left, bottom + 15, 0),
    chartText(width, bottom + 15, last(map.column_axis), "end"),
    chartText((left + width) / 2, bottom + 15, describeMapAxes(map), "middle"));
}

function describeMapAxes({ row_axis: down, column_axis: across, shape }) {
  const axes = down === null ? `axis ${across}` : `axes ${down} and ${across}`;
  return `${axes} of ${describeShape(shape)}`;
}

function errorMapFigure(map, markDb, isFixed) {
  const sample = map.sample.split("/").pop();
  return smallFigure(`Where it differs${sample && !isFixed ? `, at worst (${sample})` : ""}`,
    (width) => drawErrorMap(map, markDb, width),
    legend(["level-1", "right"], ["level-3", `under ${readable(markDb)} dB`], ["level-4", "ruined"],
      map.cells.includes(null) && ["level-5", "not finite"]));
}
