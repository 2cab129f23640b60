// The search of the message log.

import { messages } from "./api.js";
import { banner, button, fill, h, pill, table, update } from "./dom.js";
import { count, reason, time } from "./format.js";
import { cause, keys, showHistory, TONES } from "./history.js";

/** @import { Found, Logged, View } from "./types" */

const PAGE = 100;
const PERIODS = { "15 minutes": 15, hour: 60, day: 1440, week: 10_080 };
const FIELDS = { id: "Message ID", correlationId: "Correlation ID", key: "Business key (exact)", flow: "Flow" };
const EXACT = "A key must match exactly, in whole and in letter case: 4711, or order=4711.";

/** The row follows what the message's history learns. @param {Logged} found */
function row(found) {
  const [changed, status, attempts] = [h("td", "nowrap muted"), h("td", ""), h("td", "number")];
  const error = h("td", "wrap");
  /** @param {Logged} entry */
  function draw(entry) {
    update(changed, time(entry.updated));
    update(status, pill(entry.status, TONES[entry.status]));
    update(attempts, count(entry.attempts));
    update(error, cause(entry));
  }
  draw(found);
  const open = button(found.id, () => showHistory(found, draw), "link");
  const flow = h("a", { href: `#/flow/${found.flow}` }, found.flow);
  return h(
    "tr",
    "",
    changed,
    h("td", "name", open),
    h("td", "name", flow),
    status,
    attempts,
    h("td", "name", keys(found)),
    error,
  );
}

/** @param {Found} found */
const remarks = ({ notes, problems, rememberedSince }) => [
  ...problems.map((problem) => banner(problem, "bad")),
  ...notes.map((note) => banner(note, "idle")),
  rememberedSince &&
    banner(`A log in a worker's memory is complete only since ${time(rememberedSince)}. A store keeps more.`, "idle"),
];

/** The first page, to which a button adds the next. @param {Record<string, unknown>} search @param {AbortSignal} signal */
function results(search, signal) {
  const [top, foot] = [h("div", "stack banners"), h("div", "stack")];
  const list = table(["Time", "ID", "Flow", "Status", "#Attempts", "Keys", "Error"], []);
  const rows = list.tBodies[0];
  /** @param {object | null} after */
  async function load(after) {
    fill(foot, h("p", "empty", "Searching…"));
    try {
      const found = await messages({ ...search, after, limit: PAGE }, signal);
      const added = found.entries.map(row);
      rows.append(...added);
      if (after) added[0]?.querySelector("button")?.focus();
      list.hidden = rows.rows.length === 0;
      fill(top, ...remarks(found));
      const more = found.next && button("Next page", () => load(found.next));
      fill(
        foot,
        list.hidden && h("p", "empty", "No message matches. ", Boolean(search.key) && EXACT),
        more && h("div", "row", more, h("span", "muted", `These are the newest ${count(rows.rows.length)}.`)),
      );
    } catch (error) {
      const again = button("Try again", () => load(after));
      fill(foot, banner(reason(error), "bad"), h("div", "row", again));
    }
  }
  list.hidden = true;
  void load(null);
  return [top, list, foot];
}

/** @type {View} */
export function messagesView(page, signal, _path, query) {
  /** @param {string} name @param {string} label @param {string[][]} options Each a text and a value. */
  const choice = (name, label, options) => {
    const items = [["any", ""], ...options].map(
      ([text, value]) => new Option(text, value, false, value === query.get(name)),
    );
    return h("label", "", label, h("select", { name }, ...items));
  };
  const form = h(
    "form",
    "card search",
    ...Object.entries(FIELDS).map(([name, label]) =>
      h("label", "", label, h("input", { name, value: query.get(name) ?? "" })),
    ),
    choice(
      "status",
      "Status",
      Object.keys(TONES).map((status) => [status, status]),
    ),
    choice(
      "minutes",
      "Time",
      Object.entries(PERIODS).map(([text, minutes]) => [`last ${text}`, String(minutes)]),
    ),
    h("button", "primary", "Search"),
  );
  const list = h("div", "card stack");
  fill(page, h("h1", "", "Messages"), form, list);

  function search() {
    const given = [...new FormData(form)]
      .map(([name, value]) => [name, String(value).trim()])
      .filter(([, value]) => value);
    history.replaceState(null, "", `#/messages?${new URLSearchParams(given)}`);
    const { minutes, ...search } = Object.fromEntries(given);
    const since = minutes ? new Date(Date.now() - minutes * 60_000) : null;
    fill(list, ...results({ ...search, since }, signal));
  }
  form.addEventListener("submit", (submitted) => {
    submitted.preventDefault();
    search();
  });
  search();
  return () => {};
}
