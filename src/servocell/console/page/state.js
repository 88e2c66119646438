// What the console has said, and what the operator has chosen on this page.

export const state = {
  outage: { title: "Connecting", text: "" },
  cell: null,
  problem: "",
  overview: null,
  health: null,
  program: null,
  pendant: null,

  tab: "joint",
  axis: 0,
  increment: 1,
  frame: "base",
  si: false,
  scope: true,
};

const listeners = [];

// Calls `listener` whenever one of these keys changes.
export function on(keys, listener) {
  listeners.push({ keys: keys.split(" "), listener });
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { keys, listener } of listeners) {
    if (keys.some((key) => key in changes)) listener(state);
  }
}

// Nothing is shown of a cell until its description and its status agree.
export const known = () => Boolean(state.cell && state.overview);
export const online = () => known() && !state.outage && !state.problem;
export const inControl = () => online() && Boolean(state.pendant);
export const free = () => inControl() && !state.pendant.activity;
const needs = (cure) => state.overview.troubles.some((trouble) => trouble.needs === cure);
export const faulted = () => needs("reset") || needs("restart");
export const resettable = () => needs("reset") && !needs("restart");
