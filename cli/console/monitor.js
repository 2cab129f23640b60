// The queue monitor: a flow's dead letters or waiting messages, grouped by error.

import { changeButtons } from "./change.js";
import { banner, bar, button, fill, h, table } from "./dom.js";
import { entryRow } from "./entry.js";
import { count, plural, time } from "./format.js";
import { clear, look } from "./look.js";
import { pages } from "./pages.js";

/** @import { Cause, Flow, Site, Vitals } from "./types" */

const GROUPS_A_PAGE = 25;
const MESSAGES_A_PAGE = 100;
/** Between two looks at a place that seems empty and is counted as not. Some counted messages are never listed. */
const LOOK_AGAIN_MS = { least: 1000, most: 60_000 };
const PLACES = {
  deadLetters: { path: "dead-letters", title: "Dead letters", noun: "dead letter" },
  waiting: { path: "waiting", title: "Waiting", noun: "waiting message" },
};

/** @param {Cause} cause */
const wording = ({ error, answer }) => [error || "in line behind a failed message", answer].filter(Boolean).join(": ");

/** `onFigures` is to be told each new count.
 * @param {Flow} flow @param {string | undefined} tab @param {AbortSignal} signal
 * @returns {{ parts: HTMLElement[], onFigures?: (vitals: Vitals) => void }} */
export function monitor(flow, tab, signal) {
  const log = h("a", { href: `#/messages?flow=${flow.name}` }, "Message log");
  const tabs = h("nav", { ariaLabel: "Messages of this flow", className: "grow" }, log);
  if (flow.synchronous) return { parts: [tabs, h("p", "empty", "This flow hands each failure back to its caller.")] };

  const [content, listing, forAll] = [h("div", "stack"), h("div", "stack listing"), h("div", "row")];
  const field = h("input", { type: "search", ariaLabel: "Exact ID or business key", size: 26 });
  field.placeholder = field.ariaLabel ?? "";
  // What holds up an ordered flow matters more than its dead letters.
  let seeksBlock = !tab && flow.ordered;
  /** @param {Site["place"]} place @returns {Site} */
  const siteAt = (place) => ({ flow: flow.name, place, noun: PLACES[place].noun, signal, force: false, reload: load });
  let site = siteAt(tab === "waiting" || seeksBlock ? "waiting" : "deadLetters");
  /** Where the reader is, to come back there after a change. */
  const at = { groupsPage: 0, title: "", page: 0 };
  /** Since when the page says that there are none, and how long that stands against a count. */
  const none = { since: Infinity, patience: LOOK_AGAIN_MS.least };

  /** Ends once the first page is shown. @param {string} title @param {string[]} handles */
  function list(title, handles, first = 0) {
    let shown = Promise.resolve();
    const titles = ["ID", site.place === "waiting" ? "Next retry" : "Failed at", "State", "#Attempts", "Where"];
    /** @param {HTMLElement} target @param {string[]} among @param {number} page */
    const draw = (target, among, page) => {
      Object.assign(at, { title, page });
      shown = look(site, target, { action: "list", select: { among } }, (answers) => {
        const entries = answers.flatMap(({ entry }) => entry ?? []);
        entries.sort((a, b) => among.indexOf(a.handle) - among.indexOf(b.handle));
        const [rows, gone] = [entries.map((entry) => entryRow(site, entry)), among.length - entries.length];
        return [gone > 0 && banner(`No longer there: ${count(gone)}.`, "idle"), table(titles, rows)];
      });
    };
    fill(listing, h("h2", "wrap", title), pages(handles, MESSAGES_A_PAGE, "messages", draw, first));
    return shown;
  }

  /** @param {Cause} cause @param {number} all */
  function causeRow(cause, all) {
    const { step, error, answer, handles, cannot } = cause;
    const select = { cause: { step, error, answer }, among: handles };
    const changes = changeButtons(site, {
      select,
      what: plural(cause.count, site.noun),
      error: wording(cause),
      cannot,
    });
    const open = async () => {
      const shown = list(wording(cause), handles);
      listing.scrollIntoView();
      // Until the list is there, the page is too short to scroll that far.
      await shown;
      listing.scrollIntoView();
    };
    return h(
      "tr",
      "",
      h("td", "number", h("b", "", count(cause.count))),
      h("td", "", bar([cause.count], all, site.place === "waiting" ? "warn" : "bad")),
      h("td", "", step),
      h("td", "wrap", wording({ ...cause, answer: "" }), answer && h("p", "muted", answer)),
      h("td", "nowrap muted", time(site.place === "waiting" ? cause.first : cause.last)),
      h("td", "", h("div", "row end", button("Messages", open, "quiet"), ...changes)),
    );
  }

  /** @param {Cause[]} causes @param {string} search */
  function groups(causes, search) {
    const all = causes.flatMap((cause) => cause.handles);
    const failed = causes.filter((cause) => !cause.cannot?.includes("retry")).flatMap((cause) => cause.handles);
    const choice = { select: { among: failed }, what: `all ${plural(failed.length, site.noun)}` };
    fill(forAll, failed.length > 0 && changeButtons(site, choice, " all")[0]);
    const open = causes.find((cause) => (seeksBlock ? cause.error : wording(cause) === at.title));
    if (search) void list(`Found by ${search}`, all);
    else if (open) void list(wording(open), open.handles, at.page);
    const titles = ["#Count", "Share", "Step", "Error", site.place === "waiting" ? "Next retry" : "Last failed", ""];
    /** @param {HTMLElement} target @param {Cause[]} part @param {number} page */
    const draw = (target, part, page) => {
      at.groupsPage = page;
      const rows = part.map((cause) => causeRow(cause, all.length));
      fill(target, table(titles, rows));
    };
    return pages(causes, GROUPS_A_PAGE, "errors", draw, at.groupsPage);
  }

  /** @returns {Promise<void>} */
  async function load() {
    Object.assign(none, { since: Infinity, patience: LOOK_AGAIN_MS.least });
    const links = Object.entries(PLACES).map(([place, { path, title }]) =>
      h("a", { href: `#/flow/${flow.name}/${path}`, ariaCurrent: place === site.place ? "page" : null }, title),
    );
    fill(tabs, ...links, log);
    for (const part of [listing, forAll]) clear(part);
    const search = field.value.trim();
    let isEmpty = false;
    await look(site, content, { action: "count", withHandles: true, select: { search: search || null } }, (answers) => {
      const causes = answers.flatMap(({ cause }) => cause ?? []);
      isEmpty = causes.length === 0;
      if (!isEmpty) return [groups(causes, search)];
      if (!search) none.since = Date.now();
      return [h("p", "empty", search ? `No ${site.noun} has exactly this ID or business key.` : `No ${site.noun}s.`)];
    });
    const movesOn = seeksBlock && isEmpty;
    seeksBlock = false;
    if (!movesOn) return;
    site = siteAt("deadLetters");
    return load();
  }

  /** @param {Vitals} vitals */
  function onFigures(vitals) {
    const { since, patience } = none;
    if (!vitals[site.place] || Date.now() - since < patience) return;
    void load();
    none.patience = Math.min(2 * patience, LOOK_AGAIN_MS.most);
  }

  const form = h("form", { role: "search" }, field);
  form.addEventListener("submit", (submitted) => {
    submitted.preventDefault();
    at.groupsPage = 0;
    void load();
  });
  field.addEventListener("input", () => field.value || load());
  void load();
  const head = h("div", "row", tabs, form, button("Refresh", load, "quiet"), forAll);
  return { parts: [head, content, listing], onFigures };
}
