// The pattern and its predicted beam. Between runs both are editors: the draft is shown until it is set.

import {
  $,
  ask,
  bytes,
  colour,
  fit,
  fixed,
  label,
  painter,
  placeholder,
  recall,
  remember,
  say,
  stroke,
  tabs,
  toast,
  within,
} from "page";

const STATE_COLOURS = [
  [30, 42, 60],
  [38, 118, 160],
  [76, 201, 240],
  [226, 246, 255],
];
const HEAT = [
  [11, 15, 20],
  [32, 24, 74],
  [104, 32, 118],
  [190, 58, 96],
  [247, 134, 48],
  [253, 240, 160],
];

// By surface, with the first under "".
const layouts = new Map(),
  patterns = new Map();
// By name: what the operator has drawn, or typed and had refused. Each outlasts a failure.
const drafts = new Map(recall("drafts")),
  refused = new Map();
let chosen = recall("surface"),
  layout = null,
  shown = null,
  editable = false;
let board = null,
  sky = null; // where each is drawn
let dragging = null,
  edits = 0;

function blend(stops, share) {
  const at = share * (stops.length - 1),
    below = Math.min(Math.floor(at), stops.length - 2);
  return stops[below].map((value, i) =>
    Math.round(value + (at - below) * (stops[below + 1][i] - value)),
  );
}
const heat = Array.from({ length: 256 }, (_, shade) => blend(HEAT, shade / 255));
const shades = Array.from({ length: 256 }, (_, shade) => blend(STATE_COLOURS, shade / 255));
const shadeOf = (code) =>
  Math.round(layout.state_count > 2 ? (255 * code) / (layout.state_count - 1) : 170 * code);
// A camera looks out from the surface, with +x on its left. Beside its picture, the map does too.
const facing = () => ($("camera-panel").hidden ? 1 : -1);
const current = () => draft() ?? shown;

function codes(text) {
  const Codes = layout.state_count > 256 ? Uint16Array : Uint8Array,
    count = layout.layers * layout.shape[0] * layout.shape[1];
  const given = bytes(text ?? "");
  return new Codes(given.length === count * Codes.BYTES_PER_ELEMENT ? given.buffer : count);
}
const states = () => codes(current()?.states);
const encoded = (values) =>
  btoa(Array.from(new Uint8Array(values.buffer), (byte) => String.fromCharCode(byte)).join(""));

// One that was made for another board, before the bench file changed, does not count.
function draft() {
  const made = editable && layout && drafts.get(layout.name);
  return made && codes(made.states).byteLength === atob(made.states).length ? made : null;
}

function keep(name, made) {
  if (made) drafts.set(name, made);
  else drafts.delete(name);
  refused.delete(name);
  remember("drafts", [...drafts]);
}

// One pixel for each value, for the canvas to enlarge.
function picture(values, columns, palette) {
  const image = new ImageData(columns, values.length / columns);
  image.data.fill(255);
  values.forEach((value, i) => image.data.set(palette[value] ?? [], 4 * i));
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

const drawSurface = painter($("surface"), (context, width, height) => {
  if (!layout) return placeholder(context, width, height, "The surface is not known yet");
  // A second polarisation lies beside the first, after one empty column.
  const [rows, each] = layout.shape,
    columns = layout.layers * (each + 1) - 1;
  // The key goes wherever it costs the board less room.
  const aspect = (columns * layout.pitch[0]) / (rows * layout.pitch[1]);
  const beside = fit(aspect, width - 62, height),
    above = fit(aspect, width, height - 24);
  const { x, y, w, h } = (board = beside.w > above.w ? beside : above);
  context.imageSmoothingEnabled = false;
  const values = Uint8Array.from(states(), shadeOf);
  for (let layer = 0; layer < layout.layers; layer++) {
    const own = values.subarray(layer * rows * each, (layer + 1) * rows * each);
    const left = x + (layer * (each + 1) * w) / columns;
    context.drawImage(picture(own, each, shades), left, y, (w * each) / columns, h);
  }
  const cell = Math.min(w / columns, h / rows),
    gap = cell > 12 ? 2 : cell > 5 ? 1 : 0;
  for (let column = 1; column < columns; column++)
    context.clearRect(Math.round(x + (column * w) / columns - gap / 2), 0, gap, height);
  for (let row = 1; row < rows; row++)
    context.clearRect(0, Math.round(y + (row * h) / rows - gap / 2), width, gap);
  for (const [index, code] of layout.codes.entries()) {
    const step = index - (layout.codes.length - 1) / 2;
    const [left, middle] =
      board === beside
        ? [x + w + 10, height / 2 + 18 * step]
        : [width / 2 + 62 * step - 20, y + h + 16];
    context.fillStyle = `rgb(${shades[shadeOf(code)]})`;
    context.fillRect(left, middle - 5, 10, 10);
    label(context, `${fixed(layout.phases[index], 0)}°`, left + 15, middle, "left");
  }
});

const drawBeam = painter($("beam"), (context, width, height) => {
  if (!layout) return;
  const beam = current()?.beam,
    { azimuth, elevation, db } = layout.map;
  const tall = Math.min(height - 22, width - 76);
  const { x, y, w, h } = (sky = { x: 34, y: (height - 18 - tall) / 2, w: width - 76, h: tall });
  const place = (across, up) => [
    x + (w * (1 + (facing() * across) / azimuth)) / 2,
    y + (h * (1 - up / elevation)) / 2,
  ];
  context.fillStyle = colour.ground;
  context.fillRect(x, y, w, h);
  if (beam) {
    context.save();
    context.transform(facing(), 0, 0, 1, x + w / 2, 0);
    context.drawImage(picture(bytes(beam.shades), beam.size[1], heat), -w / 2, y, w, h);
    context.restore();
  }
  for (const degrees of [-60, -30, 0, 30, 60]) {
    stroke(context, [place(degrees, -elevation), place(degrees, elevation)], "#ffffff14");
    label(context, `${fixed(degrees, 0)}°`, place(degrees, 0)[0], y + h + 12);
  }
  for (const degrees of [-30, 0, 30]) {
    stroke(context, [place(-azimuth, degrees), place(azimuth, degrees)], "#ffffff14");
    label(context, `${fixed(degrees, 0)}°`, x - 6, place(0, degrees)[1], "right");
  }
  context.drawImage(picture(Uint8Array.from(heat.keys()).reverse(), 1, heat), x + w + 6, y, 6, h);
  label(context, "0 dB", x + w + 16, y + 5, "left");
  label(context, fixed(-db, 0), x + w + 16, y + h - 5, "left");
  if (!beam)
    return placeholder(
      context,
      width,
      height,
      editable ? "Click a direction to steer there" : "No prediction",
    );
  const [px, py] = place(beam.azimuth, beam.elevation);
  for (const [dx, dy] of [
    [1, 0],
    [-1, 0],
    [0, 1],
    [0, -1],
  ]) {
    const hair = [
      [px + 8 * dx, py + 8 * dy],
      [px + 15 * dx, py + 15 * dy],
    ];
    stroke(context, hair, colour.ground, 3.5);
    stroke(context, hair, "white", 1.5);
  }
});

function redraw() {
  const known = [...layouts].filter(([, each]) => each);
  const key = known.find(([, { name }]) => name === chosen)?.[0] ?? "";
  [layout, shown] = [layouts.get(key), patterns.get(key)];
  const names = known.map(([, { name }]) => name);
  tabs("surface-tabs", names, layout?.name, (name) => {
    remember("surface", (chosen = name));
    redraw();
  });
  const state = draft() ? "draft, not on the board" : shown ? shown.source : "pattern not known";
  const size = layout?.shape.join(" × ") + (layout?.layers > 1 ? ", two polarisations" : "");
  say("surface-note", layout ? `${state}  ·  ${size}` : "", draft() ? "warn" : "");
  const beam = layout && current()?.beam;
  const facts = beam && [
    `az ${fixed(beam.azimuth, 0)}°`,
    `el ${fixed(beam.elevation, 0)}°`,
    `${fixed(beam.gain_db, 1)} dB`,
    `${+(layout.frequency_hz / 1e9).toFixed(3)} GHz${layout.frequency_measured ? "" : " by design"}`,
    !layout.feed_known && "lit head-on",
  ];
  say("beam-note", (facts || []).filter(Boolean).join("  ·  "));
  $("pattern-text").ariaInvalid = refused.has(layout?.name);
  if (editable && document.activeElement !== $("pattern-text"))
    $("pattern-text").value = refused.get(layout?.name) ?? current()?.hex ?? "";
  drawSurface();
  drawBeam();
}

// A click on Set may overtake the preview of what was just typed, and must wait for it.
let previewing = null;

function preview(request) {
  const edit = ++edits,
    surface = layout?.name;
  previewing = ask("preview", { ...request, surface }).then(({ result }) => {
    if (edit !== edits) return;
    if (result) keep(surface, result);
    else if (request.text !== undefined) refused.set(surface, request.text);
    redraw();
  });
}

// The element under a point of the canvas.
function elementAt(offsetX, offsetY) {
  const at = within(board, { offsetX, offsetY }),
    [rows, each] = layout.shape;
  const across = at && Math.floor(at[0] * (layout.layers * (each + 1) - 1));
  if (!at || across % (each + 1) === each) return null;
  const row = Math.floor(across / (each + 1)) * rows + Math.floor(at[1] * rows);
  return row * each + (across % (each + 1));
}

// Along the whole way since the last event, which for a quick drag is many elements.
function paint({ offsetX, offsetY }) {
  const values = states(),
    count = layout.shape[0] * layout.shape[1],
    { x, y } = dragging;
  const steps = Math.ceil(Math.hypot(offsetX - x, offsetY - y)) || 1,
    touched = new Set();
  for (let step = 0; step <= steps; step++)
    touched.add(elementAt(x + ((offsetX - x) * step) / steps, y + ((offsetY - y) * step) / steps));
  touched.delete(null);
  Object.assign(dragging, { x: offsetX, y: offsetY });
  if (!touched.size) return;
  dragging.brush ??= layout.codes.find((code) => code > values[[...touched][0]]) ?? 0;
  // Elements that share a control line change together.
  const line = (index) =>
    layout.groups ? index - (index % count) + layout.groups[index % count] : index;
  const lines = new Set([...touched].map(line));
  const painted = values.map((value, index) => (lines.has(line(index)) ? dragging.brush : value));
  keep(layout.name, { ...current(), states: encoded(painted) });
  edits++;
  redraw();
}

const SWIPE_PX = 10;
$("surface").onpointerdown = (event) => {
  if (!editable || !layout) return;
  $("surface").setPointerCapture(event.pointerId);
  // A finger may be about to scroll the page, which the browser then tells by cancelling it.
  dragging = { x: event.offsetX, y: event.offsetY, undecided: event.pointerType === "touch" };
  if (!dragging.undecided) paint(event);
};
$("surface").onpointermove = (event) => {
  if (!dragging) return;
  const [across, down] = [event.offsetX - dragging.x, event.offsetY - dragging.y].map(Math.abs);
  if (across > Math.max(down, SWIPE_PX)) dragging.undecided = false;
  if (!dragging.undecided) paint(event);
};
$("surface").onpointerup = $("surface").onpointercancel = (event) => {
  if (dragging && event.type === "pointerup") paint(event);
  if (dragging?.brush !== undefined) preview({ states: encoded(states()) });
  dragging = null;
};
$("beam").onclick = (event) => {
  const at = editable && layout && within(sky, event);
  if (!at) return;
  const { azimuth, elevation } = layout.map;
  preview({ towards: [facing() * (2 * at[0] - 1) * azimuth, (1 - 2 * at[1]) * elevation] });
};
$("pattern-text").onchange = () => preview({ text: $("pattern-text").value });
$("clear").onclick = () => layout && preview({ states: encoded(states().fill(0)) });

const keyOf = (name) => (layouts.get("")?.name === name ? "" : name);

for (const action of ["hold", "measure"]) {
  $(action).onclick = async () => {
    await previewing;
    // Text that was refused is sent again, for its error, and never the pattern from before it.
    const surface = layout?.name,
      text = layout ? refused.get(surface) : $("pattern-text").value;
    const pattern = text === undefined ? { states: encoded(states()) } : { text };
    const { result } = await ask(action, { ...pattern, surface });
    if (!result) return;
    toast("The pattern is set.", "good");
    keep(surface, null);
    showPattern(result, keyOf(surface));
  };
}

export function showLayout(fresh, key) {
  layouts.set(key, fresh);
  redraw();
}

export function showPattern(fresh, key) {
  patterns.set(key, fresh);
  // A draft ends when it is on the board, and not before.
  const name = key || layouts.get("")?.name;
  if (fresh && fresh.states === drafts.get(name)?.states) keep(name, null);
  redraw();
}

// Each time that a run begins on another surface.
export function preferSurface(name) {
  if (!name || name === recall("preferred")) return;
  remember("preferred", name);
  remember("surface", (chosen = name));
  redraw();
}

export function allowEditing(allowed) {
  if (allowed === editable) return;
  editable = allowed;
  document.body.classList.toggle("editable", allowed);
  redraw();
}
