// The trace, and power and latency against time.

import { $, SERIES, colour, fixed, label, painter, placeholder, say, stroke } from "page";

const finite = (values) => values.filter(Number.isFinite);

function ticks(low, high, most) {
  const rough = (high - low) / Math.max(most, 1),
    power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const digits = Math.min(Math.max(0, -Math.floor(Math.log10(step) + 1e-9)), 9),
    found = [];
  for (let n = Math.ceil(low / step - 1e-9); n * step <= high + step * 1e-9; n++) {
    found.push([n * step, fixed(n * step, digits)]);
  }
  return found;
}

// A scale that stays put while the data fit it well, since a jumping axis cannot be read.
function steadyRange(before, values, least) {
  const low = Math.min(...values),
    high = Math.max(...values),
    span = Math.max(high - low, least);
  if (before && low >= before[0] && high <= before[1] && before[1] - before[0] < 4 * span)
    return before;
  const middle = (low + high) / 2;
  return [middle - 0.7 * span, middle + 0.7 * span];
}

function chart(id, empty) {
  let data = null,
    range = null;
  const redraw = painter($(id), (context, width, height) => {
    const values = data ? finite(data.lines.flatMap((line) => line.y)) : [];
    if (!values.length) return placeholder(context, width, height, empty);
    const left = 38,
      right = width - (data.degrees ? 42 : 10),
      top = 6,
      bottom = height - 18;
    range = steadyRange(range, data.fromZero ? [0, ...values] : values, data.least);
    const [low, high] = [data.fromZero ? 0 : range[0], range[1]];
    const lone = data.x[0] === data.x.at(-1),
      first = data.x[0] - lone,
      last = data.x.at(-1) + lone;
    const across = (x) => left + ((x - first) / (last - first)) * (right - left);
    const up = (y) => bottom - ((y - low) / (high - low)) * (bottom - top);

    for (const [y, text] of ticks(low, high, (bottom - top) / 26)) {
      const at = Math.round(up(y)) + 0.5;
      stroke(
        context,
        [
          [left, at],
          [right, at],
        ],
        colour.line,
      );
      label(context, text, left - 7, at, "right");
    }
    const most = Math.min((right - left) / 60, data.axis === "point" ? last - first : Infinity);
    for (const [x, text] of ticks(first, last, most)) {
      const at = Math.round(across(x)) + 0.5;
      stroke(
        context,
        [
          [at, top],
          [at, bottom],
        ],
        colour.line,
      );
      if (
        at + context.measureText(text).width / 2 <
        width - context.measureText(data.axis).width - 10
      )
        label(context, text, at, bottom + 12);
    }
    label(context, data.axis, width - 2, bottom + 12, "right");

    if (data.degrees) {
      const turn = (degrees) => bottom - ((degrees + 180) / 360) * (bottom - top);
      for (const degrees of [-180, 0, 180]) {
        label(
          context,
          `${fixed(degrees, 0)}°`,
          width,
          turn(degrees) - (degrees < 0) * 3,
          "right",
          "#9a86d8",
        );
      }
      context.fillStyle = "#9a86d880";
      data.degrees.forEach((degrees, i) =>
        context.fillRect(across(data.x[i]) - 1, turn(degrees) - 1, 2, 2),
      );
    }
    for (const line of data.lines) {
      const stretches = [[]]; // where nothing was measured, the line breaks
      line.y.forEach((y, i) =>
        Number.isFinite(y) ? stretches.at(-1).push([across(data.x[i]), up(y)]) : stretches.push([]),
      );
      context.fillStyle = line.colour;
      for (const points of stretches) {
        if (points.length > 1)
          stroke(context, points, line.colour, line.y.length > (right - left) / 2 ? 1 : 1.5);
        for (const [x, y] of points.length === 1 || line.y.length < 30 ? points : [])
          context.fillRect(x - 1.5, y - 1.5, 3, 3);
      }
    }
  });
  return (fresh) => {
    data = fresh;
    range = fresh && range;
    redraw();
  };
}

const drawTrace = chart("trace", "No trace yet");
const drawPower = chart("power", "Received power shows here during a run");
const drawLatency = chart("latency", "No board command yet");

export function showTrace(trace) {
  say("trace-note", trace ? `mean ${fixed(trace.level, 1)} ${trace.unit}` : "");
  drawTrace(trace && { ...trace, least: 6, lines: [{ y: trace.db, colour: colour.accent }] });
}

export function showHistory(history) {
  const timed = history?.axis === "s";
  $("latency-panel").hidden = !timed;
  document.querySelector("main").classList.toggle("with-latency", timed);
  if (!history) {
    say("power-note", "");
    return drawPower(null);
  }
  const [x, latency, ...levels] = history.rows
    .at(-1)
    .map((_, i) => history.rows.map((row) => row[i]));
  const lines = levels.map((y, user) => ({ y, colour: SERIES[user % SERIES.length] }));
  say(
    "power-note",
    finite(levels.map((y) => y.at(-1)))
      .map((db) => `${fixed(db, 1)} dB`)
      .join("  ·  "),
  );
  drawPower({ x, axis: history.axis, least: 6, lines });
  if (timed) {
    const sorted = finite(latency).sort((a, b) => a - b);
    say("latency-note", sorted.length ? `median ${fixed(sorted[sorted.length >> 1], 1)} ms` : "");
    drawLatency({
      x,
      axis: "s",
      least: 2,
      fromZero: true,
      lines: [{ y: latency, colour: "#f58ad0" }],
    });
  }
}
