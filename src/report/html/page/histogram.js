// How large a tensor's values are, against what its type can hold.

function drawHistogram({ first_octave: first, counts }, limits, width) {
  const [top, bottom] = [16, CLOSEUP_HEIGHT - 20];
  const edges = [first, first + counts.length / 2];
  const [zeroBelow, largest] = limits ? [limits.zeroBelow, limits.largest].map(Math.log2) : edges;
  const [least, most] = extentOf([...edges, zeroBelow, largest]);
  const margin = Math.max(1, (most - least) / 12);
  const [low, high] = [least - margin, most + margin];
  const x = linearScale(low, high, 0, width);
  const height = linearScale(0, Math.log1p(Math.max(...counts)), 0, bottom - top - 4);

  const bars = { inside: [], outside: [] };
  counts.forEach((count, bin) => {
    const start = first + bin / 2;
    const isInside = start + 0.25 > zeroBelow && start < largest;
    const size = Math.max(height(Math.log1p(count)), 2);
    const barWidth = Math.max(0.8 * (x(start + 0.5) - x(start)), 1);
    if (count > 0) {
      bars[isInside ? "inside" : "outside"].push(rectPath(x(start), bottom - size, barWidth, size));
    }
  });
  const decade = Math.log2(10);
  const ticks = roundTicks((low + margin / 2) / decade, (high - margin / 2) / decade, width / 56, 1)
    .map((power) => chartText(x(power * decade), bottom + 15, tickLabel(10 ** power), "middle"));
  return chart(width, CLOSEUP_HEIGHT, "A histogram of magnitudes",
    limits && [
      shapes("beyond", [rectPath(0, top, x(zeroBelow), bottom - top),
        rectPath(x(largest), top, width - x(largest), bottom - top)]),
      shapes("limit", [zeroBelow, largest].map((at) => `M${x(at)} ${top}V${bottom}`)),
      chartText(0, 10, `zero below ${readable(limits.zeroBelow)}`),
      chartText(width, 10, `${limits.beyond} above ${readable(limits.largest)}`, "end"),
    ],
    shapes("fill", bars.inside), shapes("fill bad", bars.outside),
    svg("path", { class: "axis", d: `M0 ${bottom + 0.5}H${width}` }),
    ticks);
}

function histogramFigure(histogram, limits) {
  return smallFigure("Size of the values", (width) => drawHistogram(histogram, limits, width),
    html("p", { class: "caption" }, "Both scales are logarithmic; zeros are left out."));
}
