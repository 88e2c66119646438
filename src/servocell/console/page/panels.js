// Faults, cell I/O, cycle health and events.

import { commands } from "./controls.js";
import { $, allow, capital, fill, make, words, write } from "./dom.js";
import { faulted, free, known, on, resettable } from "./state.js";
import { duration } from "./units.js";

const MOST_EVENTS = 200;
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

const reset = make("button", "warning");
commands(reset, () => ["reset"]);

on("outage problem overview pendant", ({ overview, pendant }) => {
  if (!known()) return;
  fill($("troubles"), overview.troubles, troubleCard);
  write(reset, pendant ? "Reset" : "Take control to reset");
  allow(reset, free());
  const { inputs, outputs, io_armed } = overview;
  write($("io-state"), outputs.length ? (io_armed ? "Armed" : "Not armed") : "", io_armed ? "caution" : "");
  fill($("signals"), { Inputs: inputs, Outputs: outputs }, signalLists);
});

function troubleCard(troubles) {
  if (!troubles.length) return [];
  const items = troubles.map(({ title, cause, next_step }) => make("li", "",
    make("h3", "", words(title)),
    make("p", "", cause.includes(": ") ? `${cause}.` : `${capital(cause)}.`),
    make("p", "", make("b", "", "Next: "), `${next_step}.`),
  ));
  const list = make("ul", "", ...items);
  return [make("div", faulted() ? "card grave" : "card", list, ...(resettable() ? [reset] : []))];
}

function signalLists(groups) {
  const lists = Object.entries(groups).filter(([, signals]) => signals.length);
  if (!lists.length) return [make("p", "", "This cell has no I/O.")];
  return lists.map(([title, signals]) => make("ul", "", make("h3", "", title), ...signals.map(lamp)));
}

function lamp({ name, on }) {
  const level = on === null ? "unknown" : on ? "on" : "off";
  return Object.assign(make("li", level, name), { title: `${name}: ${level}` });
}

on("overview health", ({ cell, overview, health }) => {
  if (!known()) return;
  write($("cycle"), `${duration(cell.cycle_ns)} · bus ${overview.bus.replaceAll("_", "-").toUpperCase()}`);
  const count = (number) => [number.toLocaleString("en"), number ? "caution" : ""];
  const figures = [
    ["Work, median", health ? duration(health.work_ns) : "–"],
    ["Work, worst in 10 s", health ? duration(health.worst_work_ns) : "–"],
    ["Lateness, worst in 10 s", health ? duration(Math.max(0, health.worst_lateness_ns)) : "–"],
    ["Late cycles seen", ...(health ? count(health.late) : ["–"])],
    ["Lost frames", ...count(overview.lost_frames)],
  ];
  fill($("figures"), figures, () => figures.flatMap(([name, ...value]) => {
    const figure = make("dd");
    write(figure, ...value);
    return [make("dt", "", name), figure];
  }));
});

export function clearEvents() {
  $("events").replaceChildren();
}

export function addEvents(events) {
  const list = $("events");
  for (const { unix_s, text, grave } of events) {
    const time = make("time", "", CLOCK.format(unix_s * 1000));
    list.prepend(make("li", grave ? "grave" : "", time, make("span", "", capital(text))));
  }
  while (list.children.length > MOST_EVENTS) list.lastChild.remove();
}
