// The reconstruction as cubes, far ones first. It needs no WebGL, which field laptops may lack.

import { $, bytes, colour, fixed, label, painter, say, stroke } from "page";

const SEEN = [76, 201, 240],
  INFERRED = [255, 190, 77],
  FAINT = [38, 62, 92];
const LIGHT = [0.72, 1, 0.86]; // on faces across x, y and z
let shape = null,
  yaw = 2.55,
  pitch = 0.42,
  zoom = 1;

const drawShape = painter($("shape"), (context, width, height) => {
  if (!shape) return;
  const { grid, cells, solved } = shape,
    size = shape.facts.roi_size ?? grid;
  const scale = (0.98 * zoom * Math.min(width, height)) / Math.hypot(...size);
  const [sy, cy, sp, cp] = [Math.sin(yaw), Math.cos(yaw), Math.sin(pitch), Math.cos(pitch)];
  const right = [cy, 0, -sy],
    up = [-sy * sp, cp, -cy * sp],
    towards = [sy * cp, sp, cy * cp];
  const along = (axis, point) =>
    point.reduce((sum, v, i) => sum + (v / grid[i] - 0.5) * size[i] * axis[i], 0);
  const project = (point) => [
    width / 2 + scale * along(right, point),
    height / 2 - scale * along(up, point),
  ];
  const near = towards.map((v) => Number(v > 0));

  for (let axis = 0; axis < 3; axis++) {
    for (const other of [(axis + 1) % 3, (axis + 2) % 3]) {
      // The three far walls, ruled in five.
      for (let step = 0; step <= 5; step++) {
        const from = [0, 0, 0];
        from[axis] = (1 - near[axis]) * grid[axis];
        from[other] = (step * grid[other]) / 5;
        const to = from.with(3 - axis - other, grid[3 - axis - other]);
        stroke(context, [project(from), project(to)], step % 5 ? colour.line : "#3b4a5e");
      }
    }
  }
  const floor = (x, z) => project([x * grid[0], 0, z * grid[2]]);
  label(context, `x  ${fixed(size[0], 2)} m`, ...floor(0.5, near[2] ? 1.16 : -0.16));
  label(context, `z  ${fixed(size[2], 2)} m`, ...floor(near[0] ? 1.2 : -0.2, 0.5));

  const key = ([x, y, z]) => ((x + 1) * 258 + y + 1) * 258 + z + 1,
    filled = new Set(cells.map((cell) => key(cell.at)));
  for (const { at, shade } of cells.sort((a, b) => along(towards, a.at) - along(towards, b.at))) {
    const rgb = shade ? FAINT.map((v, i) => v + ((SEEN[i] - v) * shade) / 255) : INFERRED;
    for (let axis = 0; axis < 3; axis++) {
      if (filled.has(key(at.with(axis, at[axis] + 2 * near[axis] - 1)))) continue;
      const corners = [
        [0, 0],
        [1, 0],
        [1, 1],
        [0, 1],
        [0, 0],
      ].map(([a, b]) => project(at.map((v, i) => v + [near[axis], a, b][(i - axis + 3) % 3])));
      stroke(context, corners, "#0b0f1470", 1.4);
      context.fillStyle = `rgb(${rgb.map((v) => Math.round(v * LIGHT[axis]))})`;
      context.fill();
    }
  }
  const legend = solved
    ? [
        ["Measured", SEEN],
        ["Inferred", INFERRED],
      ]
    : [["Echo so far", SEEN]];
  legend.forEach(([text, rgb], row) => {
    context.fillStyle = `rgb(${rgb})`;
    context.fillRect(2, 6 + 18 * row, 10, 10);
    label(context, text, 18, 12 + 18 * row, "left");
  });
  label(context, "Drag to turn", width - 2, height - 8, "right");
});

let grabbed = null;
$("shape").onpointerdown = (event) => {
  $("shape").setPointerCapture(event.pointerId);
  grabbed = event;
};
$("shape").onpointerup = $("shape").onpointercancel = () => (grabbed = null);
$("shape").onpointermove = (event) => {
  if (!grabbed) return;
  yaw -= (event.clientX - grabbed.clientX) / 120;
  pitch = Math.max(-1.5, Math.min(1.5, pitch + (event.clientY - grabbed.clientY) / 120));
  grabbed = event;
  drawShape();
};
$("shape").onwheel = (event) => {
  event.preventDefault();
  zoom = Math.max(0.5, Math.min(4, zoom * 1.001 ** -event.deltaY));
  drawShape();
};

export function showShape(fresh) {
  shape = fresh;
  $("shape-panel").hidden = !fresh;
  if (!fresh) return;
  const data = bytes(fresh.voxels),
    { facts } = fresh;
  shape.cells = Array.from({ length: data.length / 4 }, (_, i) => ({
    at: [...data.subarray(4 * i, 4 * i + 3)],
    shade: data[4 * i + 3],
  }));
  const view = facts.view ? `view ${facts.view} of ${facts.views}  ·  ` : "";
  if (!fresh.final) say("shape-note", `${view}from ${facts.points} points so far`);
  else if (facts.trusted === false) say("shape-note", "No shape", "warn");
  else {
    const parts = [
      facts.views > 1 && `${facts.views} views`,
      `${facts.visible_voxels} voxels measured`,
      `${facts.complete_voxels} in the whole shape`,
      facts.expected_iou && `expected IoU ${fixed(facts.expected_iou, 2)}`,
    ];
    say("shape-note", parts.filter(Boolean).join("  ·  "));
  }
  drawShape();
}
