// The cameras, with tracks and chosen beams. A click steers to an object.

import { $, SERIES, ask, bytes, element, fit, label, painter, say, toast, within } from "page";

const STATES = {
  camera: "following",
  coast: "coasting",
  search: "searching",
  sweep: "sweeping",
  steered: "steered by hand",
  silent: "silent",
};
const SEEN = ["camera", "steered"];
const views = new Map();
const NEAR = 0.02; // of the picture, beyond a box's edge
let steerable = false,
  halted = false,
  latest = null;

function tag(context, text, x, y, fill, ink, frame) {
  const width = context.measureText(text).width + 10;
  const left = Math.max(frame.x, Math.min(x, frame.x + frame.w - width)),
    top = Math.max(frame.y, y - 17);
  context.fillStyle = fill;
  context.fillRect(left, top, width, 17);
  label(context, text, left + 5, top + 9, "left", ink);
}

function drawTracks(context, camera, { frame, decision }) {
  context.font = "600 11px system-ui, sans-serif";
  // While a radio is not heard, its last track is only a guess.
  const userOf = ({ id }) =>
    decision.users.findIndex(
      (user) => SEEN.includes(user.state) && user.camera === camera && user.track === id,
    );
  const tracks = (decision?.tracks ?? []).filter((track) => track.camera === camera);
  for (const track of tracks.sort((a, b) => userOf(a) - userOf(b))) {
    const [cx, cy, w, h] = track.box,
      user = userOf(track),
      served = user >= 0;
    if (Math.abs(cx - 0.5) > (1 + w) / 2 || Math.abs(cy - 0.5) > (1 + h) / 2) continue; // it has left the picture
    const x = frame.x + (cx - w / 2) * frame.w,
      y = frame.y + (cy - h / 2) * frame.h;
    context.strokeStyle = served ? SERIES[user % SERIES.length] : "#ffffffb0";
    context.lineWidth = served ? 2.5 : 1;
    context.strokeRect(x, y, w * frame.w, h * frame.h);
    if (served)
      tag(
        context,
        `${track.id} · beam ${decision.users[user].beam}`,
        x - 1,
        y,
        context.strokeStyle,
        "#06130d",
        frame,
      );
    else tag(context, `${track.id}`, x, y, "#0b0f14b0", "white", frame);
  }
}

// The box as it is drawn: by the time that the run hears of the click, the object has moved on.
function trackAt(camera, { decision }, [x, y]) {
  const apart = ({ box }) => Math.hypot(box[0] - x, box[1] - y);
  return (decision?.tracks ?? [])
    .filter((track) => track.camera === camera)
    .filter(({ box }) => [x, y].every((at, i) => Math.abs(box[i] - at) <= box[i + 2] / 2 + NEAR))
    .sort((a, b) => apart(a) - apart(b))[0]?.id;
}

function newView(camera) {
  const canvas = element("canvas", { ariaLabel: "The camera's picture" });
  const view = {
    box: element("div", {}, canvas),
    image: null,
    frame: null,
    decision: null,
    outage: null,
  };
  view.box.style.order = camera;
  view.redraw = painter(canvas, (context, width, height) => {
    if (!view.image) return;
    const { x, y, w, h } = (view.frame = fit(view.image.width / view.image.height, width, height));
    context.drawImage(view.image, x, y, w, h);
    context.beginPath();
    context.rect(x, y, w, h);
    context.clip();
    drawTracks(context, camera, view);
    if (view.outage) tag(context, view.outage, x, y, "#d92d3a", "white", view.frame);
  });
  canvas.onclick = async (event) => {
    const at = steerable && latest && within(view.frame, event);
    if (!at) return;
    const track = trackAt(camera, view, at);
    const { error } = await ask("steer", { camera, cx: at[0], cy: at[1], track });
    const what = track === undefined ? "what is there" : `box ${track}`;
    if (halted && !error) toast(`The beam goes to ${what} when you press Continue.`, "good");
  };
  $("cameras").append(view.box);
  return view;
}

export async function showCamera(camera, content) {
  if (!content) {
    views.get(camera)?.box.remove();
    views.delete(camera);
  } else if (!views.has(camera)) {
    views.set(camera, newView(camera));
  }
  $("camera-panel").hidden = !views.size;
  if (content) {
    const view = views.get(camera);
    const image = await createImageBitmap(new Blob([bytes(content.jpeg)], { type: "image/jpeg" }));
    view.image?.close();
    Object.assign(view, { image, decision: content.decision });
    view.redraw();
  }
}

export function allowSteering(allowed, paused) {
  [steerable, halted] = [allowed, paused];
  showState();
}

function showState() {
  document.body.classList.toggle("steerable", Boolean(steerable && latest));
  $("release").hidden = !steerable || !latest?.users.some((user) => user.state === "steered");
  // A user who is seen has the beam written on their box, as of that picture.
  const parts = (latest?.users ?? []).map(
    ({ state, beam }) =>
      (STATES[state] ?? state) + (beam === null || SEEN.includes(state) ? "" : `, beam ${beam}`),
  );
  if (latest) parts.push(`${latest.probes} probe${latest.probes === 1 ? "" : "s"}`);
  say("camera-note", steerable ? parts.join("  ·  ") : "not live: the run's last frame");
}

export function showDecision(fresh) {
  latest = fresh;
  showState();
  for (const { camera, alive, blind } of fresh?.cameras ?? []) {
    const view = views.get(camera),
      outage = !alive ? "No new frames from this camera" : blind && "No boxes from its detector";
    if (view && view.outage !== outage) {
      view.outage = outage;
      view.redraw();
    }
  }
}

$("release").onclick = () => ask("release");
