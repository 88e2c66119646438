// A row for each axis: its state, its place within its travel, and its two buttons.

import { chooses } from "./controls.js";
import { $, allow, make, words, write } from "./dom.js";
import { mayHold, rocker } from "./rocker.js";
import { faulted, free, known, on, state, update } from "./state.js";
import { INCREMENTS, precise, rough } from "./units.js";

const NEAR_LIMIT = 0.02;
const TONES = { ready: "good", faulted: "bad", not_enabled: "" };
const GATES = { not_enabled: "Off", not_operation_enabled: "No power", brake_wait: "Brake opening" };

let rows = [];

function command(axis, sign) {
  if (state.tab !== "step") {
    return { type: "jog", hold: true, axis, sign, commissioning: state.tab === "commissioning" };
  }
  const size = INCREMENTS[state.increment][state.cell.axes[axis].unit];
  return { type: "step", axis, distance: sign * size };
}

function build(axis, index) {
  const element = make("div", "axis");
  const [name, gate, value] = [make("strong", "", axis.name), make("span", "gate"), make("output")];
  const [low, high, mark] = [make("small"), make("small"), make("i")];
  const buttons = rocker(element, axis.name, (sign) => command(index, sign));
  element.append(
    make("div", "title", name, gate),
    make("div", "travel", low, value, high, make("div", "track", mark)),
    ...buttons,
  );
  element.addEventListener("focusin", () => update({ axis: index }));
  return { element, gate, value, low, high, mark, buttons };
}

on("cell", ({ cell }) => {
  rows = cell?.axes.map(build) ?? [];
  $("axes").replaceChildren(...rows.map((row) => row.element));
});

on("cell si", ({ cell, si }) => {
  write($("units"), si ? "rad, m" : "degrees, mm");
  const units = [...new Set(cell?.axes.map((axis) => axis.unit))];
  $("increments").replaceChildren(...INCREMENTS.map((size, value) => {
    const label = units.map((unit) => rough(size[unit], unit)).join(" · ");
    return Object.assign(make("button", "", label), { value });
  }));
});
chooses($("increments"), "increment", Number);
$("units").onclick = () => update({ si: !state.si });

on("outage problem overview pendant tab axis si", ({ cell, overview, pendant, tab }) => {
  if (!known()) return;
  rows.forEach((row, index) => {
    const [axis, now] = [cell.axes[index], overview.axes[index]];
    const share = (now.position - axis.min) / (axis.max - axis.min);
    const near = now.trusted && (share < NEAR_LIMIT || share > 1 - NEAR_LIMIT);
    const shown = precise(now.position, axis.unit);
    write(row.gate, GATES[now.gate] ?? words(now.gate), TONES[now.gate] ?? "caution");
    write(row.value, now.trusted ? shown : `(${shown})`, near ? "caution" : now.trusted ? "" : "dim");
    write(row.low, rough(axis.min, axis.unit));
    write(row.high, rough(axis.max, axis.unit));
    row.gate.title = `${now.explanation}\nDrive: ${words(now.drive_state)}`;
    row.mark.style.left = `${(100 * Math.min(1, Math.max(0, share))).toFixed(1)}%`;
    row.mark.hidden = !now.trusted;
    row.element.classList.toggle("chosen", index === state.axis);

    const ready = overview.power === "on" && now.gate === "ready";
    const possible = {
      joint: mayHold() && ready,
      step: free() && ready,
      commissioning: mayHold() && !faulted() && (overview.power === "off" || pendant.activity),
    }[tab];
    for (const button of row.buttons) allow(button, Boolean(possible));
  });
});
