// A pair of − and + buttons in a row.

import { make } from "./dom.js";
import { pressable, steerable } from "./hold.js";
import { inControl, state } from "./state.js";

export function rocker(row, name, command) {
  const buttons = [-1, 1].map((sign) => {
    const button = make("button", "jog", sign < 0 ? "−" : "+");
    button.ariaLabel = `${name} ${sign < 0 ? "minus" : "plus"}`;
    pressable(button, () => command(sign));
    return button;
  });
  steerable(row, ...buttons);
  return buttons;
}

export const mayHold = () => inControl() && ["", "jog", "twist"].includes(state.pendant.activity);
