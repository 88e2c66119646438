// Control, Home, power and speed, and a line that says what to do next.

import { chooses, commands } from "./controls.js";
import { $, allow, write } from "./dom.js";
import { send } from "./link.js";
import { faulted, free, inControl, known, on, online, resettable, state } from "./state.js";
import { rough } from "./units.js";

const IDLE_WARNING_S = 30;
const ACTIVITIES = {
  home: "Homing…",
  poweron: "Powering on…",
  poweroff: "Powering off…",
  reset: "Resetting…",
  release: "Halting, and giving control back…",
  approach: "Moving to the program's first point…",
};
const TABS = {
  joint: "Hold − or + to move. Keys: ↑ ↓ choose an axis, ← → move it.",
  step: "Each press of − or + moves one step.",
  program: "A program runs from its first point.",
};

commands($("control"), () => [state.pendant ? "release" : "take"]);
commands($("home"), () => ["home"]);
commands($("switch"), () => [state.overview.power === "off" ? "poweron" : "poweroff"]);
commands($("rezero-yes"), () => ["home", { rezero: state.pendant.rezero }]);
commands($("rezero-no"), () => ["dismiss"]);
chooses($("tabs"), "tab");

let slidAt = -Infinity;
$("speed").oninput = ({ target }) => {
  slidAt = performance.now();
  send("speed", { fraction: target.value / 100 });
};

on("tab cell", ({ tab }) => {
  $("pendant").dataset.showing = tab;
  for (const part of document.querySelectorAll("[data-tab]")) part.hidden = part.dataset.tab !== tab;
});

on("outage problem overview pendant tab program si axis", ({ cell, overview, pendant }) => {
  if (!known()) return;
  const off = overview.power === "off";
  const sound = free() && !faulted();
  const { homed, owner } = overview;
  if (pendant) step("control", true, inControl(), "In control", "Release");
  else step("control", false, online() && owner === null, "Take control");
  step("home", homed, sound && off && !homed, homed ? "Homed" : "Home");
  if (off) step("switch", false, sound && !needsHome(overview), "Power on");
  else step("switch", true, free(), "Powered", "Switch off");

  $("speed").disabled = !inControl();
  if (pendant && performance.now() - slidAt > 1000) $("speed").value = pendant.speed * 100;
  write($("speed-shown"), pendant ? `${Math.round(pendant.speed * 100)} %` : "–");

  const doubtful = cell.axes.filter((axis) => pendant?.rezero.includes(axis.name));
  $("rezero").hidden = !doubtful.length;
  write($("rezero-axes"), doubtful.map((a) => `${a.name} at ${rough(a.home_position, a.unit)}`).join(", "));
  write($("hint"), ...hint(state));
});

const needsHome = ({ axes }) => axes.some(({ gate }) => /home_required|coordinate_invalid/.test(gate));

function step(id, done, possible, label, undo = "") {
  const button = $(id);
  write(button.firstChild, label);
  write(button.lastChild, undo);
  allow(button, possible);
  button.classList.toggle("done", done);
  button.classList.toggle("next", possible && !done);
}

function hint({ cell, overview, pendant, tab, program, axis }) {
  if (!online()) return [""];
  if (tab === "tool" && !cell.tool.link) return [cell.tool, "caution"];
  if (!pendant) {
    if (overview.owner === null) return ["Take control to move the robot."];
    return [`“${overview.owner}” has control. This page can only watch.`, "caution"];
  }
  if (pendant.idle_left_s <= IDLE_WARNING_S) {
    return [`Control is given back in ${pendant.idle_left_s} s unless you use it.`, "caution"];
  }
  if (pendant.remark) return [`${pendant.remark}.`, "caution"];
  if (ACTIVITIES[pendant.activity]) return [ACTIVITIES[pendant.activity]];
  if (resettable()) return ["Remove the cause of the fault, then reset it.", "bad"];
  if (faulted()) return ["No reset clears this fault. Find its cause, then restart rt-core.", "bad"];
  if (tab === "commissioning") {
    if (overview.power !== "off" && !pendant.activity) return ["Power off first: this jog powers one axis itself."];
    const { name, unit, commissioning_velocity: speed, commissioning_distance: reach } = cell.axes[axis];
    const bounds = `${name} moves at ${rough(speed, unit)}/s, up to ${rough(reach, unit)} a press.`;
    return overview.homed ? [bounds] : [`${bounds} No travel limit applies without Home.`, "caution"];
  }
  if (needsHome(overview)) return ["Home is needed. Commission brings an axis to its mark."];
  if (overview.power === "off") return ["Power on to move the robot."];
  if (overview.motion === "paused") return ["Paused on the path, with power.", "caution"];
  if (pendant.activity === "run") return ["The program is running."];
  if (tab === "program" && program && !pendant.activity) {
    return [overview.at_start ? "Ready to run." : "The robot is not at the program's first point."];
  }
  if (tab === "tool") {
    const loose = cell.tool.turns ? "" : " With fewer than six axes, it turns as it must.";
    return [`Hold − or + to move “${cell.tool.link}”.${loose}`];
  }
  return [TABS[tab]];
}
