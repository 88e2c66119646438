"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const chart = document.getElementById("chart");
const COLOURS = [
  "#3b82f6", "#f59e0b", "#10b981", "#ec4899", "#8b5cf6", "#06b6d4", "#84cc16", "#b4693c",
  "#7c8aa0", "#6366f1", "#f97316", "#14b8a6", "#d946ef", "#a3a324", "#0284c7", "#be5b7a",
];
const PANEL_PX = 140, TITLE_PX = 36, FLAG_PX = 17, HEAD_PX = 28, FOOT_PX = 46, MAX_LINES = 60;

const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
// Plotly reads tags and entities in every label.
const asText = (text) => text.replace(/[&<>]/g, (char) => `&#${char.charCodeAt(0)};`);
function floats(packed) {
  const text = atob(packed), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Float32Array(bytes.buffer);
}
const unpacked = new Map();
function curve(signal, column) {
  const packed = data.curves[signal][column];
  if (!unpacked.has(packed)) unpacked.set(packed, { x: floats(packed[0]), y: floats(packed[1]) });
  return unpacked.get(packed);
}

const everyAxis = data.axes.map((_, index) => index);
const culprit = data.axes.findIndex((axis) => axis.name === data.culprit);
let shown = culprit < 0 ? everyAxis : [culprit];
let range = data.range;

// A panel's lines are [name, curve, colour, dash], and its bounds are drawn if they come into view.
function panels() {
  const only = shown.length === 1 ? data.axes[shown[0]] : null;
  const unit = [...new Set(shown.map((index) => data.axes[index].unit))];
  const lines = (signal) => shown.map((i) => [data.axes[i].name, curve(signal, i), COLOURS[i]]);
  const targets = shown.map((i) => [
    `${data.axes[i].name} target`, curve("target", i), only ? theme("faint") : COLOURS[i], "dot",
  ]);
  const timing = [
    ["lateness", curve("timing", 0), theme("faint")], ["work", curve("timing", 1), theme("accent")],
  ];
  return [
    { title: "Position", about: `${unit.join(", ")}; the target is dotted`, lines: [...targets, ...lines("position")],
      bounds: only ? [only.min_position, only.max_position] : [], bound: "limit" },
    { title: "Following error", about: unit.join(", "), lines: lines("following_error"),
      bounds: only ? [-only.following_error, only.following_error] : [], bound: "bound" },
    { title: "Velocity", about: unit.map((u) => `${u}/s`).join(", "), lines: lines("velocity") },
    { title: "Torque", about: "of rated", lines: lines("torque"), format: ".1~%",
      bounds: only === data.axes[culprit] && data.torque_bound ? [-data.torque_bound, data.torque_bound] : [], bound: "bound" },
    { title: "Cycle", about: "µs; lateness in grey, work in blue", lines: timing, height: 80, format: ",.4~r" },
  ].filter((panel) => panel.lines.some(([, { y }]) => y.some(Number.isFinite)));
}

// Of what is in the time span, so that zooming in shows small things too.
function extent(panel) {
  let low = Infinity, high = -Infinity;
  for (const [, { x, y }] of panel.lines) {
    for (let i = 0; i < x.length; i++) {
      if ((x[i + 1] ?? x[i]) < range[0] || (x[i - 1] ?? x[i]) > range[1]) continue;
      if (y[i] < low) low = y[i];
      if (y[i] > high) high = y[i];
    }
  }
  if (low > high) return [-1, 1];
  const reach = (high - low) / 2;
  for (const bound of panel.bounds ?? []) {
    if (bound > high && bound < high + reach) high = bound;
    if (bound < low && bound > low - reach) low = bound;
  }
  const margin = (high - low) * 0.1 || 0.001;
  return [low - margin, high + margin];
}

// The outline of each stretch in which a flag is on.
function bars(row) {
  const { x, y } = curve("flags", row), outline = { x: [], y: [] };
  for (let i = 0; i < x.length; i++) {
    if (y[i] !== 1) continue;
    const start = x[i];
    while (y[i] === 1 && i < x.length - 1) i++;
    const end = Number.isNaN(y[i]) ? x[i - 1] : x[i];
    outline.x.push(start, end, end, start, start, null);
    outline.y.push(row - 0.28, row - 0.28, row + 0.28, row + 0.28, row - 0.28, null);
  }
  return outline;
}
const flagBars = data.flags.map((_, row) => bars(row));

function draw() {
  const state = { title: "State and I/O", about: "", lines: [], height: FLAG_PX * data.flags.length };
  const all = panels();
  all.splice(-1, 0, state);
  const height = all.reduce((sum, panel) => sum + (panel.height ?? PANEL_PX) + TITLE_PX, 0);
  const grid = { gridcolor: theme("line"), zerolinecolor: theme("line") };
  const traces = [{ x: [], y: [], xaxis: "x2" }];
  const layout = {
    height: height + HEAD_PX + FOOT_PX, margin: { l: 70, r: 16, t: HEAD_PX, b: FOOT_PX }, showlegend: false,
    paper_bgcolor: theme("card"), plot_bgcolor: theme("card"), hovermode: "x unified",
    font: { family: "system-ui, sans-serif", size: 11, color: theme("faint") },
    hoverlabel: { bgcolor: theme("card"), bordercolor: theme("line"), font: { color: theme("text") }, namelength: -1 },
    xaxis: {
      ...grid, range: [...range], anchor: `y${all.length}`, hoverformat: ".4f", ticksuffix: " s",
      title: { text: `time since ${data.origin || "the start"}`, standoff: 6 },
      showspikes: true, spikemode: "across", spikethickness: 1, spikedash: "solid", spikecolor: theme("faint"),
    },
    // The same scale again at the top, since the page is taller than a screen.
    xaxis2: { matches: "x", overlaying: "x", side: "top", anchor: "free", position: 1, ticksuffix: " s", showgrid: false, zeroline: false },
    shapes: [], annotations: [],
  };
  let top = height;
  all.forEach((panel, place) => {
    const number = place ? place + 1 : "", yaxis = `y${number}`;
    top -= TITLE_PX;
    const bottom = top - (panel.height ?? PANEL_PX);
    const axis = layout[`yaxis${number}`] = {
      ...grid, domain: [bottom / height, top / height], fixedrange: true, automargin: true,
      nticks: 6, ticklabelstandoff: 6,
      range: extent(panel), tickformat: panel.format ?? ".6~g", hoverformat: panel.format ?? ".6~g",
    };
    layout.annotations.push({
      text: `<b style="color:${theme("text")}">${panel.title}</b>  ${asText(panel.about)}`, font: { size: 13 },
      xref: "paper", yref: "paper", x: 0, y: top / height, xanchor: "left", yanchor: "bottom", showarrow: false,
    });
    for (const [name, { x, y }, color, dash] of panel.lines) {
      const hoverinfo = dash && shown.length > 3 ? "skip" : "x+y+name";
      traces.push({ name: asText(name), x, y, yaxis, mode: "lines", hoverinfo, line: { color, dash, width: 1.5 } });
    }
    for (const y of (panel.bounds ?? []).filter((y) => axis.range[0] < y && y < axis.range[1])) {
      const line = { color: theme("bad"), width: 1, dash: "dash" };
      const label = { text: panel.bound, textposition: "end", xanchor: "right", yanchor: "bottom", font: { color: theme("bad") } };
      layout.shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, yref: yaxis, y0: y, y1: y, line, label });
    }
    if (panel === state) {
      const tickvals = data.flags.map((_, row) => row);
      Object.assign(axis, { range: [tickvals.length - 0.5, -0.5], tickvals, ticktext: data.flags.map(asText) });
      flagBars.forEach(({ x, y }, row) => {
        const color = theme(row === 0 ? "bad" : row < 4 ? "accent" : "good");
        traces.push({ x, y, yaxis, mode: "lines", fill: "toself", fillcolor: color, opacity: 0.7, hoverinfo: "skip", line: { color, width: 1 } });
      });
    }
    top = bottom;
  });
  const flagged = data.notes.filter(([x, kind]) => kind !== "event" && range[0] <= x && x <= range[1]);
  for (const [x, kind] of flagged.slice(0, MAX_LINES)) {
    const line = { color: theme(kind === "mark" ? "mark" : "bad"), width: 1.2 };
    layout.shapes.push({ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1 - TITLE_PX / height, line });
  }
  for (const button of document.querySelectorAll("nav button")) button.ariaPressed = button.isOn();
  return Plotly.react(chart, traces, layout, { responsive: true, displayModeBar: false, doubleClick: false, showTips: false });
}

function add(parent, tag, text, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }, properties));
}
function choice(group, text, isOn, choose) {
  return add(document.getElementById(group), "button", text, { isOn, onclick: (event) => { choose(event); draw(); } });
}
const around = (time, reach) => [Math.max(time - reach, data.range[0]), Math.min(time + reach, data.range[1])];

if (everyAxis.length > 1) choice("axes", "All", () => shown.length === everyAxis.length, () => { shown = everyAxis; });
data.axes.forEach((axis, index) => {
  const button = choice("axes", axis.name, () => shown.includes(index), (event) => {
    const others = event.shiftKey ? shown.filter((other) => other !== index) : [];
    shown = others.length && shown.includes(index) ? others : [...others, index].sort((a, b) => a - b);
  });
  button.className = "axis";
  button.style.setProperty("--colour", COLOURS[index]);
});
const spans = [["Whole", data.range]];
if (data.origin && data.range[0] <= 0 && 0 <= data.range[1]) spans.push(["±1 s", around(0, 1)], ["±0.1 s", around(0, 0.1)]);
for (const [text, span] of spans) choice("spans", text, () => range === span, () => { range = span; });

for (const [time, kind, text] of data.notes) {
  const item = add(document.getElementById("notes"), "li", "", { className: kind });
  const [start, end] = around(time, 0.5);
  const button = add(item, "button", "", { disabled: start >= end, onclick: () => { range = [start, end]; draw(); } });
  add(button, "time", `${time.toFixed(3)} s`);
  add(button, "span", kind === "mark" ? `mark: ${text}` : text);
}

draw().then(() => {
  chart.on("plotly_relayout", (change) => {
    if (!Object.keys(change).some((key) => /^xaxis2?\.range/.test(key))) return;
    range = [...chart.layout.xaxis.range];
    draw();
  });
  chart.on("plotly_doubleclick", () => { range = data.range; draw(); });
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
