// One message's history in one flow, kept current while it is open.

import { messageHistory } from "./api.js";
import { banner, dialog, facts, h, update } from "./dom.js";
import { reason, time } from "./format.js";

/** @import { Logged, MessageHistory } from "./types" */

/** @type {Record<string, string>} */
export const TONES = { Processing: "idle", Completed: "good", Retry: "warn", Failed: "bad", Discarded: "idle" };
const REFRESH_MS = 2000;

/** @param {Logged} entry */
export const keys = (entry) =>
  Object.entries(entry.keys)
    .map(([name, value]) => `${name}=${value}`)
    .join(", ");

/** @param {{ step: string | null, error: string | null }} failed */
export const cause = ({ step, error }) => (error && step ? `${step}: ${error}` : (error ?? ""));

/** @param {string} title @param {string} tone @param {string} when @param {string} [text] */
const event = (title, tone, when, text) =>
  h("li", tone, h("div", "row", h("b", "", title), h("span", "muted", when)), text && h("p", "wrap", text));

/** @param {MessageHistory} history */
function story({ entry, failures }) {
  // A try in an outage is no attempt, so only the entry has its error.
  const inOutage = entry.status === "Retry" && !entry.nextRetry;
  const isTold = failures.slice(-1).some((last) => !inOutage && cause(last) === cause(entry));
  const title = inOutage ? "Waits for its target" : entry.status;
  return [
    facts([
      ["Flow", entry.flow],
      ["Status", entry.status],
      ["Correlation ID", entry.correlationId],
      ["Keys", keys(entry)],
      ["Next retry", time(entry.nextRetry)],
    ]),
    h("h2", "", "History"),
    h(
      "ol",
      "history",
      event("Received", "idle", time(entry.started)),
      ...failures.map((it) =>
        event(`Attempt ${it.attempt} failed`, "warn", `${time(it.at)} · ${it.worker}`, cause(it)),
      ),
      event(title, TONES[entry.status], `${time(entry.updated)} · ${entry.worker}`, isTold ? "" : cause(entry)),
    ),
  ];
}

/** @param {Logged} found @param {(entry: Logged) => void} onNews */
export function showHistory({ flow, id, correlationId }, onNews) {
  const inside = h("div", "stack", h("p", "empty", "Looking…"));
  const related = h(
    "a",
    { href: `#/messages?${new URLSearchParams({ correlationId })}` },
    "Follow it through all flows",
  );
  const box = dialog(id, [inside, related]);
  async function refresh() {
    if (!box.open) return;
    try {
      const history = await messageHistory(flow, id);
      update(inside, ...(history ? story(history) : [banner("The log no longer has this message.", "idle")]));
      if (history) onNews(history.entry);
    } catch (error) {
      update(inside, banner(reason(error), "bad"));
    }
    setTimeout(refresh, REFRESH_MS);
  }
  void refresh();
}
