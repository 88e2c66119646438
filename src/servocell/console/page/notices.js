// Why something that the operator asked for did not happen.

import { $, capital, make } from "./dom.js";

const SHOWN_MS = 12000;
const MOST = 3;

// They are about the last thing that was pressed.
addEventListener("pointerdown", ({ target }) => target.closest?.("button") && $("notices").replaceChildren(), true);

export function notify(text) {
  const shown = $("notices");
  const notice = make("p", "", text.includes(": ") ? text : capital(text));
  [...shown.children].find((old) => old.textContent === notice.textContent)?.remove();
  if (shown.children.length >= MOST) shown.firstChild.remove();
  shown.append(notice);
  notice.onclick = () => notice.remove();
  setTimeout(() => notice.remove(), SHOWN_MS);
}
