/** Shows the encounter's head beside one candidate's, and keeps track of which two those are. */
import { $, card, element, fill, input, press, span } from "./dom.js";
import { listeners, state } from "./session.js";
import { setVariables, show, showText, Viewer } from "./viewer.js";

/** @import { Encounter, Picture, Whale } from "./types.js" */
/**
 * A whale to compare with. One that stands for another encounter is merged with, not matched.
 * @typedef {Whale & {encounter?: Encounter}} Candidate
 */

const stage = $("#stage");
export const viewer = new Viewer(stage, $("#tools"));

/** What is on the screen, as places in its lists. A decision is about exactly this. */
export const view = {
  /** @type {Candidate[]} */
  candidates: [],
  candidate: 0,
  photo: 0,
  frame: 0,
  /** Told of each candidate that the reviewer picks. */
  onchoose: () => {},
};

export const shownFrame = () => state.encounter?.frames[view.frame];
/** @type {() => Candidate | undefined} */
export const shownCandidate = () => view.candidates[view.candidate];
/** Never 0% or 100%, as no guess is certain. */
export const percent = (/** @type {number} */ share) =>
  share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : `${Math.round(100 * share)}%`;
/** @type {(...parts: (string | false | undefined)[]) => string} */
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** Shuffled, the order is the same at every look, and says nothing of the scores. */
function ordered(/** @type {Encounter} */ { candidates, number }) {
  if (!input("shuffle").checked) return [...candidates];
  const lot = (/** @type {Whale} */ { name }) => [...`${name} ${number} whale`].reduce(
    (hash, letter) => Math.imul(hash ^ (hash >>> 15) ^ letter.charCodeAt(0), 0x2c1b3c6d), 1);
  return candidates.toSorted((one, other) => lot(one) - lot(other));
}

export async function showEncounter() {
  const { encounter } = state;
  if (!encounter) return;
  const decided = encounter.decision?.whale;
  view.candidates = ordered(encounter);
  viewer.fit(state.setup.passport);
  const frames = encounter.frames.map(({ picture, photo }, place) =>
    thumbnail(picture, photo.time.slice(11), `Frame ${place + 1}: ${photo.name}`, () => showFrame(place)));
  fill($("#frames"), frames);
  await Promise.all([
    showFrame(encounter.frames.findIndex(({ id }) => id === encounter.shown)),
    showCandidate(decided ? placeOf(decided) : 0),
  ]);
}

/** Where a whale stands among the candidates, which it joins if it is not one. */
export function placeOf(/** @type {Candidate} */ whale) {
  const place = view.candidates.findIndex((other) =>
    other.name === whale.name && Boolean(other.encounter) === Boolean(whale.encounter));
  if (place < 0) return view.candidates.push(whale) - 1;
  view.candidates[place] = { ...view.candidates[place], ...whale };
  return place;
}

export function showCards() {
  const cards = view.candidates.map(({ name, photos, probability }, place) => {
    const score = input("hide").checked || probability == null ? "" : percent(probability);
    const title = [element("kbd", {}, `${place + 1}`), span("line name", name), span("score", score)];
    return Object.assign(card(photos[0]?.picture.thumbnail, title, "", () => choose(place)), { title: name });
  });
  fill($("#candidates"), cards);
  press($("#candidates"), view.candidate);
}

/** @param {number} place */
export async function choose(place) {
  if (place >= view.candidates.length) return;
  const shown = showCandidate(place);
  view.onchoose();
  await shown;
}

/** @param {number} place */
function showCandidate(place) {
  view.candidate = place;
  showCards();
  const photos = (shownCandidate()?.photos ?? []).map(({ picture, date }, index) =>
    thumbnail(picture, date.slice(0, 10), `Photo ${index + 1}, ${date || "undated"}`, () => showPhoto(index)));
  fill($("#photos"), photos);
  return showPhoto(0);
}

/** @param {number} place goes round */
export async function showFrame(place) {
  const { encounter } = state;
  if (!encounter) return;
  view.frame = place % encounter.frames.length;
  const { picture, photo, quality } = encounter.frames[view.frame];
  press($("#frames"), view.frame);
  $("#own figcaption").textContent = joined(
    photo.name,
    encounter.frames.length > 1 && `frame ${view.frame + 1} of ${encounter.frames.length}`,
    quality !== "good" && quality.replace("_", " "));
  await show($("#own"), picture, state.setup.window, `The head in ${photo.name}`);
}

/** @param {number} place goes round */
export async function showPhoto(place) {
  const [whale, pane] = [shownCandidate(), $("#other")];
  view.photo = place % (whale?.photos.length || 1);
  const photo = whale?.photos[view.photo];
  press($("#photos"), view.photo);
  $("#other figcaption").textContent = joined(whale?.name, whale?.facts, photo?.date.slice(0, 10), photo?.place);
  if (!whale) showText(pane, "There is no candidate. Find a whale by name, or make a new one.");
  else if (!photo) showText(pane, "The catalog has no other picture of this whale.");
  else await show(pane, photo.picture, state.setup.window, `The head of ${whale.name}`);
}

/** @type {(picture: Picture, text: string, name: string, onclick: () => void) => HTMLElement} */
const thumbnail = ({ thumbnail: src }, text, name, onclick) =>
  element("button", { onclick, ariaLabel: name, title: name },
    element("img", { loading: "lazy", src, alt: "" }), span("", text));

const viewButtons = [...$("#views").querySelectorAll("button")];

/** @param {number} place */
function setView(place) {
  stage.dataset.view = viewButtons[place].value;
  delete stage.dataset.held;
  press($("#views"), place);
}

export const nextView = () =>
  setView((viewButtons.findIndex(({ value }) => value === stage.dataset.view) + 1) % viewButtons.length);

/** Shows the other of the two heads, and stays on it. */
export function blinkOnce() {
  const held = stage.dataset.held === "other" ? "own" : "other";
  setView(viewButtons.findIndex(({ value }) => value === "blink"));
  stage.dataset.held = held;
}

listeners.encounter.push(showEncounter);
viewButtons.forEach((control, place) => { control.onclick = () => setView(place); });
input("divider").oninput = () => setVariables(stage, { divide: `${input("divider").value}%` });
input("light").oninput = () => setVariables(document.body, { light: input("light").value });
setView(0);
