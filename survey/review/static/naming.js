/** Finding a whale by name, and naming a new one. Neither Enter nor a slip makes a twin. */
import { get } from "./api.js";
import { choose, placeOf } from "./compare.js";
import { decide } from "./decide.js";
import { $, button, card, dialog, fill, input, say, span } from "./dom.js";
import { closeDialogs, state } from "./session.js";

/** @import { Search, Whale } from "./types.js" */

/** @param {Whale} whale */
function compareWith(whale) {
  closeDialogs();
  return choose(placeOf(whale));
}

/** @type {(whale: Whale) => HTMLElement} */
const whaleCard = (whale) =>
  card(whale.photos[0]?.picture.thumbnail, [span("line name", whale.name)], whale.facts, () => compareWith(whale));

/**
 * @param {HTMLInputElement} field
 * @returns {Promise<Search | null>} null if more was typed meanwhile
 */
async function lookUp(field) {
  const text = field.value;
  const found = await get("whales", { text, encounter: `${state.encounter?.number}` });
  return field.value === text ? found : null;
}

async function showFound() {
  const found = await lookUp(input("wanted"));
  if (!found) return null;
  const { exact, near, containing } = found;
  const whales = new Map([...(exact ? [exact] : []), ...near, ...containing].map((whale) => [whale.name, whale]));
  fill($("#found"), [...whales.values()].map(whaleCard));
  $("#found-note").textContent =
    exact ? `Press Enter to compare with ${exact.name}.`
      : near.length ? `Did you mean ${near.map(({ name }) => name).join(" or ")}?`
        : whales.size ? "Choose one to compare with." : "The catalog has no such name.";
  return found;
}

async function showNear() {
  const found = await lookUp(input("new-name"));
  if (!found) return null;
  const alike = found.exact ? [found.exact] : found.near;
  fill($("#near"), alike.map(whaleCard));
  $("#near-note").textContent =
    found.exact ? `There is a ${found.exact.name} already. Choose it to compare, or type another name.`
      : alike.length ? `Did you mean ${alike.map(({ name }) => name).join(" or ")}? Choose one to compare.` : "";
  button("create").disabled = Boolean(found.exact);
  button("create").classList.toggle("lead", !alike.length);
  button("create").textContent = found.near.length ? "No, add it as another whale" : "Add this whale";
  return alike;
}

export function findWhale() {
  input("wanted").value = "";
  dialog("finder").showModal();
  return showFound();
}

function nameWhale(name = "") {
  closeDialogs();
  say("");
  input("new-name").value = name;
  dialog("namer").showModal();
  return showNear();
}

/** @param {boolean} distinct the reviewer has seen the names that are like it */
async function create(distinct) {
  const alike = input("new-name").reportValidity() && await showNear();
  if (alike && (distinct || !alike.length)) {
    await decide("new", { name: input("new-name").value.trim(), distinct });
  }
}

$("#namer-note").textContent = state.setup.enrols
  ? "It joins the catalog with the frame that you are looking at."
  : "Its name is kept with this survey. No catalog is changed.";
button("find").onclick = findWhale;
button("new").onclick = () => nameWhale();
button("not-found").onclick = () => nameWhale(input("wanted").value);
button("create").onclick = () => create($("#near").children.length > 0);
input("wanted").oninput = showFound;
input("new-name").oninput = showNear;
$("#naming").onsubmit = () => { create(false); return false; };
$("#finder form").onsubmit = async (event) => {
  event.preventDefault();
  const found = await showFound();
  if (found?.exact) await compareWith(found.exact);
  else if (found) (/** @type {HTMLElement | null} */ ($("#found").firstChild) ?? button("not-found")).focus();
};
