// Loading, approaching, running and pausing a .rdt program.

import { commands } from "./controls.js";
import { $, allow, write } from "./dom.js";
import { request } from "./link.js";
import { notify } from "./notices.js";
import { free, inControl, known, on, online, state } from "./state.js";

commands($("approach"), () => ["approach", { digest: state.program.digest }]);
commands($("run"), () => ["run", { digest: state.program.digest }]);
commands($("pause"), () => [state.overview.motion === "paused" ? "resume" : "pause"]);

$("load").onclick = () => $("file").click();
$("file").onchange = async ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  try {
    await request("program", { name: file.name }, { method: "POST", body: file });
  } catch (error) {
    notify(error.status ? error.message : `${file.name} could not be loaded.`);
  }
  target.value = ""; // so that the same file can be chosen again after an edit
};

on("outage problem overview pendant program", ({ overview, pendant, program }) => {
  if (!known()) return;
  write($("program-name"), program?.name ?? "No program");
  write($("program-facts"), program ? facts(program) : "Load a .rdt file.");
  const playing = ["moving", "paused"].includes(overview.motion);
  const running = playing && pendant?.activity === "run";
  $("progress").value = running ? overview.plan_s / program.duration_s : 0;

  const ready = Boolean(program) && free() && overview.power === "on";
  $("load").disabled = !online() || Boolean(pendant?.activity);
  for (const [id, turn] of [["approach", !overview.at_start], ["run", overview.at_start]]) {
    allow($(id), ready && turn);
    $(id).classList.toggle("next", ready && turn);
  }
  allow($("pause"), inControl() && playing);
  write($("pause"), overview.motion === "paused" ? "Resume" : "Pause");
  $("pause").classList.toggle("next", inControl() && overview.motion === "paused");
});

function facts({ duration_s, samples, markers }) {
  const switches = markers ? ` · ${markers} output change${markers > 1 ? "s" : ""}` : "";
  return `${duration_s.toFixed(1)} s · ${samples.toLocaleString("en")} points${switches}`;
}
