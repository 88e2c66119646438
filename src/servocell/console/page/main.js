import "./header.js";
import "./pendant.js";
import "./axes.js";
import "./tool.js";
import "./program.js";
import "./view.js";
import { pulse } from "./hold.js";
import { stayConnected } from "./link.js";
import { notify } from "./notices.js";
import { addEvents, clearEvents } from "./panels.js";
import { addTraces } from "./scope.js";
import { state, update } from "./state.js";

stayConnected(clearEvents, ({ changes, events, traces, notices }) => {
  pulse(); // first, as drawing would only age it
  if (JSON.stringify(changes.cell) === JSON.stringify(state.cell)) delete changes.cell;
  // Telemetry is several MB/s, which a remote link should carry only on request.
  if (changes.cell) Object.assign(changes, { axis: 0, scope: !changes.cell.remote });
  update(changes);
  addEvents(events);
  addTraces(traces);
  notices.forEach(notify);
});
