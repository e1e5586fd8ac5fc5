// The trace, and power and latency against time.

import {
  $,
  SERIES,
  colour,
  element,
  fixed,
  label,
  painter,
  placeholder,
  say,
  stroke,
  tabs,
} from "page";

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
    if (!values.length) return placeholder(context, width, height, data?.empty ?? empty);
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
    range = fresh && fresh.of === data?.of ? range : null;
    data = fresh;
    redraw();
  };
}

const drawTrace = chart("trace", "No trace yet");
const drawPower = chart("power", "Received power shows here during a run");
const drawLatency = chart("latency", "");
const drawCurves = chart("curves", "");

const traces = new Map(); // by reading; the first under ""
let readings = [],
  chosen = null,
  preferred = null, // by the job
  history = null;

const columns = (rows) => rows.at(-1)?.map((_, i) => rows.map((row) => row[i])) ?? [];
const coloured = (series) => series.map((y, i) => ({ y, colour: SERIES[i % SERIES.length] }));
const quantity = (value, unit) =>
  unit === "degree"
    ? `${fixed(value, 1)}°`
    : `${fixed(value, unit === "m" || Math.abs(value) < 1 ? 3 : 1)} ${unit}`;
// A job may name a receiver, which stands for its first reading.
const chosenIndex = () => {
  const names = readings.map(({ name }) => name),
    exact = names.indexOf(chosen);
  return Math.max(0, exact < 0 ? names.findIndex((name) => name.startsWith(`${chosen}_`)) : exact);
};

function redrawTrace() {
  const index = chosenIndex(),
    reading = readings[index],
    trace = traces.get(index ? reading.name : "");
  const names = readings.map(({ name }) => name);
  tabs("reading-tabs", names, reading?.name, (name) => {
    chosen = name;
    redrawTrace();
    redrawHistory();
  });
  say("trace-note", trace ? `mean ${quantity(trace.level, trace.unit)}` : "");
  const number = reading && `${reading.name}: ${quantity(reading.value, reading.unit)}`;
  drawTrace(
    trace
      ? { ...trace, of: index, least: 6, lines: [{ y: trace.db, colour: colour.accent }] }
      : reading && { lines: [], empty: number },
  );
}

function redrawHistory() {
  const timed = history?.axis === "s";
  const [x, latency = [], ...levels] = columns(history?.rows ?? []);
  // On the virtual clock a frame waits for the loop, so there is no latency to show.
  const sorted = finite(latency).sort((a, b) => a - b);
  $("latency-panel").hidden = !sorted.length;
  document.querySelector("main").classList.toggle("with-latency", sorted.length > 0);
  if (!history) {
    say("power-note", "");
    return drawPower(null);
  }
  const index = chosenIndex(),
    series = timed ? levels : levels.slice(index, index + 1);
  const { name, unit } = (!timed && readings[index]) || { unit: "dB" };
  // A long run's chart is thinned, so its last row need not be the latest point.
  const newest = timed ? series.map((y) => y.at(-1)) : [readings[index]?.value];
  const latest = finite(newest).map((level) => quantity(level, unit));
  say("power-note", [readings.length > 1 && name, ...latest].filter(Boolean).join("  ·  "));
  const least = /^db/i.test(unit) ? 6 : Math.abs(series[0]?.at(-1)) / 10 || 1;
  drawPower({ x, of: index, axis: history.axis, least, lines: coloured(series) });
  if (sorted.length) {
    say("latency-note", `median ${fixed(sorted[sorted.length >> 1], 1)} ms`);
    const line = { y: latency, colour: "#f58ad0" };
    drawLatency({ x, axis: "s", least: 2, fromZero: true, lines: [line] });
  }
}

export function preferReading(name) {
  if (!name || name === preferred) return;
  chosen = preferred = name;
  redrawTrace();
  redrawHistory();
}

export function showTrace(trace, reading) {
  traces.set(reading, trace);
  redrawTrace();
}

export function showHistory(fresh) {
  history = fresh;
  redrawHistory();
}

export function showCurves(curves) {
  $("curves-panel").hidden = !curves;
  if (!curves) return;
  const [x, , ...levels] = columns(curves.rows);
  say("curves-note", `dB against ${curves.against}, not gated`);
  $("curves-key").replaceChildren(
    ...curves.names.map((name, i) => {
      const entry = element("span", {}, element("i", { className: "dot" }), name);
      entry.style.setProperty("--tone", SERIES[i % SERIES.length]);
      return entry;
    }),
  );
  drawCurves({ x, axis: curves.axis, least: 6, lines: coloured(levels) });
}

export function showReadings(point) {
  readings = point?.readings ?? [];
  const rows = [...readings, ...(point?.axes ?? [])].filter(({ value }) => value !== null);
  $("readings-panel").hidden = rows.length < 2;
  $("readings").replaceChildren(
    ...rows.flatMap(({ name, value, unit }) => [
      element("dt", {}, name),
      element("dd", {}, quantity(value, unit)),
    ]),
  );
  redrawTrace();
  redrawHistory();
}
