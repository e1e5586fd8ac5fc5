// The header, and the socket that feeds every panel.

import { allowSteering, showCamera, showDecision } from "camera";
import { preferReading, showCurves, showHistory, showReadings, showTrace } from "charts";
import { clock, plural, showDevices, showEvents, showFolder } from "lists";
import { $, ask, post, say, toast, withToken } from "page";
import { showShape } from "shape";
import { allowEditing, preferSurface, showLayout, showPattern } from "surface";

// Label, tone, and the buttons on offer.
const PHASES = {
  idle: ["Idle", "", "start"],
  starting: ["Starting", "busy", "stop"],
  running: ["Running", "busy", "pause stop"],
  pausing: ["Pausing", "warn", "continue stop"],
  paused: ["Paused", "warn", "continue stop"],
  prompt: ["Waiting for you", "warn", "continue stop"],
  silent: ["Not answering", "bad", "stop"],
  suspended: ["Suspended", "warn", "stop"],
  ending: ["Ending", "busy", ""],
  finished: ["Finished", "good", "start"],
  stopped: ["Stopped", "warn", "start"],
  failed: ["Failed", "bad", "start"],
  killed: ["Killed", "bad", "start"],
  offline: ["No connection", "bad", ""],
};
const RF = { on: ["RF on", "warn"], off: ["RF off", ""], unknown: ["RF unknown", ""] };
const SILENCE_MS = 5000;
let status = { phase: "offline", rf: "unknown" },
  unheard = null; // an RF OFF that never reached the console

function warning({ phase, prompt, problem, listening, verdict }) {
  if (phase === "offline")
    return [
      "The console does not answer, so nothing here is up to date. A run carries on without it.",
      "bad",
    ];
  if (phase === "prompt") return [`${prompt} Then press Continue.`, "warn"];
  if (phase === "silent")
    return ["The run does not answer. RF OFF ends it and keeps its points.", "bad"];
  if (phase === "suspended")
    return ["The run is suspended. Type fg in its terminal to carry on.", "warn"];
  if (problem) return [problem, "bad"];
  if (verdict)
    return [`${verdict.found}\n${verdict.next}`.trim(), verdict.needs_attention ? "warn" : "good"];
  if (listening && phase === "running")
    return [`${listening}. Another program says what to do.`, "busy"];
}

function showBanner() {
  const alarm = unheard ?? status.alarm,
    [text, tone] = warning(status) ?? [];
  const lines = new Set([alarm, text].filter(Boolean));
  $("banner").hidden = !lines.size;
  say("banner", [...lines].join("\n"), alarm ? "bad" : tone);
}

function showStatus(fresh) {
  status = fresh;
  const { phase, frames, rate_hz: rate, left_s: left, faults } = status;
  const [count, total] = frames ? [frames, status.total_frames] : [status.count, status.total];
  const [name, tone, buttons] = PHASES[phase],
    free = buttons === "start";
  if (status.rf === "off") unheard = null;
  say("bench", status.bench ? status.bench + (status.simulated ? " · simulated" : "") : "");
  say("phase", name, tone);
  say("run-name", status.run ?? "");
  say(
    "figures",
    [
      total
        ? `${count.toLocaleString("en")} of ${frames ? plural(total, "frame") : total.toLocaleString("en")}`
        : count && plural(count, frames ? "frame" : "point"),
      rate && `${rate.toLocaleString("en")}${frames ? " probes" : ""}/s`,
      Number.isFinite(left) && `${clock(left)} left`,
    ]
      .filter(Boolean)
      .join("  ·  "),
  );
  const percent = phase === "finished" ? 100 : total ? Math.min(100, (100 * count) / total) : 0;
  $("progress").dataset.tone = tone;
  $("progress").ariaValueNow = Math.round(percent);
  $("progress").firstChild.style.width = `${percent}%`;
  say("rf", ...RF[status.rf]);
  $("rf").title = status.note ?? "";
  say("faults", faults ? plural(faults, "fault") : "", "bad");
  for (const id of ["start", "pause", "continue"]) $(id).hidden = !buttons.includes(id);
  $("stop").disabled = !buttons.includes("stop");
  $("campaign").hidden = $("check").disabled = !free;
  allowEditing(free);
  preferSurface(status.surface);
  preferReading(status.reading);
  allowSteering(buttons.includes("pause") || buttons.includes("continue"), phase !== "running");
  showBanner();
  document.title = `${name} · ris-hil`;
}

const PANELS = {
  status: showStatus,
  devices: showDevices,
  events: showEvents,
  folder: showFolder,
  layout: showLayout,
  pattern: showPattern,
  trace: showTrace,
  readings: showReadings,
  history: showHistory,
  curves: showCurves,
  decision: showDecision,
  shape: showShape,
};

function show(news) {
  for (const [name, content] of Object.entries(news)) {
    if (name.startsWith("camera")) showCamera(Number(name.slice("camera".length)), content);
    else PANELS[name.split(":")[0]](content, name.split(":")[1] ?? "");
  }
  document
    .querySelector("main")
    .classList.toggle("with-hero", Boolean(document.querySelector(".hero:not([hidden])")));
}

function connect() {
  const socket = new WebSocket(`ws://${location.host}${withToken("/live")}`);
  let watchdog;
  const lost = () => {
    clearTimeout(watchdog);
    socket.onclose = socket.onmessage = null;
    socket.close();
    showStatus({ bench: status.bench, alarm: status.alarm, phase: "offline", rf: "unknown" });
    setTimeout(connect, 1000);
  };
  // The next update is asked for once this one is on screen, so a hidden tab costs nothing.
  const next = () =>
    requestAnimationFrame(() => {
      if (socket.readyState !== WebSocket.OPEN) return;
      socket.send("next");
      watchdog = setTimeout(lost, SILENCE_MS);
    });
  socket.onopen = next;
  socket.onclose = lost;
  socket.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    next();
    show(JSON.parse(data));
  };
}

$("rf-off").onclick = async () => {
  toast("Switching RF off…", "warn");
  const { result, error } = await post("rf-off");
  if (result) return toast(result, result.startsWith("RF is off") ? "good" : "warn");
  $("toast").hidden = true;
  // Where the console has heard, it keeps the warning itself, for every tab.
  if (!error.includes("by hand")) unheard = `${error}\nRF MAY STILL BE ON. Switch it off by hand.`;
  showStatus({ ...status, rf: "unknown" });
};
$("check").onclick = async () => {
  toast("Checking the devices…", "busy");
  if (!(await ask("check")).error) $("toast").hidden = true;
};
for (const action of ["start", "pause", "continue", "stop"]) {
  // The second half of a double click would land on the button that has just taken this one's place.
  $(action).onclick = ({ detail }) => detail < 2 && ask(action, { name: $("campaign").value });
}
connect();
