// The dialogs that correct a message, and that send a new one. What was typed stays until it has gone in.

import { run, send } from "./api.js";
import { answerOf, contentOf } from "./content.js";
import { banner, button, dialog, fill, h } from "./dom.js";
import { editor } from "./editor.js";
import { reason } from "./format.js";

/** @import { Correction, Entry, Site } from "./types" */

/**
 * @param {{ title: string, label: string, effect: string, entry?: Entry }} words
 * @param {(content: Correction, say: (...nodes: Node[]) => void) => Promise<void>} deliver Throws if nothing went in.
 * @param {() => unknown} [afterwards]
 */
function compose({ title, label, effect, entry }, deliver, afterwards) {
  const { fields, read } = editor(entry);
  const [outcome, submit] = [h("div", "stack"), h("button", "primary", label)];
  const cancel = button("Cancel", () => box.close());
  const form = h("form", "stack", ...fields, h("p", "muted", effect), outcome, h("div", "row end", cancel, submit));
  const box = dialog(title, [...(entry ? answerOf(entry) : []), form]);
  form.querySelector("textarea")?.focus();

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    submit.disabled = true;
    fill(outcome);
    try {
      await deliver(await read(), (...nodes) => outcome.append(...nodes));
    } catch (failure) {
      outcome.append(banner(reason(failure), "bad"));
      submit.disabled = false;
      return submit.scrollIntoView({ block: "nearest" });
    }
    const finish = () => {
      for (const open of document.querySelectorAll("dialog")) open.close();
      afterwards?.();
    };
    if (box.open) box.addEventListener("close", finish);
    else afterwards?.();
    cancel.textContent = "Done";
    fill(form, outcome, h("div", "row end", cancel));
    cancel.focus();
  });
}

/** @param {Site} site @param {Entry} entry */
export function correct({ flow, place, force, reload }, entry) {
  const [label, done] = place === "deadLetters" ? ["Replay", "replayed"] : ["Retry now", "retried"];
  const effect = "It runs from its first step with a new Idempotency-Key, so calls that succeeded are made again.";
  const select = { ids: [entry.handle], among: [entry.handle], limit: 1 };
  compose(
    { title: `Correct ${entry.id}`, label, effect, entry },
    async (correction, say) => {
      if (!correction.body && Object.keys(correction.headers).length === 0) throw new Error("Nothing is changed yet.");
      let changed = 0;
      for await (const { tally, note } of run(flow, place, { action: "retry", select, correction, force })) {
        if (note) say(banner(note, "idle"));
        changed = tally?.changed ?? changed;
      }
      if (changed === 0) throw new Error("The message is no longer there.");
      say(banner(`Corrected and ${done} it.`, "good"));
    },
    reload,
  );
}

/** @param {string} flow */
export function sendNew(flow) {
  compose(
    { title: `Send a message to ${flow}`, label: "Send", effect: "The flow takes it like any other." },
    async (content, say) => {
      const { ids, answers, notes, error } = await send(flow, content);
      say(...notes.map((note) => banner(note, "idle")));
      for (const answer of answers) say(h("h2", "", `The flow answered ${answer.state}`), ...contentOf(answer));
      if (error) throw new Error(error);
      say(banner(`Sent it as ${ids[0]}.`, "good"));
    },
  );
}
