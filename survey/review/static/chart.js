/** The map: the track, a dot for each encounter, and a ring round the current one. */
import { $ } from "./dom.js";
import { listeners, open, state } from "./session.js";

/** @import { Row } from "./types.js" */

const [dots, ring] = [$("#chart g", SVGElement), $("#here", SVGElement)];

/** @type {Map<number, SVGCircleElement>} */
const drawn = new Map();

/** @param {Row} row */
function dotOf({ number, kind, spot }) {
  let dot = drawn.get(number);
  if (!dot) {
    dot = dots.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "circle"));
    dot.appendChild(document.createElementNS(dots.namespaceURI, "title")).textContent = `Encounter ${number}`;
    dot.onclick = () => open(number);
    drawn.set(number, dot);
  }
  setAttributes(dot, { cx: spot?.[0], cy: spot?.[1], r: 3.5, class: kind ?? "undecided" });
  return dot;
}

/** Setting an attribute to what it is would have the browser draw thousands of dots again. */
function setAttributes(/** @type {Element} */ shape, /** @type {object} */ values) {
  for (const [name, value] of Object.entries(values)) {
    if (shape.getAttribute(name) !== `${value}`) shape.setAttribute(name, value);
  }
}

function draw() {
  const { chart, encounters } = state.listing;
  $("#chart").hidden = !chart;
  if (!chart) return;
  for (const layer of $("#chart").querySelectorAll("svg")) {
    setAttributes(layer, { viewBox: `0 0 ${chart.size.join(" ")}` });
  }
  setAttributes($("#chart polyline", SVGElement), { points: chart.track.join(" ") });
  $("#extent").textContent = `↔ ${chart.across_km} km`;
  const standing = new Set(encounters.filter(({ spot }) => spot).map(dotOf));
  for (const [number, dot] of drawn) {
    if (!standing.has(dot) && drawn.delete(number)) dot.remove();
  }
  markCurrent();
}

function markCurrent() {
  const spot = state.listing.encounters.find(({ number }) => number === state.encounter?.number)?.spot;
  setAttributes(ring, spot ? { cx: spot[0], cy: spot[1], r: 8 } : { r: 0 });
}

listeners.listing.push(draw);
listeners.encounter.push(markCurrent);
