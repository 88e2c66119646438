// Making and changing elements. Text only ever goes in as text.

export const $ = (id) => document.getElementById(id);

export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

export function write(element, text, tone = "") {
  if (element.textContent !== text) element.textContent = text;
  if ((element.dataset.tone ?? "") !== tone) element.dataset.tone = tone;
}

// A button that is really disabled would lose the keyboard's focus.
export function allow(button, allowed) {
  if (button.ariaDisabled !== String(!allowed)) button.ariaDisabled = String(!allowed);
}

export const allowed = (button) => button.ariaDisabled !== "true";

// Rebuilds the children only when the data has changed.
export function fill(element, data, build) {
  const key = JSON.stringify(data);
  if (element.shown === key) return;
  element.shown = key;
  element.replaceChildren(...build(data));
}

export function choose(group, value) {
  for (const button of group.children) button.ariaPressed = String(button.value === value);
}

// A name such as rt-core keeps its case.
export const capital = (text) => text.replace(/^[a-z](?![a-z]*[-_])/, (first) => first.toUpperCase());
export const words = (label) => capital(label.replaceAll("_", " "));
export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

// Gives a canvas one pixel for each of the screen's, and calls `redraw` after each change.
export function fit(canvas, redraw) {
  new ResizeObserver(() => {
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    redraw();
  }).observe(canvas);
}

// However often the result is called, `draw` runs at most once for each frame of the screen.
export function soon(draw) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
}

export function decode(base64, Kind) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Kind(bytes.buffer);
}
