/** Starts the page. Each module that it imports wires up its own controls. */
import { get, Refusal } from "./api.js";
import "./chart.js";
import { showCards, shownFrame, showEncounter } from "./compare.js";
import { showVerdict } from "./decide.js";
import { $, button, dialog, input, warn } from "./dom.js";
import { editPhoto } from "./editor.js";
import "./keys.js";
import { neighbours, showList } from "./list.js";
import "./regroup.js";
import { closeDialogs, keepActs, listeners, open, poll, state, undo } from "./session.js";

/** @import { Encounter } from "./types.js" */

/** Has the browser fetch the next encounter's pictures while the reviewer looks at this one. */
async function prefetch() {
  const [row] = neighbours(1);
  /** @type {Encounter | undefined} */
  const next = row && await get(`encounters/${row.number}`).catch(() => undefined);
  if (!next) return;
  const own = next.frames.find(({ id }) => id === next.shown)?.picture;
  const others = next.candidates.map(({ photos }) => photos[0]?.picture);
  for (const src of [own?.stored, others[0]?.stored, ...others.map((other) => other?.thumbnail), own?.original]) {
    if (src) new Image().src = src;
  }
}

/** The browser remembers how the reviewer likes to work, and nothing else. */
function remember(/** @type {"hide" | "shuffle"} */ id, /** @type {() => unknown} */ redraw) {
  input(id).checked = localStorage.getItem(id) === "true";
  input(id).onchange = () => {
    localStorage.setItem(id, String(input(id).checked));
    redraw();
    showVerdict();
  };
}

addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof Refusal)) return;
  event.preventDefault();
  warn(event.reason.message);
});
addEventListener("hashchange", () => open(Number(location.hash.slice(1))));

document.title = $("#title").textContent = state.setup.title;
remember("hide", () => { showCards(); return showList(); });
remember("shuffle", showEncounter);
input("reviewer").value = localStorage.getItem("reviewer") || state.setup.reviewer;
input("reviewer").onchange = () => localStorage.setItem("reviewer", input("reviewer").value);
for (const control of document.querySelectorAll(".close")) control.addEventListener("click", closeDialogs);
button("show-keys").onclick = () => dialog("keys").showModal();
button("undo").onclick = undo;
button("show-photo").textContent = state.setup.keypoints.length ? "Photo and key points" : "Whole photo";
button("show-photo").onclick = () => {
  const frame = shownFrame();
  return frame && editPhoto(frame.photo.id, frame);
};
listeners.encounter.push(() => { setTimeout(prefetch, 100); });
keepActs();
poll();
