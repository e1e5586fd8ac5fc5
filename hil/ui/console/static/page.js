// What every part of the page shares. Text only ever goes in as text, never as markup.

const token = new URLSearchParams(location.search).get("token");
const styles = getComputedStyle(document.documentElement);

export const $ = (id) => document.getElementById(id);
export const withToken = (path) => `${path}?token=${encodeURIComponent(token)}`;
export const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
export const fixed = (value, digits) =>
  value
    .toFixed(digits)
    .replace(/^-(?=[0.]*$)/, "")
    .replace("-", "−");
export const colour = Object.fromEntries(
  ["ground", "panel", "line", "text", "quiet", "accent", "good", "warn", "bad"].map((name) => [
    name,
    styles.getPropertyValue(`--${name}`).trim(),
  ]),
);
export const SERIES = [
  colour.good,
  colour.warn,
  colour.accent,
  "#f58ad0",
  "#b79cff",
  "#ff9466",
  "#d9e86b",
  "#ffffff",
];

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function say(id, text, tone = "") {
  if ($(id).textContent !== text) $(id).textContent = $(id).title = text;
  $(id).dataset.tone = tone;
}

// A button for each name, where there is a choice.
export function tabs(id, names, chosen, choose) {
  const shown = JSON.stringify([names, chosen]);
  if ($(id).dataset.shown === shown) return;
  $(id).dataset.shown = shown;
  $(id).replaceChildren(
    ...(names.length > 1 ? names : []).map((name) =>
      element(
        "button",
        { className: "small", ariaPressed: name === chosen, onclick: () => choose(name) },
        name,
      ),
    ),
  );
}

// What this tab keeps through a reload.
export const recall = (key) => JSON.parse(sessionStorage.getItem(key));
export const remember = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

let toastTimer;
export function toast(text, tone) {
  say("toast", text, tone);
  $("toast").hidden = false;
  $("toast").onclick = () => ($("toast").hidden = true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout($("toast").onclick, tone === "bad" ? 15000 : 4000);
}

// Gives {result} or {error}.
export async function post(action, body = {}) {
  try {
    const reply = await fetch(withToken(`/api/${action}`), {
      method: "POST",
      body: JSON.stringify(body),
    });
    return await reply.json();
  } catch {
    return {
      error:
        "The console does not answer. Check that it runs, and open the address that it printed.",
    };
  }
}

export async function ask(action, body) {
  const reply = await post(action, body);
  if (reply.error) toast(reply.error, "bad");
  return reply;
}

// Keeps a canvas sharp at its present size. Returns the function that draws it again.
export function painter(canvas, paint) {
  const context = canvas.getContext("2d");
  let width = 0,
    height = 0,
    due = false;
  // Once for each update, however many of its panels ask.
  const redraw = () => {
    if (!due) queueMicrotask(draw);
    due = true;
  };
  const draw = () => {
    due = false;
    if (width < 20 || height < 20) return;
    context.save();
    context.scale(canvas.width / width, canvas.height / height);
    context.clearRect(0, 0, width, height);
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
    paint(context, width, height);
    context.restore();
  };
  new ResizeObserver(([{ contentRect }]) => {
    ({ width, height } = contentRect);
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    redraw();
  }).observe(canvas);
  return redraw;
}

export function label(context, text, x, y, align = "center", fill = colour.quiet) {
  context.textAlign = align;
  context.fillStyle = fill;
  context.fillText(text, x, y);
}

export function placeholder(context, width, height, text) {
  context.font = "13px system-ui, sans-serif";
  label(context, text, width / 2, height / 2);
}

export function stroke(context, points, style, width = 1) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  Object.assign(context, { strokeStyle: style, lineWidth: width, lineJoin: "round" });
  context.stroke();
}

// The largest box of this shape that fits, centred.
export function fit(aspect, width, height) {
  const w = Math.min(width, height * aspect),
    h = w / aspect;
  return { x: (width - w) / 2, y: (height - h) / 2, w, h };
}

// Where in a box a pointer is, from 0 to 1 each way; null outside it.
export function within(box, event) {
  const x = (event.offsetX - box?.x) / box?.w,
    y = (event.offsetY - box?.y) / box?.h;
  return x >= 0 && x < 1 && y >= 0 && y < 1 ? [x, y] : null;
}
