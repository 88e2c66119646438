// The 3D view: the robot's pose, and a camera that orbits it.

import { $, decode, fit, soon, write } from "./dom.js";
import { request } from "./link.js";
import { createRenderer } from "./renderer.js";
import { known, on, state } from "./state.js";

const DEGREES = 180 / Math.PI;
const INK = { plain: [0.74, 0.78, 0.84], chosen: [0.25, 0.64, 1], faulted: [0.96, 0.3, 0.3] };

const canvas = $("view");
const renderer = createRenderer(canvas, () => load(state));
const redraw = soon(draw);
let links = [];
let camera = null;
let drawn = "";

fit(canvas, () => {
  drawn = "";
  draw();
});
on("cell", load);
on("overview axis tab frame", redraw);

async function load({ cell }) {
  [links, camera, drawn] = [[], null, ""];
  renderer?.forget();
  $("recentre").hidden = true;
  if (!cell) return;
  if (!cell.has_model) return note("This cell has no URDF to draw.");
  if (!renderer) return note("The 3D view needs WebGL 2, which this browser has switched off.");
  note("Loading the robot…");
  try {
    const scene = await (await request("model")).json();
    if (cell !== state.cell) return;
    links = scene.links.map((link) => ({ ...link, shapes: link.shapes.map(upload) }));
    $("recentre").hidden = false;
    note(scene.note);
    redraw();
  } catch (error) {
    note(error.message);
  }
}

function note(text) {
  write($("view-note"), text);
  $("robot").classList.toggle("empty", !links.length);
}

function upload({ vertices, faces, colour }) {
  const corners = decode(vertices, Float32Array);
  return { corners, colour, mesh: renderer.mesh(corners, decode(faces, Uint32Array)) };
}

// Each link's frame in the world.
function pose(axes) {
  const frames = [];
  for (const { parent, origin, drive } of links) {
    const frame = (frames[parent] ?? new DOMMatrix()).multiply(new DOMMatrix(origin));
    if (drive) {
      const value = drive.factor * axes[drive.axis].position + drive.offset;
      if (drive.slides) frame.translateSelf(...drive.direction.map((part) => part * value));
      else frame.rotateAxisAngleSelf(...drive.direction, value * DEGREES);
    }
    frames.push(frame);
  }
  return frames;
}

// A camera that sees all of the robot as it stands, with room for it to move.
function framing(frames) {
  const [low, high] = [[0, 0, 0], [0, 0, 0]];
  links.forEach(({ shapes }, index) => {
    for (const { corners } of shapes) {
      for (let i = 0; i < corners.length; i += 3 * Math.ceil(corners.length / 1500)) {
        const { x, y, z } = frames[index].transformPoint(new DOMPoint(...corners.subarray(i, i + 3)));
        [x, y, z].forEach((part, k) => ([low[k], high[k]] = [Math.min(low[k], part), Math.max(high[k], part)]));
      }
    }
  });
  const size = Math.max(0.1, Math.hypot(...high.map((part, k) => part - low[k])));
  return { centre: high.map((part, k) => (part + low[k]) / 2), size, distance: 1.9 * size, yaw: -28, pitch: 20 };
}

function draw() {
  if (!links.length || !known() || !canvas.width) return;
  const { axes } = state.overview;
  // An encoder's noise is not worth a new picture.
  const look = [axes.map((axis) => [Math.round(axis.position * 2000), axis.gate]), state.axis, state.tab, state.frame];
  const frames = pose(axes);
  camera ??= framing(frames);
  if (drawn === (drawn = JSON.stringify([look, camera]))) return;
  const parts = links.flatMap(({ drive, shapes }, index) => {
    const faulted = axes[drive?.axis]?.gate === "faulted" && INK.faulted;
    const marked = faulted || (drive?.axis === state.axis && state.tab !== "tool" && INK.chosen);
    return shapes.map(({ mesh, colour }) => ({ mesh, frame: frames[index], ink: marked || lifted(colour) }));
  });
  renderer.draw(camera, parts, state.tab === "tool" ? jogFrame(frames) : null);
}

// At the tool, along the directions that the Cartesian jog takes.
function jogFrame(frames) {
  const tool = frames[links.findIndex((link) => link.name === state.cell.tool.link)];
  return !tool || state.frame === "tool" ? tool : new DOMMatrix().translate(tool.m41, tool.m42, tool.m43);
}

// Black parts would vanish into the background.
const lifted = (colour) => colour?.map((part) => 0.25 + 0.7 * part) ?? INK.plain;

const fingers = new Map();
const spread = () => {
  const [a, b] = fingers.values();
  return b ? Math.hypot(a.x - b.x, a.y - b.y) || 1 : 1;
};

function zoom(factor) {
  camera.distance = Math.min(8 * camera.size, Math.max(0.4 * camera.size, camera.distance * factor));
  redraw();
}

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  fingers.set(event.pointerId, event);
};
canvas.onlostpointercapture = (event) => fingers.delete(event.pointerId);
canvas.onpointermove = (event) => {
  const [last, before] = [fingers.get(event.pointerId), spread()];
  if (!last || !camera) return;
  fingers.set(event.pointerId, event);
  if (fingers.size === 1) {
    camera.yaw -= 0.4 * (event.x - last.x);
    camera.pitch = Math.min(89, Math.max(-10, camera.pitch + 0.4 * (event.y - last.y)));
  }
  zoom(before / spread());
};
canvas.onwheel = (event) => {
  if (!camera) return;
  event.preventDefault();
  zoom(1.1 ** Math.sign(event.deltaY));
};
$("recentre").onclick = () => {
  camera = null;
  redraw();
};
