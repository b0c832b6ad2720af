/** Small helpers for the document. Text always goes in as text, never as markup. */

/**
 * The element of the page that `selector` names.
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {new () => T} [kind]
 * @returns {T}
 */
export function $(selector, kind) {
  const found = document.querySelector(selector);
  if (!(found instanceof (kind ?? HTMLElement))) throw new Error(`the page has no ${selector}`);
  return /** @type {T} */ (found);
}

export const button = (/** @type {string} */ id) => $(`#${id}`, HTMLButtonElement);
export const input = (/** @type {string} */ id) => $(`#${id}`, HTMLInputElement);
export const dialog = (/** @type {string} */ id) => $(`#${id}`, HTMLDialogElement);

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Partial<HTMLElementTagNameMap[K]>} properties
 * @param {...(Node | string)} children
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const span = (/** @type {string} */ className, /** @type {string} */ text) =>
  element("span", { className }, text);

/**
 * Replaces the children, and keeps the keyboard's place among them.
 * @param {Element} parent
 * @param {HTMLElement[]} children
 */
export function fill(parent, children) {
  const place = [...parent.children].findIndex((child) => child === document.activeElement);
  parent.replaceChildren(...children);
  children[place]?.focus();
}

/**
 * Marks one child as the chosen one, and scrolls to it.
 * @param {Element} parent
 * @param {number} chosen
 */
export function press(parent, chosen) {
  [...parent.children].forEach((child, place) => { child.ariaPressed = String(place === chosen); });
  parent.children[chosen]?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/**
 * A button that shows a head above a title and a note.
 * @param {string | undefined} src
 * @param {(Node | string)[]} title
 * @param {string} note
 * @param {() => void} onclick
 */
export function card(src, title, note, onclick) {
  return element("button", { className: "card", onclick },
    src ? element("img", { src, alt: "", loading: "lazy" }) : span("blank quiet", "No picture"),
    element("span", { className: "row" }, ...title),
    note && span("line quiet", note));
}

/**
 * Asks before something that may be a mistake. Enter answers no.
 * @param {string} question
 * @param {string} yes
 * @returns {Promise<boolean>}
 */
export function ask(question, yes) {
  const box = dialog("question");
  $("#question-text").textContent = question;
  button("agree").textContent = yes;
  box.returnValue = "";
  box.showModal();
  return new Promise((resolve) => { box.onclose = () => resolve(box.returnValue === "yes"); });
}

/** @param {string} text */
export function say(text) {
  $("#status").textContent = text;
  for (const old of document.querySelectorAll("#alert, .problem")) old.textContent = "";
}

/** Shown in the open dialog, where there is one. @param {string} text */
export function warn(text) {
  say("");
  (document.querySelector("dialog[open] .problem") ?? $("#alert")).textContent = text;
}
