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
  say,
  stroke,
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

let layout = null,
  shown = null,
  draft = null,
  editable = false;
let board = null,
  sky = null; // where each is drawn
let brush = null,
  edits = 0;

function blend(stops, share) {
  const at = share * (stops.length - 1),
    below = Math.min(Math.floor(at), stops.length - 2);
  return stops[below].map((value, i) =>
    Math.round(value + (at - below) * (stops[below + 1][i] - value)),
  );
}
const heat = Array.from({ length: 256 }, (_, shade) => blend(HEAT, shade / 255));
const stateColours = () =>
  layout.phases.map((_, state, all) =>
    blend(STATE_COLOURS, all.length > 2 ? state / (all.length - 1) : (state * 2) / 3),
  );
// A camera looks out from the surface, with +x on its left. Beside its picture, the map does too.
const facing = () => ($("camera-panel").hidden ? 1 : -1);
const current = () => draft ?? shown;

function states() {
  const count = layout.shape[0] * layout.shape[1],
    given = current() && bytes(current().states);
  return given?.length === count ? given : new Uint8Array(count);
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
  const [rows, columns] = layout.shape,
    palette = stateColours();
  // The key goes wherever it costs the board less room.
  const aspect = (columns * layout.pitch[0]) / (rows * layout.pitch[1]),
    keyed = palette.length <= 4;
  const beside = fit(aspect, width - 62 * keyed, height),
    above = fit(aspect, width, height - 24 * keyed);
  const { x, y, w, h } = (board = beside.w > above.w ? beside : above);
  context.imageSmoothingEnabled = false;
  context.drawImage(picture(states(), columns, palette), x, y, w, h);
  const cell = Math.min(w / columns, h / rows),
    gap = cell > 12 ? 2 : cell > 5 ? 1 : 0;
  for (let column = 1; column < columns; column++)
    context.clearRect(Math.round(x + (column * w) / columns - gap / 2), 0, gap, height);
  for (let row = 1; row < rows; row++)
    context.clearRect(0, Math.round(y + (row * h) / rows - gap / 2), width, gap);
  for (const [state, rgb] of keyed ? palette.entries() : []) {
    const step = state - (palette.length - 1) / 2;
    const [left, middle] =
      board === beside
        ? [x + w + 10, height / 2 + 18 * step]
        : [width / 2 + 62 * step - 20, y + h + 16];
    context.fillStyle = `rgb(${rgb})`;
    context.fillRect(left, middle - 5, 10, 10);
    label(context, `${fixed(layout.phases[state], 0)}°`, left + 15, middle, "left");
  }
});

const drawBeam = painter($("beam"), (context, width, height) => {
  if (!layout?.frequency_hz)
    return placeholder(context, width, height, "No prediction without the surface's frequency");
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
      editable ? "Click a direction to steer there" : "No pattern yet",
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
  const beam = current()?.beam;
  const state = draft ? "draft, not on the board" : shown ? shown.source : "pattern not known";
  say(
    "surface-note",
    layout ? [state, layout.shape.join(" × ")].filter(Boolean).join("  ·  ") : "",
    draft ? "warn" : "",
  );
  const peak =
    beam &&
    `az ${fixed(beam.azimuth, 0)}°  ·  el ${fixed(beam.elevation, 0)}°  ·  ${fixed(beam.gain_db, 1)} dB`;
  say("beam-note", beam ? peak + (layout.feed_known ? "" : "  ·  lit head-on") : "");
  if (editable && document.activeElement !== $("pattern-text"))
    $("pattern-text").value = current()?.hex ?? "";
  drawSurface();
  drawBeam();
}

const encoded = (values) =>
  btoa(Array.from(values, (value) => String.fromCharCode(value)).join(""));

async function preview(request) {
  const edit = ++edits,
    { result } = await ask("preview", request);
  if (result && edit === edits && editable) draft = result;
  redraw();
  return Boolean(result);
}

function paint(event) {
  const at = editable && layout && within(board, event);
  if (!at) return;
  const [rows, columns] = layout.shape,
    values = states();
  const index = Math.floor(at[1] * rows) * columns + Math.floor(at[0] * columns);
  brush ??= (values[index] + 1) % layout.phases.length;
  // Elements that share a control line change together.
  const wired = (other) =>
    other === index || (layout.groups && layout.groups[other] === layout.groups[index]);
  draft = {
    ...current(),
    states: encoded(values.map((value, other) => (wired(other) ? brush : value))),
  };
  edits++;
  redraw();
}

$("surface").onpointerdown = (event) => {
  $("surface").setPointerCapture(event.pointerId);
  paint(event);
};
$("surface").onpointermove = (event) => brush !== null && paint(event);
$("surface").onpointerup = $("surface").onpointercancel = () => {
  if (brush !== null) previewing = preview({ states: draft.states });
  brush = null;
};
$("beam").onclick = (event) => {
  const at = editable && within(sky, event);
  if (at)
    previewing = preview({
      towards: [
        facing() * (2 * at[0] - 1) * layout.map.azimuth,
        (1 - 2 * at[1]) * layout.map.elevation,
      ],
    });
};
$("pattern-text").onchange = () => (previewing = preview({ text: $("pattern-text").value }));
$("clear").onclick = () => (previewing = preview({ states: encoded(states().fill(0)) }));

// A click on Set may overtake the preview of what was just typed, and must not set the pattern before it.
let previewing = null;
for (const action of ["hold", "measure"]) {
  $(action).onclick = async () => {
    const accepted = (await previewing) ?? true;
    previewing = null;
    if (!accepted || !layout) return;
    const reply = await ask(action, { states: encoded(states()) });
    if (reply.error) return;
    if (action === "hold") toast("The board has acknowledged the pattern.", "good");
    [shown, draft] = [action === "hold" ? { ...current(), source: "held" } : shown, null];
    redraw();
  };
}

export function showLayout(fresh) {
  layout = fresh;
  redraw();
}

export function showPattern(fresh) {
  shown = fresh;
  redraw();
}

export function allowEditing(allowed) {
  if (allowed === editable) return;
  editable = allowed;
  draft = null;
  document.body.classList.toggle("editable", allowed);
  redraw();
}
