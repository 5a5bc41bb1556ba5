// Each channel's range. One that dwarfs the rest, or one that is lost, stands out.

function drawChannels({ count, groups }, limits, markDb, width) {
  const [left, top, bottom] = [50, 8, CLOSEUP_HEIGHT - 20];
  const ends = groups.flatMap((group) => (isAbsent(group.min) ? [] : [group.min, group.max]));
  const [least, most] = extentOf([0, ...ends]);
  const isNear = (limit) => limit !== 0 && limit >= 1.5 * least && limit <= 1.5 * most;
  const lines = limits ? [limits.low, limits.high].filter(isNear) : [];
  const [low, high] = extentOf([least, most, ...lines]);
  const y = linearScale(low, high, bottom, top);
  const pitch = (width - left) / groups.length;
  const barWidth = clamp(0.7 * pitch, 1, 24);

  const bars = { right: [], wrong: [] };
  groups.forEach((group, index) => {
    if (!isAbsent(group.min)) {
      const size = Math.max(y(group.min) - y(group.max), 2);
      const x = left + (index + 0.5) * pitch - barWidth / 2;
      const isRight = (group.sqnr_db ?? -Infinity) >= markDb;
      bars[isRight ? "right" : "wrong"].push(rectPath(x, y(group.max) - 1, barWidth, size));
    }
  });
  return chart(width, CLOSEUP_HEIGHT, `The ranges of ${counted(count, "channel")}`,
    roundTicks(low, high, 4).map((value) => gridLine(left, width, y(value), tickLabel(value))),
    shapes("fill", bars.right), shapes("fill bad", bars.wrong),
    lines.map((limit) => limitLine(left, width, y(limit))),
    chartText(left, bottom + 15, 0), chartText(width, bottom + 15, readable(count - 1), "end"));
}

function channelsFigure(channels, limits, markDb) {
  const isGrouped = channels.groups.length < channels.count;
  return smallFigure(`Range of each channel (axis ${channels.axis}${isGrouped ? ", grouped" : ""})`,
    (width) => drawChannels(channels, limits, markDb, width),
    legend(["accent", "right"], ["bad", `under ${readable(markDb)} dB`]));
}
