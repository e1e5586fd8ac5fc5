// The header, and the socket that feeds every panel.

import { showCamera, showDecision } from "camera";
import { showHistory, showTrace } from "charts";
import { clock, plural, showDevices, showEvents, showFolder } from "lists";
import { $, ask, post, say, toast, withToken } from "page";
import { showShape } from "shape";
import { allowEditing, showLayout, showPattern } from "surface";

// Label, tone, and the buttons on offer.
const PHASES = {
  idle: ["Idle", "", "start"],
  starting: ["Starting", "busy", "stop"],
  running: ["Running", "busy", "pause stop"],
  pausing: ["Pausing", "warn", "continue stop"],
  paused: ["Paused", "warn", "continue stop"],
  prompt: ["Waiting for you", "warn", "continue stop"],
  silent: ["Not answering", "bad", "stop"],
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
  rfFailure = null;

function warning({ phase, rf, prompt, problem }) {
  if (rfFailure) return [rfFailure, "bad"];
  if (phase === "offline")
    return [
      "The console does not answer, so nothing here is up to date. A run carries on without it.",
      "bad",
    ];
  if (phase === "prompt") return [`${prompt} Then press Continue.`, "warn"];
  if (phase === "silent")
    return ["The run does not answer. RF OFF ends it and keeps its points.", "bad"];
  if (phase === "killed" && rf !== "off")
    return ["The run was killed, and RF may still be on. Press RF OFF.", "bad"];
  return problem ? [problem, "bad"] : null;
}

function showStatus(fresh) {
  status = fresh;
  const { phase, count, total, rate_hz: rate, left_s: left, faults } = status;
  const [name, tone, buttons] = PHASES[phase],
    free = buttons === "start";
  if (status.rf === "off") rfFailure = null;
  say("bench", status.bench ? status.bench + (status.simulated ? " · simulated" : "") : "");
  say("phase", name, tone);
  say("run-name", status.run ?? "");
  say(
    "figures",
    [
      total
        ? `${count.toLocaleString("en")} of ${total.toLocaleString("en")}`
        : count && plural(count, "point"),
      rate && `${rate.toLocaleString("en")}/s`,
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
  say("faults", faults ? plural(faults, "fault") : "", "bad");
  for (const id of ["start", "pause", "continue"]) $(id).hidden = !buttons.includes(id);
  $("stop").disabled = !buttons.includes("stop");
  $("campaign").hidden = $("check").disabled = !free;
  allowEditing(free);
  const banner = warning(status);
  $("banner").hidden = !banner;
  if (banner) say("banner", ...banner);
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
  history: showHistory,
  decision: showDecision,
  shape: showShape,
};

function show(news) {
  for (const [name, content] of Object.entries(news)) {
    if (name.startsWith("camera")) showCamera(Number(name.slice("camera".length)), content);
    else PANELS[name](content);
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
    showStatus({ bench: status.bench, phase: "offline", rf: "unknown" });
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
  rfFailure =
    error &&
    (error.includes("by hand") ? error : `${error}\nRF MAY STILL BE ON. Switch it off by hand.`);
  if (error) $("toast").hidden = true;
  else toast(result, "good");
  showStatus(error ? { ...status, rf: "unknown" } : status);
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
