// The Cartesian jog, and where the tool is.

import { chooses } from "./controls.js";
import { $, allow, make, write } from "./dom.js";
import { mayHold, rocker } from "./rocker.js";
import { known, on, state } from "./state.js";
import { precise } from "./units.js";

const rows = ["X", "Y", "Z", "Rx", "Ry", "Rz"].map((name, direction) => {
  const [element, value] = [make("div", "direction"), make("span")];
  const command = (sign) => ({ type: "twist", hold: true, direction, sign, frame: state.frame });
  const buttons = rocker(element, `Tool ${name}`, command);
  element.append(make("div", "title", make("strong", "xyz"[direction % 3], name), value), ...buttons);
  return { element, value, buttons };
});
$("directions").append(...rows.map((row) => row.element));
chooses($("frames"), "frame");

on("outage problem overview pendant si", ({ cell, overview }) => {
  if (!known()) return;
  rows.forEach(({ value, buttons }, direction) => {
    const slides = direction < 3;
    write(value, overview.tool ? precise(overview.tool[direction], slides ? "m" : "rad") : "–");
    const able = slides ? cell.tool.link : cell.tool.turns;
    for (const button of buttons) allow(button, Boolean(able) && mayHold() && overview.power === "on");
  });
});
