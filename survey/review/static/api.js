/** Calls to the review server. Addresses are relative, as the page's own holds the secret. */

export class Refusal extends Error {
  /**
   * @param {"stale" | "question" | "refused" | "unreachable"} kind
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

export const UNREACHABLE = "The review has stopped, and nothing more can be saved. " +
  "Run callosity review again, and open the address that it prints.";

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function call(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) throw new Refusal("unreachable", UNREACHABLE);
  const reply = await response.json().catch(() => {
    throw new Refusal("refused", "The review server failed at this. Its terminal says why.");
  });
  if (!response.ok) throw new Refusal(reply.kind, reply.message);
  return reply;
}

/** @type {(path: string, query?: Record<string, string>) => Promise<any>} */
export const get = (path, query) => call(query ? `${path}?${new URLSearchParams(query)}` : path, {});

/** @type {(path: string, body: object) => Promise<import("./types.js").Done>} */
export const post = (path, body) =>
  call(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
