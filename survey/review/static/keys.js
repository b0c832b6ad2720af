/** The keyboard. Keys choose what is in view, Enter confirms it, and stray typing does nothing. */
import { blinkOnce, choose, nextView, showFrame, showPhoto, view, viewer } from "./compare.js";
import { leadWith, pressLead } from "./decide.js";
import { $, input, say } from "./dom.js";
import { move } from "./list.js";
import { findWhale } from "./naming.js";
import { isBusy, state, undo } from "./session.js";

const PAUSE_MS = 1200; // keys closer together than this may be one typed word
const PAN_PX = 60;

/** These only look around, so they may repeat. @type {Record<string, () => unknown>} */
const LOOKING = {
  j: () => move(1),
  k: () => move(-1),
  f: () => showFrame(view.frame + 1),
  p: () => showPhoto(view.photo + 1),
  v: nextView,
  b: blinkOnce,
  z: () => viewer.fit(),
  "+": () => viewer.step(1),
  "=": () => viewer.step(1),
  "-": () => viewer.step(-1),
  arrowleft: () => viewer.pan(PAN_PX, 0),
  arrowright: () => viewer.pan(-PAN_PX, 0),
  arrowup: () => viewer.pan(0, PAN_PX),
  arrowdown: () => viewer.pan(0, -PAN_PX),
};

/** @type {Record<string, () => unknown>} */
const CHOOSING = {
  ...Object.fromEntries([..."123456789"].map((digit, place) => [digit, () => choose(place)])),
  enter: pressLead,
  n: findWhale,
  u: () => leadWith("unusable"),
  x: undo,
  h: () => input("hide").click(),
  r: () => input("shuffle").click(),
};

let [isWord, digits, lastAt] = [false, 0, 0];

/**
 * Whether this key belongs to a name that is being typed with no field to take it. That shows in
 * a character that is no shortcut, a capital, or Enter after a number such as 1234.
 * @param {KeyboardEvent} event
 */
function isStray({ key, shiftKey, timeStamp }) {
  if (timeStamp - lastAt > PAUSE_MS || key === "Escape") [isWord, digits] = [false, 0];
  lastAt = timeStamp;
  if (key === "Enter") {
    const endsName = isWord || digits > 2;
    [isWord, digits] = [false, 0];
    return endsName;
  }
  if (key.length > 1) return false;
  const lower = key.toLowerCase();
  digits = /\d/.test(key) ? digits + 1 : 0;
  isWord ||= !(lower in LOOKING || lower in CHOOSING) || (shiftKey && key !== lower);
  return isWord;
}

let wasChoiceLost = false;

/** A choice made while the screen changes is lost, so its Enter must not confirm another. */
function isTooEarly(/** @type {string} */ key) {
  const isEarly = isBusy() || (key === "enter" && wasChoiceLost);
  wasChoiceLost = isBusy() && key !== "enter";
  return isEarly;
}

/** Whether the focused control has a use of its own for the key. */
function isTaken(/** @type {KeyboardEvent} */ { target, key }) {
  if (!(target instanceof Element)) return false;
  if (target.matches("select, input:not([type=checkbox], [type=range])")) return true;
  if (target.matches("[type=range]")) return key.startsWith("Arrow");
  return target.matches("button, input") && ["Enter", " "].includes(key);
}

document.onkeydown = (event) => {
  if (document.querySelector("dialog[open]")) return;
  const key = event.key.toLowerCase();
  if (isTaken(event)) {
    if (event.target instanceof HTMLInputElement && ["enter", "escape"].includes(key)) $("main").focus();
    if (event.repeat && key === "enter") event.preventDefault();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) {
    if (key === "z" && !event.altKey && !event.shiftKey && !event.repeat) undo();
    return;
  }
  if (isStray(event)) {
    event.preventDefault();
    say("That looked like typing, so nothing was done. To type a name, press N first.");
    return;
  }
  const action = LOOKING[key] ?? (event.repeat ? undefined : CHOOSING[key]);
  if (!action || !state.encounter) return;
  event.preventDefault();
  $("main").focus();
  if (key in CHOOSING && isTooEarly(key)) say("The encounter was still loading, so nothing was done.");
  else action();
};

// After a click, Enter means the orange button, and not the control that was clicked.
document.addEventListener("click", ({ target, detail }) => {
  [isWord, digits, wasChoiceLost] = [false, 0, false];
  const isControl = target instanceof Element && target.closest("button, [type=checkbox], [type=range]");
  if (detail && isControl && !document.querySelector("dialog[open]")) $("main").focus();
});
$("#filter").addEventListener("change", () => $("#filter").matches(":hover") && $("main").focus());

// The second click of two would land on the next encounter, or on whatever the first one opened.
document.addEventListener("click", (event) => {
  const { target, detail } = event;
  if (detail > 1 && target instanceof Element && target.closest("#decide, dialog .row:last-child")) {
    event.stopPropagation();
    event.preventDefault();
  }
}, { capture: true });
