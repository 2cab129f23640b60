// Asks before a change, makes it, and says what came of it.

import { run, stop } from "./api.js";
import { banner, button, dialog, fill, h } from "./dom.js";
import { count, plural, reason } from "./format.js";

/** @import { Site, Tally } from "./types" */
/** @typedef {{ select: { among: string[] }, what: string, error?: string, cannot?: string[] }} Choice */
/** @typedef {{ action: string, label: string, done: string, effect: string, look: string }} Change */

/** How a job fails that was stopped. */
const STOPPED = "the command was stopped";

const DELETE = {
  action: "delete",
  label: "Delete",
  done: "Deleted",
  effect: "This cannot be undone.",
  look: "quiet bad",
};

/** @type {Record<"deadLetters" | "waiting", Change[]>} */
const CHANGES = {
  deadLetters: [
    {
      action: "retry",
      label: "Replay",
      done: "Replayed",
      effect: "Each starts afresh, with no attempts and no expiry.",
      look: "",
    },
    DELETE,
  ],
  waiting: [
    { action: "retry", label: "Retry now", done: "Retried", effect: "Each gets its next attempt at once.", look: "" },
    {
      action: "skip",
      label: "Skip",
      done: "Skipped",
      effect: "Each becomes a dead letter, and those behind it go on.",
      look: "quiet",
    },
    DELETE,
  ],
};

/** A button for each change that can be made to the chosen messages. @param {Site} site @param {Choice} choice */
export const changeButtons = (site, choice, suffix = "") =>
  CHANGES[site.place]
    .filter((change) => !choice.cannot?.includes(change.action))
    .map((change) => button(change.label + suffix, () => confirmChange(change, site, choice), change.look));

/** @param {Change} change @param {Site} site @param {Choice} choice */
function confirmChange(change, site, { select, what, error }) {
  const rate = h("input", { type: "number", min: "0.01", step: "any", placeholder: "no limit" });
  const cancel = button("Cancel", () => box.close());
  const submit = h("button", change === DELETE ? "primary bad" : "primary", change.label);
  const form = h(
    "form",
    "stack",
    h("p", "muted", change.effect),
    site.place === "deadLetters" && change !== DELETE && h("label", "", "Messages a second", rate),
    h("div", "row end", cancel, submit),
  );
  const box = dialog(`${change.label} ${what}?`, [error && h("pre", "", error), form], "narrow");
  (change === DELETE ? cancel : submit).focus();
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const job = { action: change.action, select, rate: rate.valueAsNumber || null, force: site.force };
    void carryOut(site, job, change.done, form);
  });
}

/**
 * Runs a change in the dialog that `target` is in. Closing that ends the work.
 * @param {Site} site @param {{ select: { among: string[] }, force: boolean }} job @param {string} done
 * @param {HTMLElement} target
 */
async function carryOut(site, job, done, target) {
  const [name, left, ended] = [crypto.randomUUID(), new AbortController(), new AbortController()];
  const leave = () => {
    left.abort();
    for (const open of document.querySelectorAll("dialog")) open.close();
    site.reload();
  };
  Object.assign(target.closest("dialog") ?? {}, { onclose: leave });
  const halt = button("Stop", () => {
    Object.assign(halt, { disabled: true, textContent: "Stopping…" });
    void stop(name, ended.signal);
  });
  const [progress, outcome, buttons] = [h("progress", {}), h("div", "stack"), h("div", "row end", halt)];
  fill(target, progress, outcome, buttons);
  halt.focus();
  let [tally, failure, isRisky] = [/** @type {Tally | undefined} */ (undefined), "", false];
  try {
    for await (const answer of run(site.flow, site.place, { ...job, name }, left.signal)) {
      tally = answer.tally ?? answer.progress ?? tally;
      isRisky ||= Boolean(answer.risk);
      if (tally) Object.assign(progress, { max: job.select.among.length, value: tally.changed });
      if (answer.note) outcome.append(banner(answer.note, "idle"));
    }
  } catch (error) {
    failure = reason(error);
  }
  ended.abort();
  progress.remove();
  outcome.append(...result(done, job.select.among.length, tally, failure));
  const close = button("Done", () => target.closest("dialog")?.close());
  const regardless = () => carryOut(site, { ...job, force: true }, done, target);
  fill(buttons, isRisky && button("Go on regardless", regardless, "quiet bad"), close);
  close.focus();
}

/** @param {string} done @param {number} chosen @param {Tally | undefined} tally @param {string} failure */
function result(done, chosen, tally, failure) {
  const { matched, changed } = tally ?? { matched: 0, changed: 0 };
  const banners = tally ? [banner(`${done} ${plural(changed, "message")}.`, changed ? "good" : "warn")] : [];
  if (failure === STOPPED) return [...banners, banner("Stopped. The rest are where they were.", "idle")];
  if (matched > changed) banners.push(banner(`${plural(matched - changed, "message")} could not be changed.`, "bad"));
  if (failure) banners.push(banner(failure, "bad"));
  else if (chosen > matched) banners.push(banner(`No longer there: ${count(chosen - matched)}.`, "idle"));
  return banners;
}
