/** What this tab is looking at, and the changes that it sends. It holds no decision itself. */
import { get, post, Refusal, UNREACHABLE } from "./api.js";
import { $, ask, button, input, say, warn } from "./dom.js";

/** @import { Done, Encounter, Listing, Setup } from "./types.js" */

const POLL_MS = 2000;

export const state = {
  /** @type {Setup} */
  setup: await get("setup"),
  /** @type {Listing} */
  listing: { revision: -1, encounters: [], failed: [], chart: null },
  /** The one on the screen. @type {Encounter | null} */
  encounter: null,
  /** The number of the one on its way there. */
  wanted: 0,
};

/** Each is called when its part of the state has changed, and may take its time to show it. */
export const listeners = {
  /** @type {(() => unknown)[]} */
  listing: [],
  /** @type {(() => unknown)[]} */
  encounter: [],
};

/** This tab's changes, oldest first. @type {{act: number, said: string}[]} */
const acts = JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]");
let [openings, isSending] = [0, false];

/** While this is so, what the reviewer sees is about to be replaced, and nothing may act on it. */
export const isBusy = () => isSending || openings > 0;
const showBusy = () => { $("main").ariaBusy = String(isBusy()); };

/** @param {number} number */
export async function open(number) {
  state.wanted = number;
  openings += 1;
  showBusy();
  try {
    const encounter = await get(`encounters/${number}`);
    if (state.wanted !== number) return;
    state.encounter = encounter;
    history.replaceState(null, "", `#${encounter.number}`);
    await Promise.all(listeners.encounter.map((listener) => listener()));
  } finally {
    openings -= 1;
    if (!openings) state.wanted = state.encounter?.number ?? 0;
    showBusy();
  }
}

/** Takes up what anyone has changed. */
export async function refresh() {
  /** @type {Listing | null} */
  const listing = await get("encounters", { since: `${state.listing.revision}` });
  if ($("#alert").textContent === UNREACHABLE) say("");
  if (listing) {
    state.listing = listing;
    for (const listener of listeners.listing) listener();
  }
  if (isIdle()) await followOthers();
}

async function followOthers() {
  const { encounter: seen, listing: { encounters } } = state;
  const first = encounters.find(({ kind }) => !kind) ?? encounters[0];
  if (!seen) {
    const linked = encounters.find(({ number }) => `#${number}` === location.hash);
    return first && open((linked ?? first).number);
  }
  if (encounters.some(({ number, version }) => number === seen.number && version === seen.version)) return;
  // The list may be older than what is on the screen.
  const now = await get(`encounters/${seen.number}`).catch(() => null);
  if (now?.version === seen.version || state.encounter !== seen || !isIdle() || !first) return;
  await open(now ? seen.number : first.number);
  warn(`Encounter ${seen.number} was just ${now ? "changed" : "merged or removed"} elsewhere.`);
}

const isIdle = () => !isBusy() && !document.querySelector("dialog[open]");

export async function poll() {
  try {
    await refresh();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    warn(error.message);
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

/**
 * Sends one change. A doubt of the server's is put to the reviewer, who may overrule it.
 * @param {string} path
 * @param {object} body
 * @param {string} said what was done, in words
 * @param {number} [next] the encounter to go on to
 */
export function change(path, body, said, next) {
  return sending(async () => {
    const done = await post(path, signed(body)).catch(async (error) => {
      if (error.kind !== "question") throw error;
      return await ask(error.message, "Do it anyway") ? post(path, signed({ ...body, overrule: true })) : null;
    });
    if (!done) return;
    acts.push({ act: done.act, said });
    await conclude(done, `${said}.`, next);
  });
}

export function undo() {
  return sending(async () => {
    const last = acts.at(-1);
    if (!last) return say("There is nothing to undo in this tab.");
    const done = await post("undo", signed({ act: last.act })).catch((error) => {
      if (error.kind === "stale") acts.pop();
      throw error;
    });
    acts.pop();
    await conclude(done, `Taken back: ${last.said}.`);
  });
}

const signed = (/** @type {object} */ body) =>
  ({ ...body, author: input("reviewer").value.trim() || state.setup.reviewer });

/** @param {() => Promise<void>} send */
async function sending(send) {
  if (isBusy()) return;
  isSending = true;
  showBusy();
  try {
    await send();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.kind === "stale") {
      closeDialogs();
      await open(state.wanted).catch(() => {}); // if it is gone, the next poll moves on
    }
    warn(error.message);
  } finally {
    isSending = false;
    showBusy();
    keepActs();
  }
}

/**
 * @param {Done} done
 * @param {string} said
 * @param {number} [next]
 */
async function conclude(done, said, next) {
  closeDialogs();
  const number = next ?? done.encounter;
  if (number) await open(number);
  else state.encounter = null;
  if (done.problems.length) warn([said, ...done.problems].join(" "));
  else say(said);
  setTimeout(() => refresh().catch(() => {})); // if the server is gone, the next poll says so
}

export function closeDialogs() {
  for (const box of document.querySelectorAll("dialog")) box.close();
  $("main").focus();
}

export function keepActs() {
  sessionStorage.setItem(location.pathname, JSON.stringify(acts));
  button("undo").disabled = !acts.length;
  button("undo").title = acts.at(-1)?.said ?? "";
}
