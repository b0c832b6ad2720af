/** Merging two encounters of one whale, and splitting one encounter of two. */
import { get } from "./api.js";
import { choose, joined, placeOf } from "./compare.js";
import { $, button, card, dialog, element, fill, input, say, span } from "./dom.js";
import { label, search } from "./list.js";
import { change, closeDialogs, state } from "./session.js";

/** @import { Encounter, Row } from "./types.js" */

const MOST_OFFERED = 24;

/** The other encounter becomes a candidate, and its frames that candidate's photos. */
async function compareWith(/** @type {Row} */ row) {
  /** @type {Encounter} */
  const encounter = await get(`encounters/${row.number}`);
  const photos = encounter.frames.map(({ picture, photo }) => ({ picture, date: photo.time, place: photo.name }));
  closeDialogs();
  await choose(placeOf({ name: `encounter ${encounter.number}`, facts: label(row), photos, encounter }));
}

function showMergeable() {
  const { encounters } = state.listing;
  const here = encounters.findIndex(({ number }) => number === state.encounter?.number);
  const byNearness = encounters
    .map((row, place) => ({ row, apart: Math.abs(place - here) }))
    .filter(({ apart }) => apart > 0)
    .sort((one, other) => one.apart - other.apart)
    .map(({ row }) => row);
  const rows = search(byNearness, input("merge-search").value).slice(0, MOST_OFFERED);
  fill($("#mergeable"), rows.map((row) => card(
    row.thumbnail,
    [element("b", {}, `${row.number}`), span("line", label(row))],
    joined(row.time.slice(5, 16), row.photos[0]),
    () => compareWith(row))));
}

function split() {
  if (!state.encounter) return;
  const { number, version, frames } = state.encounter;
  /** @type {Set<number>} */
  const sightings = new Set();
  const cards = frames.map(({ id, picture, photo }, place) =>
    card(picture.thumbnail, [span("line", photo.name)], photo.time, () => {
      if (!sightings.delete(id)) sightings.add(id);
      cards[place].ariaPressed = String(sightings.has(id));
      button("split-off").disabled = [0, frames.length].includes(sightings.size);
    }));
  fill($("#splittable"), cards.map((frame) => Object.assign(frame, { ariaPressed: "false" })));
  button("split-off").disabled = true;
  button("split-off").onclick = () =>
    change("split", { encounter: number, version, sightings: [...sightings] }, `Encounter ${number} was split`);
  say("");
  dialog("splitter").showModal();
}

button("split").onclick = split;
button("merge").onclick = () => {
  input("merge-search").value = "";
  showMergeable();
  dialog("merger").showModal();
};
input("merge-search").oninput = showMergeable;
$("#merger form").onsubmit = (event) => {
  event.preventDefault();
  $("#mergeable").querySelector("button")?.click();
};
