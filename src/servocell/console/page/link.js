// The connection to the console. Each message echoes the newest stamp, which dates it.

import { state, update } from "./state.js";

const RETRY_MS = 1000;
const SILENCE_MS = 3000;
// A click that waited this long for a frozen page must not go out under a new stamp.
const MAX_EVENT_AGE_MS = 1000;

// The token leaves the address bar, where a screenshot or a bookmark would keep it.
if (location.hash) sessionStorage.token = location.hash.slice(1);
history.replaceState(null, "", location.pathname);
addEventListener("hashchange", () => location.reload());

let socket = null;
let stamp = 0;

const address = (path, query) =>
  `/api/${path}?${new URLSearchParams({ token: sessionStorage.token ?? "", ...query })}`;

export async function request(path, query = {}, options = {}) {
  const response = await fetch(address(path, query), options);
  if (response.ok) return response;
  throw Object.assign(new Error(await response.text()), { status: response.status });
}

export function send(type, fields = {}) {
  if (socket?.readyState !== WebSocket.OPEN) return false;
  socket.send(JSON.stringify({ type, stamp, ...fields }));
  return true;
}

export const recent = (event) => performance.now() - event.timeStamp < MAX_EVENT_AGE_MS;

// A hidden page stays away, so that the console neither works nor keeps control for it.
export async function stayConnected(onOpen, onFrame) {
  for (;;) {
    while (document.hidden) {
      await new Promise((wake) => addEventListener("visibilitychange", wake, { once: true }));
    }
    let outage = {
      title: "No link to the console",
      text: "This page has no control, and shows old values. Is rtctl still running?",
    };
    try {
      await request("check");
      await converse(onOpen, onFrame);
    } catch (error) {
      if (error.status) {
        const title = error.status === 401 ? "This page has no valid token" : "Refused";
        outage = { title, text: error.message };
      }
    }
    update({ outage, pendant: null });
    if (!document.hidden) await new Promise((wake) => setTimeout(wake, RETRY_MS));
  }
}

function converse(onOpen, onFrame) {
  return new Promise((resolve) => {
    const link = new WebSocket(`ws://${location.host}${address("link")}`);
    let timer = setTimeout(end, SILENCE_MS);
    function end() {
      clearTimeout(timer);
      link.onmessage = link.onclose = socket = null;
      link.close();
      resolve();
    }
    link.onclose = end;
    link.onmessage = ({ data }) => {
      clearTimeout(timer);
      timer = setTimeout(end, SILENCE_MS);
      const frame = JSON.parse(data);
      stamp = frame.stamp;
      if (!socket) onOpen();
      socket = link;
      if (state.outage) frame.changes.outage = null;
      onFrame(frame);
    };
  });
}
