/** The whole photo, where a head's key points are dragged and a missed head is marked. */
import { get } from "./api.js";
import { $, button, dialog, element, say, span } from "./dom.js";
import { change, state } from "./session.js";
import { apart, place, show, Viewer } from "./viewer.js";

/** @import { Frame, Point, WholePhoto } from "./types.js" */

const HEAD_SHARE = 0.7; // of the height, when the editor opens on a head
const CLICK_PX = 5; // a pointer that moves further is panning
/** @type {Record<string, Point | undefined>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const viewer = new Viewer($("#whole"), $("#editor"));
const [pane] = viewer.panes;
const { keypoints } = state.setup;

/** @type {WholePhoto} */
let photo;
/** The head whose points these are. None for one that was missed. @type {Frame | undefined} */
let frame;
/** In the photo's pixels. @type {Point[]} */
let points = [];

/**
 * @param {number} id
 * @param {Frame} [ofHead]
 */
export async function editPhoto(id, ofHead) {
  photo = await get(`photos/${id}`);
  frame = ofHead;
  points = keypoints.length ? structuredClone(frame?.pose ?? []) : [];
  $("#editor-title").textContent = photo.name;
  say("");
  dialog("editor").showModal();
  const [width, height] = photo.size;
  viewer.fit([0, 0, width, height]);
  const box = photo.animals.find(({ sighting }) => sighting === frame?.id)?.box;
  if (box) {
    const zoom = HEAD_SHARE * pane.clientHeight / viewer.unit / Math.max(box[2] - box[0], box[3] - box[1]);
    viewer.look((box[0] + box[2]) / 2, (box[1] + box[3]) / 2, Math.max(1, zoom));
  }
  drawMarks();
  await show(pane, photo.picture, [-0.5, -0.5, width - 0.5, height - 0.5], photo.name);
}

const isMarking = () => !frame && points.length < keypoints.length;

function drawMarks() {
  const outlines = photo.animals
    .filter(({ sighting }) => sighting !== frame?.id || !points.length)
    .map(({ box, encounter }) =>
      place(element("div", { className: "outline" }, span("", `Encounter ${encounter}`)), box));
  $("#marks").replaceChildren(...outlines, ...points.map(handle));
  $("#whole").classList.toggle("marking", isMarking());
  $("#editor-note").textContent =
    isMarking() ? `Click the ${keypoints[points.length]} of the head that was missed. Scroll or pinch to zoom.`
      : points.length ? "Drag a point to its place, or move it with the arrow keys." : "";
  button("rematch").textContent = frame ? "Match again" : "Add this head";
  button("rematch").hidden = button("swap").hidden = !points.length || isMarking();
  button("missed").hidden = !keypoints.length || !frame;
}

/** @param {Point} point @param {number} index */
function handle(point, index) {
  const made = element("button", { className: "point" }, span("", keypoints[index]));
  const moveTo = (/** @type {Point} */ to) => {
    points[index] = to;
    place(made, [...to, ...to]);
  };
  moveTo(point);
  made.onpointerdown = (event) => {
    event.stopPropagation();
    made.setPointerCapture(event.pointerId);
  };
  made.onpointermove = (event) => made.hasPointerCapture(event.pointerId) && moveTo(viewer.pointAt(event));
  made.onkeydown = (event) => {
    const step = ARROWS[event.key];
    const [[x, y], px] = [points[index], event.shiftKey ? 20 : 2];
    if (step) moveTo([x + step[0] * px, y + step[1] * px]);
    return !step;
  };
  return made;
}

pane.addEventListener("pointerdown", (down) => {
  pane.onpointerup = (up) => {
    pane.onpointerup = null;
    if (!isMarking() || apart(down, up) > CLICK_PX) return;
    points.push(viewer.pointAt(up));
    drawMarks();
  };
});

button("swap").onclick = () => { points.reverse(); drawMarks(); };
button("missed").onclick = () => {
  [frame, points] = [undefined, []];
  viewer.fit();
  drawMarks();
};
button("rematch").onclick = () => {
  const { number, version } = state.encounter ?? {};
  return frame
    ? change("realign", { version, sighting: frame.id, pose: points }, `Encounter ${number} has new key points`)
    : change("mark", { photo: photo.id, pose: points }, `A head was added in ${photo.name}`);
};
