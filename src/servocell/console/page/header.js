// What is always in sight: simulated or live, who has control, Halt and Stop, and any outage.

import { $, capital, write } from "./dom.js";
import { send } from "./link.js";
import { notify } from "./notices.js";
import { faulted, known, on, online } from "./state.js";

function brake(type) {
  if (!send(type)) notify("Nothing was sent: there is no link. If in doubt, use the emergency stop.");
}

for (const type of ["halt", "stop"]) {
  $(type).onpointerdown = () => brake(type);
  $(type).onclick = (event) => event.pointerType || brake(type); // by the keyboard
}
addEventListener("keydown", (event) => event.key === "Escape" && !event.repeat && brake("halt"));

on("cell", ({ cell }) => {
  if (!cell) return;
  const mode = cell.simulated ? "SIMULATION" : "LIVE ROBOT";
  document.title = `${mode} · ${cell.name} · servocell`;
  document.body.dataset.mode = cell.simulated ? "simulation" : "live";
  write($("name"), cell.name);
  write($("address"), cell.address);
  write($("mode"), mode);
  $("mode").hidden = false;
});

on("outage problem overview pendant", ({ outage, problem, overview, pendant }) => {
  const trouble = outage ?? (problem ? { title: "The cell is out of reach", text: problem } : null);
  document.body.classList.toggle("offline", Boolean(trouble));
  write($("outage-title"), trouble?.title ?? "");
  write($("outage-text"), trouble?.text ?? "");
  if (known()) document.querySelector("main").hidden = false;
  if (!online()) {
    for (const id of ["owner", "power", "motion"]) write($(id), "Unknown");
    return;
  }
  const { owner, power, motion } = overview;
  if (pendant) write($("owner"), "This page", "good");
  else write($("owner"), owner ?? "Nobody", owner === null ? "" : "caution");
  write($("power"), capital(power), power === "off" ? "" : "caution");
  if (faulted()) write($("motion"), "Fault", "bad");
  else write($("motion"), capital(motion), motion === "idle" ? "" : "caution");
});
