"use strict";

const PER_PAGE = 20;
const $ = (selector, parent = document) => parent.querySelector(selector);
const encounters = JSON.parse($("#data").textContent);
const survey = encounters.pop();
encounters.sort((a, b) => a.encounter - b.encounter);
const catalog = new Set(survey.individuals);
const pictures = new Map(Object.entries(survey.pictures));
const groups = Map.groupBy(encounters, (encounter) => encounter.unknown_group);

// A decision is a row of the saved file, kept by its animal's key. Null is one that was undone.
const keyOf = (row) =>
  JSON.stringify([row.photo, row.video_s === "" || row.video_s === null ? null : +row.video_s,
    +row.x, +row.y, +row.width, +row.height]);
const state = { decisions: {}, hide: false, shuffle: false, seed: Math.random(), current: 0 };
const fromFile = Object.fromEntries(survey.saved.map((row) => [keyOf(row), row]));

function stored(action) {
  try {
    action(`callosity-review-${survey.store}`);
  } catch {
    $("#warning").textContent = "This browser cannot keep decisions: save them before you leave.";
  }
}
const load = () => stored((name) => Object.assign(state, JSON.parse(localStorage.getItem(name))));

// Another tab may have decided something meanwhile, so every change starts from the store.
function change(apply) {
  if (!$("#warning").textContent) load();
  apply();
  stored((name) => localStorage.setItem(name, JSON.stringify(state)));
}

const keysOf = (encounter) => (encounter.keys ??= [
  ...(encounter.saved ? [keyOf(encounter.saved)] : []),
  ...encounter.members.map((member) => JSON.stringify(member)),
]);
const decisionAt = (key) => (key in state.decisions ? state.decisions[key] : fromFile[key]);
const decisionOf = (encounter) => keysOf(encounter).map(decisionAt).find(Boolean);
const allDecisions = () => Object.values({ ...fromFile, ...state.decisions }).filter(Boolean);

function decide(index, decision, individual = "") {
  const encounter = encounters[index];
  change(() => {
    for (const key of keysOf(encounter).filter(decisionAt)) state.decisions[key] = null;
    if (decision) {
      state.decisions[keyOf(encounter.label)] = { ...encounter.label, decision, individual };
    }
  });
  go(decision ? index + 1 : index);
}

function save() {
  const cell = (value) => {
    const text = String(value ?? "");
    const isFormula = /^['\s]*[=+\-@]/.test(text) && typeof value !== "number";
    return `"${(isFormula ? `'${text}` : text).replaceAll('"', '""')}"`;
  };
  const rows = [survey.columns, ...allDecisions().map((row) => survey.columns.map((c) => row[c]))];
  const text = rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  element("a", { href, download: "decisions.csv" }).click();
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(parent, tag, attributes) {
  const made = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return parent.appendChild(made);
}

// Shuffled, the order is the same at every look, and says nothing of the scores.
function candidatesOf(encounter) {
  if (!state.shuffle) return encounter.matches;
  const lot = ([name]) => [...`${name} ${encounter.encounter} ${state.seed}`].reduce(
    (hash, letter) => Math.imul(hash ^ (hash >>> 15) ^ letter.codePointAt(0), 0x2c1b3c6d), 1);
  return encounter.matches.toSorted((a, b) => lot(a) - lot(b));
}

const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;

function factsOf(encounter) {
  const alike = encounter.unknown_group === null ? [] : groups.get(encounter.unknown_group);
  const others = alike.filter((other) => other !== encounter).slice(0, 8);
  return [
    encounter.time?.replace("T", " "),
    encounter.latitude !== null && `${encounter.latitude.toFixed(4)}, ${encounter.longitude.toFixed(4)}`,
    encounter.frames > 1 && `best of ${encounter.frames} frames`,
    encounter.quality !== "good" && `quality: ${encounter.quality.replace("_", " ")}`,
    !state.hide && encounter.passport.length && `unknown ${percent(encounter.unknown_probability)}`,
    !state.hide && others.length && `resembles encounter ${others.map((e) => e.encounter).join(", ")}`,
  ].filter(Boolean).join(" · ");
}

function candidate(index, [name, probability], place) {
  const decided = decisionOf(encounters[index]);
  const button = element("button", { onclick: () => decide(index, "match", name) },
    element("kbd", {}, place + 1), element("span", { className: "name" }, name),
    element("span", { className: "score" }, state.hide ? "" : percent(probability)));
  button.setAttribute("aria-pressed", decided?.individual === name);
  const images = (pictures.get(name) ?? []).map((src) => element("img", { src, alt: name }));
  const remark = images.length ? `${images.length} pictures: scroll sideways` : "The catalog has no picture of this whale.";
  return element("li", {}, button, element("div", { className: "strip" }, ...images),
    element("p", { className: "quiet" }, images.length === 1 ? "" : remark));
}

function card(index) {
  const encounter = encounters[index];
  const { label, size } = encounter;
  const made = $("#card").content.firstElementChild.cloneNode(true);
  const isWatched = Boolean(encounter.watched) && !state.hide;
  made.classList.toggle("current", index === state.current);
  made.classList.toggle("watched", isWatched);
  $("h2", made).textContent =
    `Encounter ${encounter.encounter}${isWatched ? ` · watch list: ${encounter.watched}` : ""}`;
  $(".photo", made).textContent = label.photo + (label.video_s === null ? "" : ` at ${label.video_s} s`);
  $(".facts", made).textContent = factsOf(encounter);
  Object.assign($(".scene img", made), { src: encounter.scene });
  $(".scene img", made).style.aspectRatio = size.join("/");
  if (encounter.passport.length) $(".passport", made).src = encounter.passport;
  else $(".passport", made).remove();

  const marks = $("svg", made);
  marks.setAttribute("viewBox", `0 0 ${size.join(" ")}`);
  shape(marks, "rect", { x: label.x, y: label.y, width: label.width, height: label.height });
  for (const [cx, cy] of encounter.points) shape(marks, "circle", { cx, cy, r: size[0] / 160 });

  $("ol", made).append(...candidatesOf(encounter).map((match, i) => candidate(index, match, i)));
  $("form", made).onsubmit = (event) => {
    event.preventDefault();
    const name = $("input", made).value.trim().normalize();
    if (name) decide(index, catalog.has(name) ? "match" : "new", name);
  };
  $(".unusable", made).onclick = () => decide(index, "unusable");
  $(".undo", made).onclick = () => decide(index, null);
  const decided = decisionOf(encounter);
  $(".undo", made).disabled = !decided;
  $(".verdict", made).textContent = decided
    ? { match: "Match: ", new: "New whale: ", unusable: "Unusable" }[decided.decision] + decided.individual
    : "";
  return made;
}

function render() {
  const first = state.current - (state.current % PER_PAGE);
  const last = Math.min(first + PER_PAGE, encounters.length);
  $("main").replaceChildren(...Array.from({ length: last - first }, (_, i) => card(first + i)));
  $("#progress").textContent = encounters.length
    ? `${encounters.filter(decisionOf).length} of ${encounters.length} decided`
    : "No animal was found.";
  $("#page").textContent = encounters.length ? `${first + 1}–${last}` : "";
  $("#previous").disabled = first === 0;
  $("#next").disabled = last === encounters.length;
  $("#hide").checked = state.hide;
  $("#shuffle").checked = state.shuffle;
  const named = new Set([...allDecisions().map((row) => row.individual), ...catalog]);
  if (named.size !== $("#names").children.length) {
    $("#names").replaceChildren(...[...named].map((value) => element("option", { value })));
  }
}

const within = (index) => Math.max(0, Math.min(index, encounters.length - 1));

function go(index) {
  change(() => { state.current = within(index); });
  render();
  $(".current")?.focus({ preventScroll: true });
  $(".current")?.scrollIntoView();
}

function toggle(option) {
  const current = state.current;
  change(() => Object.assign(state, { [option]: !state[option], current }));
  render();
}

function drawTrack() {
  const placed = encounters.filter((encounter) => encounter.latitude !== null);
  const all = [...survey.track, ...placed.map((e) => [e.longitude, e.latitude])];
  if (!all.length) {
    $("#track").remove();
    $("#extent").textContent = "No track: the photos have no positions.";
    return;
  }
  // Kilometres from the first position, the short way round the date line.
  const [west, south] = all[0];
  const flat = ([longitude, latitude]) => [
    (((longitude - west + 540) % 360) - 180) * 111.2 * Math.cos((south * Math.PI) / 180),
    (south - latitude) * 111.2,
  ];
  const [across, down] = [0, 1].map((axis) => all.map(flat).reduce(
    ([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])], [0, 0]));
  const scale = Math.min(400 / (across[1] - across[0] + 0.01), 180 / (down[1] - down[0] + 0.01));
  const drawn = (place) => {
    const [x, y] = flat(place);
    return [210 + scale * (x - (across[0] + across[1]) / 2), 100 + scale * (y - (down[0] + down[1]) / 2)];
  };
  shape($("#track"), "polyline", { points: survey.track.map(drawn).join(" ") });
  encounters.forEach((encounter, index) => {
    if (encounter.latitude === null) return;
    const [cx, cy] = drawn([encounter.longitude, encounter.latitude]);
    const dot = shape($("#track"), "circle", { cx, cy, r: 3.5, class: encounter.watched && "watched" });
    dot.onclick = () => go(index);
  });
  $("#extent").textContent =
    `${(420 / scale).toPrecision(3)} km across, north up. Click a dot to see its encounter.`;
}

const KEYS = {
  j: () => go(state.current + 1),
  k: () => go(state.current - 1),
  n: () => $(".current input").focus(),
  u: () => decide(state.current, "unusable"),
  x: () => decide(state.current, null),
  h: () => toggle("hide"),
  r: () => toggle("shuffle"),
  s: save,
};

document.onkeydown = (event) => {
  if (event.target.matches("form input")) {
    if (event.key === "Escape") event.target.closest("article").focus();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey || !encounters.length) return;
  const isMove = "jk".includes(event.key);
  const match = candidatesOf(encounters[state.current])[event.key - 1];
  const action = match ? () => decide(state.current, "match", match[0]) : KEYS[event.key.toLowerCase()];
  if (action && (isMove || !event.repeat)) {
    event.preventDefault();
    action();
  }
};

document.title = $("h1").textContent = `Survey of ${survey.folder}`;
for (const name of ["photos", "failed", "sightings", "encounters", "watched"]) {
  const title = { failed: "unreadable", watched: "on the watch list" }[name] ?? name;
  $("#summary").append(element("div", {}, element("dt", {}, title), element("dd", {}, survey.counts[name] ?? 0)));
}
$("#hide").onchange = () => toggle("hide");
$("#shuffle").onchange = () => toggle("shuffle");
$("#previous").onclick = () => go(state.current - (state.current % PER_PAGE) - PER_PAGE);
$("#next").onclick = () => go(state.current - (state.current % PER_PAGE) + PER_PAGE);
$("#save").onclick = save;
load();
state.current = within(state.current);
drawTrack();
render();
