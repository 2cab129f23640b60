// Runs a job that changes nothing, and shows its progress, its notes and its failure.

import { run } from "./api.js";
import { banner, button, fill, h } from "./dom.js";
import { count, reason } from "./format.js";

/** @import { Answer, Site } from "./types" */

/** @type {WeakMap<HTMLElement, AbortController>} */
const looking = new WeakMap();

/** Empties `target`, and ends the look that would fill it. @param {HTMLElement} target */
export function clear(target) {
  looking.get(target)?.abort();
  fill(target);
}

/**
 * @param {Site} site @param {HTMLElement} target @param {object} job
 * @param {(answers: Answer[]) => import("./dom.js").Child[]} draw
 */
export async function look(site, target, job, draw) {
  clear(target);
  const [own, waiting] = [new AbortController(), h("p", "empty", "Looking…")];
  const signal = AbortSignal.any([site.signal, own.signal]);
  looking.set(target, own);
  fill(target, waiting);
  /** @type {Answer[]} */
  const answers = [];
  /** @type {import("./dom.js").Child[]} */
  let shown;
  try {
    for await (const answer of run(site.flow, site.place, { ...job, force: site.force }, signal)) {
      if (answer.progress) waiting.textContent = `Looking… ${count(answer.progress.seen)}`;
      else answers.push(answer);
    }
    shown = draw(answers);
  } catch (error) {
    shown = [banner(reason(error), "bad")];
  }
  if (signal.aborted) return;
  const regardless = () => {
    site.force = true;
    void look(site, target, job, draw);
  };
  const offer = answers.some((answer) => answer.risk) && h("div", "row", button("Look regardless", regardless));
  fill(target, ...answers.map(({ note }) => note && banner(note, "idle")), ...shown, offer);
}
