/** Zoom and pan, by mouse, touch and buttons. viewer.css places the pictures from the camera. */
import { element } from "./dom.js";

/** @import { Rect } from "./types.js" */

const STEP = 1.4;
const [LEAST_ZOOM, MOST_ZOOM] = [0.5, 40];

/**
 * Puts an element at a place in a viewer's own coordinates.
 * @template {HTMLElement} T
 * @param {T} target
 * @param {Rect} rect
 */
export function place(target, [left, top, right, bottom]) {
  target.classList.add("placed");
  setVariables(target, { left, top, width: right - left, height: bottom - top });
  return target;
}

/**
 * @param {HTMLElement} target
 * @param {Record<string, number | string>} values
 */
export function setVariables(target, values) {
  for (const [name, value] of Object.entries(values)) target.style.setProperty(`--${name}`, `${value}`);
}

/**
 * Shows the stored picture at once, and the one cut from the original over it when it comes.
 * @param {Element} pane
 * @param {{stored: string, original?: string}} picture
 * @param {Rect} rect
 * @param {string} alt
 * @returns {Promise<void>} settled when there is something to look at
 */
export async function show(pane, { stored, original }, rect, alt) {
  const sources = original ? [stored, original] : [stored];
  const layers = sources.map((src) => place(element("img", { src, alt, hidden: true }), rect));
  replace(pane, layers);
  const loads = layers.map((layer) => layer.decode().then(() => { layer.hidden = false; }));
  loads[1]?.catch(() => layers[1].isConnected && pane.classList.add("reduced"));
  await Promise.any(loads).catch(() => layers[0].isConnected && showText(pane, "There is no picture."));
}

/**
 * @param {Element} pane
 * @param {string} text
 */
export function showText(pane, text) {
  replace(pane, [element("p", {}, text)]);
}

/**
 * @param {Element} pane
 * @param {HTMLElement[]} layers
 */
function replace(pane, layers) {
  // This ends their downloads, which spares the server the originals of what was only passed over.
  for (const old of pane.querySelectorAll("img")) old.removeAttribute("src");
  pane.classList.remove("reduced");
  pane.firstElementChild?.replaceChildren(...layers);
}

export class Viewer {
  /** @type {Rect} */
  #fitted = [0, 0, 1, 1];
  #x = 0;
  #y = 0;
  #zoom = 1;
  /** @type {Map<number, PointerEvent>} */
  #pointers = new Map();

  /**
   * @param {HTMLElement} host holds panes of one size
   * @param {Element} controls holds the zoom buttons
   */
  constructor(host, controls) {
    this.host = host;
    this.panes = [.../** @type {NodeListOf<HTMLElement>} */ (host.querySelectorAll(".pane"))];
    new ResizeObserver(() => this.#apply()).observe(this.panes[0]);
    for (const pane of this.panes) this.#listen(pane);
    const actions = { in: () => this.step(1), out: () => this.step(-1), fit: () => this.fit() };
    for (const [name, action] of Object.entries(actions)) {
      controls.querySelector(`[data-zoom=${name}]`)?.addEventListener("click", action);
    }
  }

  /** Screen pixels in one unit of the viewer's coordinates. */
  get unit() {
    const [left, top, right, bottom] = this.#fitted;
    const { clientWidth, clientHeight } = this.panes[0];
    return this.#zoom * Math.min(clientWidth / (right - left), clientHeight / (bottom - top));
  }

  /** @param {Rect} rect */
  fit(rect = this.#fitted) {
    this.#fitted = rect;
    this.look((rect[0] + rect[2]) / 2, (rect[1] + rect[3]) / 2, 1);
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} zoom 1 fits
   */
  look(x, y, zoom) {
    // The centre may leave the fitted part by half its size, so the picture is never lost.
    const [left, top, right, bottom] = this.#fitted;
    const reach = Math.max(right - left, bottom - top) / 4;
    this.#x = within(x, left - reach, right + reach);
    this.#y = within(y, top - reach, bottom + reach);
    this.#zoom = within(zoom, LEAST_ZOOM, MOST_ZOOM);
    this.#apply();
  }

  /** @param {number} count */
  step(count) {
    this.look(this.#x, this.#y, this.#zoom * STEP ** count);
  }

  /** Moves the picture by screen pixels. @param {number} right @param {number} down */
  pan(right, down) {
    this.look(this.#x - right / this.unit, this.#y - down / this.unit, this.#zoom);
  }

  /**
   * What lies under the pointer, in the viewer's coordinates.
   * @param {MouseEvent} event
   * @returns {[number, number]}
   */
  pointAt({ clientX, clientY }, pane = this.panes[0]) {
    const { x, y, width, height } = pane.getBoundingClientRect();
    return [
      this.#x + (clientX - x - width / 2) / this.unit,
      this.#y + (clientY - y - height / 2) / this.unit,
    ];
  }

  /** @param {MouseEvent} event @param {HTMLElement} pane @param {number} factor */
  #zoomAbout(event, pane, factor) {
    const [x, y] = this.pointAt(event, pane);
    const zoom = within(this.#zoom * factor, LEAST_ZOOM, MOST_ZOOM);
    const kept = this.#zoom / zoom;
    this.look(x + (this.#x - x) * kept, y + (this.#y - y) * kept, zoom);
  }

  /** @param {HTMLElement} pane */
  #listen(pane) {
    pane.onwheel = (event) => {
      event.preventDefault();
      this.#zoomAbout(event, pane, STEP ** within(-event.deltaY / 100, -1, 1));
    };
    pane.onpointerdown = (event) => {
      if (event.button !== 0) return;
      pane.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, event);
    };
    pane.onlostpointercapture = (event) => this.#pointers.delete(event.pointerId);
    pane.onpointermove = (event) => {
      const last = this.#pointers.get(event.pointerId);
      if (!last) return;
      const second = [...this.#pointers.values()].find((other) => other !== last);
      if (second) this.#zoomAbout(second, pane, apart(event, second) / (apart(last, second) || 1));
      else this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      this.#pointers.set(event.pointerId, event);
    };
  }

  #apply() {
    setVariables(this.host, { x: this.#x, y: this.#y, unit: `${this.unit}px` });
  }
}

/** @type {(value: number, low: number, high: number) => number} */
export const within = (value, low, high) => Math.min(Math.max(value, low), high);

/** @type {(one: MouseEvent, other: MouseEvent) => number} */
export const apart = (one, other) =>
  Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
