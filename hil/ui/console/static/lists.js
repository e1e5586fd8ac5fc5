// Devices, events, campaigns and past runs.

import { $, ask, element, recall, remember, say, withToken } from "page";

const HEALTH = { ok: "good", failed: "bad", unknown: "" };
const ENDINGS = { finished: "good", stopped: "warn", unfinished: "warn", failed: "bad" };

export const plural = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function clock(seconds) {
  const whole = Math.max(0, Math.round(seconds)),
    two = (value) => String(Math.floor(value)).padStart(2, "0");
  return `${whole >= 3600 ? `${Math.floor(whole / 3600)}:` : ""}${two((whole / 60) % 60)}:${two(whole % 60)}`;
}

function row(tone, name, detail, ...buttons) {
  const line = (className, text) => element("div", { className, title: text }, text);
  const below = element("div", { className: "line" }, line("detail", detail), ...buttons);
  const item = element(
    "li",
    {},
    element("span", { className: "dot" }),
    element("div", {}, line("name", name), below),
  );
  item.dataset.tone = tone;
  return item;
}

export function showDevices(devices) {
  $("devices").replaceChildren(
    ...Object.entries(devices ?? {}).map(([name, device]) => {
      const notes = [
        { unknown: "not checked", failed: "failing" }[device.state],
        device.faults && plural(device.faults, "fault"),
        device.round_trip_s && `remote, ${(1e3 * device.round_trip_s).toFixed(1)} ms`,
      ];
      const tone = device.state === "ok" && device.faults ? "warn" : HEALTH[device.state];
      const detail = device.detail.replace(/,(?! )/g, ", "); // so that an identity wraps
      return row(tone, [name, ...notes].filter(Boolean).join("  ·  "), detail);
    }),
  );
}

export function showEvents(events) {
  $("events").replaceChildren(
    ...(events ?? [])
      .toReversed()
      .map((event) =>
        row(
          { fault: "bad", prompt: "warn", camera: "warn" }[event.kind] ?? "",
          event.text,
          `${clock(event.time_s)}  ·  point ${event.point}`,
        ),
      ),
  );
}

export function showFolder(folder) {
  if (!folder) return;
  say("folder", folder.path.split(/[\\/]/).at(-1));
  $("folder").title = folder.path;
  const chosen = recall("campaign") ?? $("campaign").value;
  const options = folder.campaigns.map(
    ({ name }) => new Option(name, name, false, name === chosen),
  );
  $("campaign").replaceChildren(
    ...(options.length ? options : [new Option("No campaign files", "")]),
  );
  $("start").disabled = !options.length;
  $("runs").replaceChildren(
    ...folder.runs.map((run) => {
      const started = new Date(run.started).toLocaleString([], {
        month: "short",
        day: "numeric",
        hour: "2-digit",
        minute: "2-digit",
        hourCycle: "h23",
      });
      const facts = [
        run.status !== "finished" && run.status,
        plural(run.points, "point"),
        started,
      ];
      const href = withToken(`/report/${run.name.split("/").map(encodeURIComponent).join("/")}`);
      return row(
        ENDINGS[run.status],
        run.name,
        facts.filter(Boolean).join(" · "),
        run.resumable &&
          element(
            "button",
            { className: "small", onclick: () => ask("resume", { name: run.name }) },
            "Resume",
          ),
        element(
          "a",
          { className: "button small", href, target: "_blank", rel: "noopener" },
          "Report",
        ),
      );
    }),
  );
}

$("campaign").onchange = () => remember("campaign", $("campaign").value);
