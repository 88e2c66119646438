// Buttons that send a command or make a choice.

import { allowed, choose } from "./dom.js";
import { recent, send } from "./link.js";
import { on, state, update } from "./state.js";

// `command` gives the message's type and fields. The second half of a double click is ignored,
// since by then the button may mean the opposite.
export function commands(button, command) {
  button.onclick = (event) => {
    if (allowed(button) && recent(event) && event.detail < 2) send(...command());
  };
  button.onkeydown = (event) => event.repeat && event.preventDefault();
}

export function chooses(group, key, parse = String) {
  group.onclick = ({ target }) => target.value && update({ [key]: parse(target.value) });
  on(`${key} cell si`, () => choose(group, String(state[key])));
}
