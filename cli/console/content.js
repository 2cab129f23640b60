// What a message holds: the back end's answer, its body and its headers.

import { button, facts, h } from "./dom.js";
import { count } from "./format.js";

/** @import { Entry } from "./types" */

/** A browser takes seconds to lay out more. */
export const LONGEST_SHOWN = 500_000;

/** @param {Entry} entry @returns {[string, string][]} */
export const headersOf = (entry) =>
  Object.entries(entry.headers ?? {}).map(([name, value]) => [
    name,
    typeof value === "string" ? value : JSON.stringify(value),
  ]);

/** @param {string} base64 */
function bytesOf(base64) {
  const letters = atob(base64);
  return new Uint8Array(letters.length).map((_, index) => letters.charCodeAt(index));
}

/** Saves the body's exact bytes. @param {Entry} entry */
function download({ id, body, bodyBase64 }) {
  const bytes = bodyBase64 === undefined ? (body ?? "") : bytesOf(bodyBase64);
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: `${id}.body` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Entry} entry */
function bodyOf(entry) {
  const text = entry.body ?? entry.bodyBase64;
  if (text === undefined) return [h("h2", "", "Body"), h("p", "muted", "The source does not show it.")];
  const title = h("h2", "grow", entry.body === undefined ? "Body, in base64" : "Body");
  const save = button("Download", () => download(entry), "quiet");
  const part = `These are the first ${count(LONGEST_SHOWN)} of ${count(text.length)} characters.`;
  return [
    h("div", "row", title, save),
    h("pre", { tabIndex: 0, ariaLabel: "Body" }, text.slice(0, LONGEST_SHOWN)),
    ...(text.length > LONGEST_SHOWN ? [h("p", "muted", part)] : []),
  ];
}

/** @param {Entry} entry */
export const answerOf = ({ answer }) =>
  answer ? [h("h2", "", "The back end's answer"), h("pre", { tabIndex: 0, className: "answer" }, answer)] : [];

/** @param {Entry} entry */
export function contentOf(entry) {
  const headers = headersOf(entry);
  return [
    ...answerOf(entry),
    ...bodyOf(entry),
    ...(headers.length > 0 ? [h("h2", "", "Headers"), facts(headers)] : []),
  ];
}
