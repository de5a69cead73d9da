/** @import { Problem } from "./types.ts" */

const ROOT = new URL("../api/", import.meta.url);
const TOKEN = `retention token ${ROOT.pathname}`;

/** A pasted token lives in one tab, so that two tabs can be two people. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (/** @type {string} */ value) => sessionStorage.setItem(TOKEN, value),
  clear: () => sessionStorage.removeItem(TOKEN),
};

export class Refusal extends Error {
  /** @param {Problem} problem */
  constructor(problem) {
    super(problem.detail);
    this.problem = problem;
  }
}

/**
 * The problem behind an error, if it has this code.
 * @param {unknown} error
 * @param {string} code
 */
export function refusedWith(error, code) {
  return error instanceof Refusal && error.problem.errorCode === code ? error.problem : undefined;
}

/**
 * Returns the reply's JSON, or else its text.
 * @template T
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [extraHeaders]
 * @returns {Promise<T>}
 */
export async function call(method, path, body, extraHeaders) {
  const headers = new Headers(extraHeaders);
  if (body) headers.set("Content-Type", "application/json");
  if (token.get()) headers.set("Authorization", `Bearer ${token.get()}`);
  const response = await fetch(new URL(path, ROOT), { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("the server did not answer. Reload to see whether anything changed, before you try again");
  });
  const type = response.headers.get("Content-Type") ?? "";
  const reply = await (type.includes("json") ? response.json() : response.text());
  if (response.ok && !response.redirected) return reply;
  if (type.includes("problem+json") && reply.errors) throw new Refusal(reply);
  // The host's own middleware, or a proxy, answered.
  const signedOut = response.status === 401 || response.redirected;
  const detail = signedOut ? "you are not signed in" : `the server answered with status ${response.status}`;
  throw new Refusal({ status: response.status, errorCode: signedOut ? "unauthenticated" : "", detail, errors: [] });
}
