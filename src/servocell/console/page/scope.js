// The scope. The console has kept each peak, and every point that it sends is drawn.

import { $, colour, decode, fit, make, soon, write } from "./dom.js";
import { on, state, update } from "./state.js";
import { fixed, unitOf } from "./units.js";

const KEPT_S = 60;
const [TARGET, POSITION, ERROR, TORQUE, SIGNALS] = [0, 1, 2, 3, 4];
const [LEFT, HEADING, FOOT] = [58, 20, 18];

const canvas = $("traces");
const pen = canvas.getContext("2d");
const redraw = soon(draw);
let chunks = [];

fit(canvas, redraw);
$("scope-axis").onchange = ({ target }) => update({ axis: target.selectedIndex });
$("scope-span").onchange = redraw;
$("scope-run").onclick = () => update({ scope: !state.scope });

on("cell", ({ cell }) => {
  chunks = [];
  $("scope-axis").replaceChildren(...(cell?.axes ?? []).map((axis) => make("option", "", axis.name)));
});
on("cell axis si scope", ({ axis, scope }) => {
  $("scope-axis").selectedIndex = axis;
  write($("scope-run"), scope ? "Freeze" : "Start");
  redraw();
});

export function addTraces(traces) {
  if (!state.scope || !traces.length) return;
  for (const { times, values, ...chunk } of traces) {
    chunks.push({ ...chunk, times: decode(times, Float32Array), values: decode(values, Float32Array) });
  }
  const now = chunks.at(-1).end_s;
  chunks = chunks.filter(({ end_s }) => end_s > now - KEPT_S && end_s <= now);
  redraw();
}

// Pairs of seconds before now and value, with NaN where the line breaks.
function points(signal, span, scale) {
  const count = state.cell.axes.length;
  const now = chunks.at(-1)?.end_s;
  const found = [];
  let last = -Infinity;
  for (const { start_s, end_s, follows, times, values } of chunks) {
    if (end_s < now - span) continue;
    if (!follows || start_s - last > 0.5) found.push([0, NaN]);
    for (let i = signal * count + state.axis; i < values.length; i += SIGNALS * count) {
      const ago = now - start_s - times[i];
      if (ago <= span) found.push([ago, values[i] * scale]);
    }
    last = end_s;
  }
  return found;
}

function draw() {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  if (!state.cell || !width) return;
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  pen.lineJoin = "round";
  if (!chunks.length) {
    const text = state.scope ? "Waiting for telemetry…" : "Start streams several MB/s from the remote cell.";
    label(text, width / 2, height / 2, "dim", "center");
    return;
  }
  const span = Number($("scope-span").value);
  const { scale, symbol, digits } = unitOf(state.cell.axes[state.axis].unit);
  const lanes = [
    { scale, symbol, digits, least: 1e-3 * scale, lines: { Target: TARGET, Position: POSITION } },
    { scale, symbol, digits: digits + 1, least: 2e-4 * scale, lines: { "Following error": ERROR } },
    { scale: 100, symbol: " %", digits: 1, least: 4, lines: { Torque: TORQUE } },
  ];
  const pitch = (height - FOOT) / lanes.length;
  lanes.forEach((lane, place) => drawLane(lane, span, place * pitch, pitch, width));
  for (let fifth = 0; fifth <= 5; fifth++) {
    const text = fifth === 5 ? (state.scope ? "now" : "frozen") : `−${(span * (5 - fifth)) / 5} s`;
    label(text, LEFT + ((width - LEFT) * fifth) / 5, height - 7, "dim", fifth === 5 ? "right" : "center");
  }
}

function drawLane({ scale, symbol, digits, least, lines }, span, top, pitch, width) {
  const series = Object.entries(lines).map(([name, signal]) => ({
    name, ink: `trace-${signal}`, data: points(signal, span, scale),
  }));
  const values = series.flatMap(({ data }) => data.map(([, value]) => value)).filter(Number.isFinite);
  const [min, max] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
  const half = Math.max(max - min, least) / 2;
  const [middle, y0, y1] = [(min + max) / 2, top + HEADING, top + pitch - 3];
  const x = (ago) => width - (ago / span) * (width - LEFT);
  const y = (value) => (y0 + y1) / 2 - ((value - middle) / half) * ((y1 - y0) / 2 - 4);

  pen.fillStyle = colour("well");
  pen.fillRect(LEFT, y0, width - LEFT, y1 - y0);
  pen.fillStyle = colour("line");
  for (let fifth = 1; fifth < 5; fifth++) pen.fillRect(Math.round(x((span * fifth) / 5)), y0, 1, y1 - y0);
  if (Math.abs(middle) <= half) pen.fillRect(LEFT, Math.round(y(0)), width - LEFT, 1);
  for (const edge of values.length ? [middle - half, middle + half] : []) {
    label(fixed(edge, digits), LEFT - 6, y(edge), "dim", "right");
  }
  let left = LEFT;
  series.forEach(({ name, ink, data }, place) => {
    const last = data.at(-1)?.[1];
    const peak = series.length === 1 && values.length;
    const shown = peak ? `peak ${fixed(Math.max(-min, max), digits)}` : fixed(last ?? NaN, digits);
    label(`${name}  ${values.length ? shown + symbol : "not reported"}`, left, top + HEADING / 2 + 1, ink, "left");
    left += 140;
    pen.strokeStyle = colour(ink);
    pen.lineWidth = place < series.length - 1 ? 3.5 : 1.4; // The target shows from under the position.
    pen.beginPath();
    let down = false;
    for (const [ago, value] of data) {
      if (Number.isFinite(value)) pen[down ? "lineTo" : "moveTo"](x(ago), y(value));
      down = Number.isFinite(value);
    }
    pen.stroke();
  });
}

function label(text, x, y, ink, align) {
  pen.fillStyle = colour(ink);
  pen.textAlign = align;
  pen.fillText(text, x, y);
}
