/** The list beside the encounter: its filter, its search, and moving through it. */
import { get } from "./api.js";
import { $, button, element, input, say, span } from "./dom.js";
import { editPhoto } from "./editor.js";
import { listeners, open, state } from "./session.js";

/** @import { Photo, Row } from "./types.js" */
/** @typedef {{title: string, note: string, mark: string, onclick: () => void, row?: Row}} Item */

export const REMOVED = "A whale since removed from the catalog";
const ROW_PX = 44;
const filter = $("#filter", HTMLSelectElement);
const [scroller, list] = [$("#scroller"), $("#list")];

/** @type {Record<string, {title: string, keeps: (row: Row) => boolean, isScore?: boolean}>} */
const FILTERS = {
  all: { title: "All encounters", keeps: () => true },
  undecided: { title: "Undecided", keeps: (row) => !row.kind },
  likely_new: { title: "Likely new", keeps: (row) => !row.kind && row.likely_new, isScore: true },
  watched: { title: "On the watch list", keeps: (row) => row.watched, isScore: true },
  match: { title: "Known whales", keeps: (row) => row.kind === "match" },
  new: { title: "New whales", keeps: (row) => row.kind === "new" },
  unusable: { title: "Unusable", keeps: (row) => row.kind === "unusable" },
};

/** @type {Item[]} */
let items = [];

/** What the list calls an encounter's whale. A guess is a score, and is hidden with them. */
export function label(/** @type {Row} */ row) {
  if (row.kind) return row.kind === "unusable" ? "Unusable" : `✓ ${row.individual ?? REMOVED}`;
  if (input("hide").checked) return "Undecided";
  const guess = row.likely_new ? "Likely new" : row.guess && `${row.guess}?`;
  return (row.watched ? "⚑ " : "") + (guess || "Undecided");
}

/** @type {(text: string, ...fields: string[]) => boolean} */
const mentions = (text, ...fields) => fields.join("\n").toLowerCase().includes(text.trim().toLowerCase());

/** The encounters that a search finds. One whose number it is comes first. */
export function search(/** @type {Row[]} */ rows, /** @type {string} */ text) {
  const numbered = rows.filter((row) => `${row.number}` === text.trim());
  const others = rows.filter((row) => mentions(text, label(row), row.time, ...row.photos));
  return [...new Set([...numbered, ...others])];
}

/** @returns {Promise<Item[]>} */
async function itemsOf(/** @type {string} */ kind, /** @type {string} */ text) {
  if (kind === "failed") {
    return state.listing.failed.filter(({ message }) => mentions(text, message)).map(({ photo, message }) => (
      { title: photo, note: message.replace(photo, "").trim(), mark: kind, onclick: () => say(message) }));
  }
  if (kind === "empty") {
    /** @type {Photo[]} */
    const photos = await get("photos");
    return photos.filter(({ name, time }) => mentions(text, name, time)).map(({ id, name, time }) => (
      { title: name, note: time, mark: "undecided", onclick: () => editPhoto(id) }));
  }
  return search(state.listing.encounters.filter(FILTERS[kind].keeps), text).map((row) => ({
    title: label(row),
    note: [row.time.slice(5, 16), row.photos[0]].filter(Boolean).join(" · "),
    mark: row.kind ?? "undecided",
    onclick: () => { toggleList(false); return open(row.number); },
    row,
  }));
}

export async function showList() {
  const { encounters, failed } = state.listing;
  const kinds = [
    ...Object.entries(FILTERS)
      .filter(([, { isScore }]) => !(isScore && input("hide").checked))
      .map(([value, { title, keeps }]) => [value, `${title} (${encounters.filter(keeps).length})`]),
    ["failed", `Files that failed (${failed.length})`],
    ["empty", "Photos with no animal"],
  ];
  const kind = kinds.some(([value]) => value === filter.value) ? filter.value : "all";
  filter.replaceChildren(...kinds.map(([value, text]) => new Option(text, value, false, value === kind)));
  $("#progress").textContent = `${encounters.filter((row) => row.kind).length} of ${encounters.length} decided` +
    (failed.length ? ` · ${failed.length} failed` : "");
  $("#nothing").hidden = encounters.length > 0;
  const found = await itemsOf(kind, input("search").value);
  if (filter.value !== kind) return;
  items = found;
  list.style.height = `${items.length * ROW_PX}px`;
  drawRows();
}

/** Only the rows in view exist, so that 5,000 cost no more than 20. */
function drawRows() {
  const first = Math.max(0, Math.floor(scroller.scrollTop / ROW_PX) - 2);
  const focused = list.querySelector("li:focus-within")?.ariaPosInSet;
  list.replaceChildren(...items.slice(first, first + innerHeight / ROW_PX + 4).map((item, offset) => {
    const { title, note, mark, onclick, row } = item;
    const ariaCurrent = String(Boolean(row) && row?.number === state.encounter?.number);
    const [ariaSetSize, ariaPosInSet] = [`${items.length}`, `${first + offset + 1}`];
    const line = element("li", { className: mark, ariaSetSize, ariaPosInSet },
      element("button", { onclick, ariaCurrent, title: `${title}\n${note}` },
        element("span", { className: "row" }, row ? element("b", {}, `${row.number}`) : "", span("line", title)),
        span("line quiet", note)));
    Object.assign(line.style, { top: `${(first + offset) * ROW_PX}px`, height: `${ROW_PX}px` });
    return line;
  }));
  [...list.children].find((line) => line.ariaPosInSet === focused)?.querySelector("button")?.focus();
  button("previous").disabled = !neighbours(-1).length;
  button("next").disabled = !neighbours(1).length;
}

function showCurrent() {
  const top = ROW_PX * items.findIndex(({ row }) => row?.number === state.encounter?.number);
  const lowest = Math.max(scroller.scrollTop, top + 2 * ROW_PX - scroller.clientHeight);
  if (top >= 0) scroller.scrollTop = Math.min(top - ROW_PX, lowest);
  drawRows();
}

/**
 * The listed encounters after the current one, or before it, nearest first.
 * The current one need not be listed itself.
 * @param {1 | -1} direction
 */
export function neighbours(direction) {
  const rows = direction > 0 ? state.listing.encounters : state.listing.encounters.toReversed();
  const listed = new Set(items.map(({ row }) => row?.number));
  const place = rows.findIndex(({ number }) => number === state.wanted);
  const listsPhotos = !(filter.value in FILTERS);
  return rows.slice(place + 1).filter(({ number }) => listsPhotos || listed.has(number));
}

/** Where to go after a decision: onwards, and then back to what was skipped. */
export const nextUndecided = () =>
  [...neighbours(1), ...neighbours(-1).reverse()].find(({ kind }) => !kind)?.number;

/** @param {1 | -1} direction */
export async function move(direction) {
  const [row] = neighbours(direction);
  say("");
  if (row) await open(row.number);
}

/** On a narrow screen the list lies over the encounter. */
function toggleList(isShown = button("show-list").ariaExpanded !== "true") {
  button("show-list").ariaExpanded = String(isShown);
  showCurrent();
}

listeners.listing.push(showList);
listeners.encounter.push(showCurrent);
scroller.onscroll = drawRows;
input("search").oninput = showList;
input("search").onkeydown = ({ key }) => {
  if (key === "Enter") items[0]?.onclick();
};
filter.onchange = () => { scroller.scrollTop = 0; return showList(); };
button("show-list").onclick = () => toggleList();
button("previous").onclick = () => move(-1);
button("next").onclick = () => move(1);
