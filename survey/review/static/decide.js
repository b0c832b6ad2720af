/** The verdict above the heads and the buttons below them. */
import { joined, percent, shownCandidate, shownFrame, view } from "./compare.js";
import { $, ask, button, input, say } from "./dom.js";
import { nextUndecided, REMOVED } from "./list.js";
import { change, isBusy, listeners, state } from "./session.js";

/** @import { Decision, Kind } from "./types.js" */

// Nobody judges a head in less, so a decision that soon is the second half of a double press.
const GLANCE_MS = 400;

/** The button that Enter presses. @type {Kind | null} */
let lead = null;
/** When a decision brought this encounter up, until the reviewer chooses something in it. */
let appearedAt = -Infinity;

/** @param {Kind | null} kind */
export function leadWith(kind) {
  const candidate = shownCandidate();
  [lead, appearedAt] = [kind, -Infinity];
  for (const id of ["match", "new", "unusable"]) button(id).classList.toggle("lead", id === lead);
  button("match").hidden = !candidate;
  button("match").textContent = candidate?.encounter ? `Merge with ${candidate.name}` : `It is ${candidate?.name}`;
}

export function pressLead() {
  if (lead) button(lead).click();
  else say("Nothing is chosen. Choose a candidate, or press N or U.");
}

/** @type {(decision: Decision) => string} */
const inWords = ({ kind, whale }) => {
  if (kind === "unusable") return "Unusable";
  return !whale ? REMOVED : kind === "new" ? `${whale.name}, a new whale` : whale.name;
};

export function showVerdict() {
  const { encounter } = state;
  if (!encounter) return;
  const { number, decision, frames, watched, unknown_probability: unknown } = encounter;
  const showsScores = !input("hide").checked;
  $("#number").textContent = `Encounter ${number}`;
  $("#verdict").className = decision?.kind ?? "undecided";
  $("#verdict").textContent = decision ? `${inWords(decision)} · by ${decision.author}` : "Undecided";
  $("#verdict").title = decision?.time ?? "";
  $("#facts").textContent = joined(
    frames[0].photo.time,
    encounter.position,
    showsScores && unknown !== null && `not in the catalog: ${percent(unknown)}`);
  const quality = shownFrame()?.quality ?? "good";
  const isLikelyNew = showsScores && !decision && encounter.likely_new;
  $("#advice").textContent = joined(
    showsScores && watched.length > 0 && `⚑ On the watch list: ${watched.join(", ")}`,
    isLikelyNew && "Most likely this whale is not in the catalog.",
    !decision && quality !== "good" && `The head is ${quality.replace("_", " ")}, so no guess is sure.`);
  button("clear").hidden = !decision;
  button("split").disabled = frames.length < 2;
  // A poor head or a hidden score suggests nothing, and a decided encounter needs nothing.
  const suggests = showsScores && !decision && quality === "good";
  const isLikely = (shownCandidate()?.probability ?? 0) > 0.5;
  leadWith(isLikelyNew ? "new" : suggests && isLikely ? "match" : null);
}

/**
 * Decides the encounter on the screen, with the frame on the screen.
 * @param {Kind | null} kind null clears the decision
 * @param {{name: string, distinct?: boolean}} [whale]
 */
export async function decide(kind, whale) {
  const { encounter } = state;
  const sighting = shownFrame()?.id;
  if (!encounter || isBusy() || performance.now() - appearedAt < GLANCE_MS) return;
  const { number, version, decision } = encounter;
  const replaces = decision && (!kind || decision.whale?.name !== whale?.name);
  const question = `${decision?.author} decided encounter ${number}: ${decision && inWords(decision)}.`;
  if (replaces && !await ask(question, kind ? "Replace that decision" : "Clear that decision")) return;
  const said = {
    match: `is ${whale?.name}`,
    new: `is ${whale?.name}, a new whale`,
    unusable: "is unusable",
    none: "is undecided again",
  }[kind ?? "none"];
  const body = { encounter: number, version, sighting, kind, name: whale?.name, distinct: whale?.distinct };
  await change("decide", body, `Encounter ${number} ${said}`, decision ? number : nextUndecided());
  if (state.encounter?.number !== number) appearedAt = performance.now();
}

async function matchOrMerge() {
  const [{ encounter }, candidate] = [state, shownCandidate()];
  const other = candidate?.encounter;
  if (!encounter || !other) return decide("match", candidate);
  const { number, version } = encounter;
  const body = { encounter: number, version, other: other.number, other_version: other.version };
  await change("merge", body, `Encounters ${number} and ${other.number} are one`);
}

listeners.encounter.push(showVerdict);
view.onchoose = () => leadWith("match");
button("match").onclick = matchOrMerge;
button("unusable").onclick = () => decide("unusable");
button("clear").onclick = () => decide(null);
