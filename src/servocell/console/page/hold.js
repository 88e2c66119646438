// Hold-to-run. No timer sends anything: only the answer to a frame can say "still held".

import { allowed } from "./dom.js";
import { recent, send } from "./link.js";
import { on, state } from "./state.js";

let held = null;

export function pulse() {
  if (document.hidden || !document.hasFocus()) letGo();
  if (!document.hidden) send("pulse", { held: Boolean(held), scope: state.scope });
}

function letGo() {
  if (!held) return;
  held.classList.remove("held");
  held = null;
  send("pulse", { held: false, scope: state.scope });
}

// `command` gives the message for a press, and whether the button is then to be held.
export function pressable(button, command) {
  button.press = (event) => {
    if (!allowed(button) || !recent(event) || event.secondPress) return;
    const { type, hold, ...fields } = command();
    if (send(type, fields) && hold) {
      held = button;
      button.classList.add("held");
    }
  };
  button.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    button.releasePointerCapture(event.pointerId); // so that a finger can slide off
    button.focus();
    button.press(event);
  });
  button.addEventListener("pointerleave", () => held === button && letGo());
  button.addEventListener("contextmenu", (event) => event.preventDefault());
  button.addEventListener("keydown", (event) => {
    if (event.key !== " " && event.key !== "Enter") return;
    event.preventDefault();
    if (plain(event)) button.press(event);
  });
}

// Within a row, ← and → are its two buttons, and ↑ and ↓ go to another row.
export function steerable(row, minus, plus) {
  row.tabIndex = -1;
  row.addEventListener("keydown", (event) => {
    const button = { ArrowLeft: minus, ArrowRight: plus }[event.key];
    const other = { ArrowUp: row.previousSibling, ArrowDown: row.nextSibling }[event.key];
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    other?.focus();
    if (plain(event)) button?.press(event);
  });
}

const plain = (event) => !(event.repeat || event.ctrlKey || event.altKey || event.metaKey);

// Anything else that the hands do ends the hold, and starts nothing.
for (const type of ["pointerdown", "keydown"]) {
  addEventListener(type, (event) => {
    if (event.repeat) return;
    event.secondPress = Boolean(held);
    letGo();
  }, true);
}
for (const type of ["pointerup", "pointercancel", "keyup", "pagehide", "visibilitychange"]) {
  addEventListener(type, letGo, true);
}
addEventListener("blur", letGo);
// A second mouse button gives no pointerdown, and hides the release of the first.
addEventListener("pointermove", (event) => event.button >= 0 && letGo(), true);

on("pendant", ({ pendant }) => {
  document.body.classList.toggle("holding", Boolean(pendant?.holding));
  if (!pendant) letGo();
});
